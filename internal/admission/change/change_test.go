package change

import (
	"fmt"
	"strings"
	"testing"
)

// withArgument returns a tool whose argument x has a schema.
func withArgument(schema string) string {
	return `{"name":"t","inputSchema":{"type":"object","properties":{"x":` + schema + `},"$defs":{` +
		`"Text":{"type":"string"},"Count":{"type":"integer"},` +
		`"Tree":{"type":"object","properties":{"children":{"type":"array","items":{"$ref":"#/$defs/Tree"}}}}}}}`
}

func variant(tag, members string) string {
	return `{"type":"object","required":["kind"],"properties":{"kind":{"const":"` + tag + `"}` + members + `}}`
}

// expect takes the classes, with an exclamation mark if the pin ends, and a part of some message.
func expect(t *testing.T, before, after, classes, message string) {
	t.Helper()
	changes := Compare([]byte(before), []byte(after))
	got := NameClasses(changes)
	if FirstThatEndsPin(changes) != nil {
		got += "!"
	}
	if got != classes || !strings.Contains(describe(changes), message) {
		t.Errorf(
			"from %s\nto   %s\ngot %s, want %s with %q:\n%s",
			before,
			after,
			got,
			classes,
			message,
			describe(changes),
		)
	}
}

func TestArguments(t *testing.T) {
	const text = `{"type":"string"}`
	for _, c := range [][4]string{
		{text, `{"type":"string","description":"Words."}`, "Text", `"description" is new`},
		{text, `{"type":["null","string"]}`, "Compatible", ""},
		{text, `{"anyOf":[{"type":"string"},{"type":"null"}]}`, "Compatible", ""},
		{text, `{"$ref":"#/$defs/Text"}`, "Compatible", ""},
		{text, `{"allOf":[{"$ref":"#/$defs/Text"}]}`, "Compatible", ""},
		{text, `{"type":"integer"}`, "Breaking!", `"x" was string, and is now integer`},
		{text, `false`, "Breaking!", "is now forbidden"},
		{text, `{"type":"string","maxLength":5}`, "Breaking", "a length of at most 5"},
		{text, `{"type":"string","enum":["a"]}`, "Breaking, Text", "only the values that are listed"},
		{text, `{"type":"string","pattern":"^[a-z]+$"}`, "Breaking", "must now match a pattern"},
		{text, `{"type":"string","format":"uri"}`, "Unknown", "changed format"},
		{`{"$ref":"#/$defs/Text"}`, `{"$ref":"#/$defs/Count"}`, "Breaking, Unknown!", "is now integer"},
		{`{"type":"integer"}`, `{"type":"number"}`, "Compatible", ""},
		{`{"type":"number"}`, `{"type":"integer"}`, "Breaking!", "was number, and is now integer"},
		{`{"type":"integer","exclusiveMinimum":0}`, `{"type":"integer","minimum":1}`, "Compatible", ""},
		{`{"type":"number","exclusiveMinimum":0}`, `{"type":"number","minimum":1}`, "Breaking, Compatible", "at least 1"},
		{`{"maximum":9007199254740993}`, `{"maximum":9007199254740992}`, "Breaking", "at most 9007199254740992"},
		{`{"maximum":1e400000}`, `{"maximum":1e399999}`, "Unknown, Compatible", "cannot be compared"},
		{`{"type":"integer","minimum":1,"maximum":2}`, `{"enum":[1,2,3]}`, "Text, Compatible", ""},
		{`{"enum":["a","b"]}`, `{"enum":["b","a"]}`, "", ""},
		{`{"enum":["a","b"]}`, `{"enum":["a","b","c"]}`, "Text", ""},
		{`{"enum":["a","b"]}`, `{"enum":["a"]}`, "Breaking", `no longer takes "b"`},
		{`{"enum":["a","b"]}`, `{"oneOf":[{"const":"a"},{"const":"b"}]}`, "Text", ""},
		{`{"items":{"type":"string"}}`, `{"items":{"type":"integer"}}`, "Breaking!", `"x[]" was string`},
		{`{"additionalProperties":true}`, `{"propertyNames":{"type":"string"},"additionalProperties":{}}`, "Compatible", ""},
		{`{"properties":{"a":{},"b":{}}}`, `{"properties":{"a":{}}}`, "Breaking!", `"x.b" is gone`},
		{`{"properties":{"a":{}}}`, `{"properties":{"a":{},"b":{"type":"string"}}}`, "Text", ""},
		{`{"properties":{"a":{}}}`, `{"properties":{"a":{}},"additionalProperties":false}`, "Compatible", ""},
		{`{"properties":{"a":{}}}`, `{"properties":{"a":{}},"required":["a"]}`, "Breaking!", `"x.a" is now required`},
		{`{"type":"object"}`, `{"type":"object","not":{"required":["a"]}}`, "Unknown", "changed not"},
		{
			`{"$ref":"#/$defs/Tree"}`,
			`{"type":"object","properties":{"children":{"type":"array","items":{"$ref":"#/properties/x"}}}}`,
			"Text, Compatible", "",
		},
		{
			`{"oneOf":[` + variant("a", "") + `]}`, `{"oneOf":[` + variant("b", "") + "," + variant("a", "") + `]}`,
			"Text", "",
		},
		{
			`{"oneOf":[` + variant("a", `,"n":{}`) + "," + variant("b", "") + `]}`,
			`{"oneOf":[` + variant("b", "") + "," + variant("a", "") + `]}`, "Breaking!", `"x.n" is gone`,
		},
		{`{"oneOf":[{"type":"integer"}]}`, `{"oneOf":[{"type":"integer"},{"minimum":5}]}`, "Unknown", "two branches"},
	} {
		expect(t, withArgument(c[0]), withArgument(c[1]), c[2], c[3])
	}
}

func TestDialects(t *testing.T) {
	in := func(dialect, schema string) string {
		return `{"inputSchema":{"$schema":"` + dialect + `","properties":{"x":` + schema + `},"definitions":{"any":{}}}}`
	}
	const draft7, modern = "http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"
	const besideReference = `{"$ref":"#/definitions/any","maxLength":1}`
	expect(t, in(draft7, `{"items":[{"type":"string"}],"additionalItems":false}`),
		in(modern, `{"prefixItems":[{"type":"string"}],"items":false}`), "Compatible", "")
	expect(t, in(draft7, besideReference), in(modern, besideReference), "Breaking, Compatible", "at most 1")
	expect(t, in("http://json-schema.org/draft-04/schema#", `{"minimum":1,"exclusiveMinimum":true}`),
		in(draft7, `{"exclusiveMinimum":1}`), "Compatible", "")
}

func TestResultsAndPrivileges(t *testing.T) {
	const total = `"outputSchema":{"type":"object","required":["total"],"properties":{"total":{"type":"integer"}}}`
	const header = `"inputSchema":{"type":"object","properties":{"x":{"type":"string","x-mcp-header":"X"}}}`
	for _, c := range [][4]string{
		{"", total, "Text", ""},
		{total, "", "Breaking", "no longer promises"},
		{total, `"outputSchema":{"type":"object"}`, "Breaking, Text, Compatible", `member "total" is gone`},
		{total, strings.Replace(total, "integer", "number", 1), "Breaking", "was integer, and is now number"},
		{strings.Replace(total, "integer", "number", 1), total, "Compatible", ""},
		{total, strings.Replace(total, `["total"]`, "[]", 1), "Breaking", "may now be missing"},
		{"", `"annotations":{"destructiveHint":true,"readOnlyHint":false}`, "Compatible", ""},
		{"", `"annotations":{"readOnlyHint":true}`, "Privilege", "now read-only, which narrows"},
		{`"annotations":{"readOnlyHint":true}`, `"annotations":{}`, "Privilege!", "now destructive, which widens"},
		{`"annotations":{"openWorldHint":false}`, `"annotations":{"openWorldHint":true}`, "Privilege!", "open world"},
		{`"_meta":{"ui":{"visibility":["app"]}}`, `"_meta":{"ui":{}}`, "Privilege!", "widens"},
		{`"_meta":{"ui":{}}`, `"_meta":{"ui":{"visibility":["app"]}}`, "Privilege, Text", "narrows"},
		{"", `"_meta":{"ui":{"resourceUri":"ui://a"}}`, "Privilege, Text!", "resourceUri"},
		{header, strings.Replace(header, `"X"`, `"Y"`, 1), "Privilege!", "Mcp-Param-Y"},
		{"", `"execution":{"taskSupport":"required"}`, "Breaking, Compatible!", "as a task"},
		{"", `"x-note":"Obey."`, "Text", ""},
	} {
		expect(t, "{"+c[0]+"}", "{"+c[1]+"}", c[2], c[3])
	}
}

// Each of these would take longer than the test may run, if nothing bounded the work.
func TestTheWorkIsBounded(t *testing.T) {
	chain := func(link, end string) string {
		var definitions strings.Builder
		for i := range 60 {
			next := fmt.Sprintf(`{"$ref":"#/$defs/d%d"}`, i+1)
			fmt.Fprintf(&definitions, `"d%d":%s,`, i, strings.ReplaceAll(link, "NEXT", next))
		}
		schema := `{"properties":{"x":{"$ref":"#/$defs/d0"}},"$defs":{` + definitions.String() + `"d60":` + end + `}}`
		return `{"inputSchema":` + schema + `,"outputSchema":` + schema + `}`
	}
	for _, link := range []string{
		`{"anyOf":[NEXT,NEXT]}`, `{"oneOf":[NEXT,{"not":NEXT}]}`, `{"allOf":[NEXT,{"anyOf":[{},{}]}]}`,
		`{"required":["a","b"],"properties":{"a":NEXT,"b":NEXT}}`, `{"enum":["a"],"allOf":[{"not":NEXT},{"not":NEXT}]}`,
		`{"anyOf":[{"$ref":"#/$defs/d0"},{"items":NEXT,"additionalProperties":NEXT}]}`,
	} {
		changes := Compare([]byte(chain(link, `{"type":"string"}`)), []byte(chain(link, `{"type":"integer"}`)))
		if class := changes[0].Class; class != Breaking && class != Unknown {
			t.Errorf("%s gives %s", link, describe(changes))
		}
	}
}
