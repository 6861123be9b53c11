package change

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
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
		t.Errorf("from %s\nto   %s\ngot %s, want %s with %q:\n%s", before, after, got, classes, message,
			describe(changes))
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
		{`{"$ref":"#/$defs/Text"}`, `{"$ref":"#/$defs/Count"}`, "Breaking, Text!", "is now integer"},
		{`{"type":"integer"}`, `{"type":"number"}`, "Compatible", ""},
		{`{"type":"number"}`, `{"type":"integer"}`, "Breaking!", "was number, and is now integer"},
		{`{"type":"integer","exclusiveMinimum":0}`, `{"type":"integer","minimum":1}`, "Compatible", ""},
		{`{"type":"number","exclusiveMinimum":0}`, `{"type":"number","minimum":1}`, "Breaking, Compatible", "at least 1"},
		{`{"maximum":9007199254740993}`, `{"maximum":9007199254740992}`, "Breaking", "at most 9007199254740992"},
		{`{"maximum":1e400000}`, `{"maximum":1e399999}`, "Unknown", "cannot be compared"},
		{`{"type":"integer","minimum":1,"maximum":2}`, `{"enum":[1,2,3]}`, "Text, Compatible", ""},
		{`{"type":"number","enum":[0.5,1]}`, `{"type":"number","enum":[1]}`, "Breaking", "no longer takes 0.5"},
		{`{"type":"number"}`, `{"type":"number","enum":[1]}`, "Breaking, Text", "only the values"},
		{`{"anyOf":[{"not":{}},{"type":"string"}]}`, text, "Compatible", ""},
		{`{"additionalProperties":{"not":{}}}`, `{"additionalProperties":false}`, "Compatible", ""},
		{`{"anyOf":[{"type":"string"},{"type":"null"}]}`, text, "Breaking!", "was string or null"},
		{`{"type":"string","nullable":true}`, text, "Unknown", `"x" is no longer nullable`},
		{`{"nullable":true,"allOf":[{"$ref":"#/$defs/Text"}]}`, `{"allOf":[{"$ref":"#/$defs/Text"}]}`, "Unknown", ""},
		{`{"type":"string","nullable":true}`, `{"type":["string","null"]}`, "Compatible", ""},
		{`{"type":["string","null"]}`, `{"type":"string","nullable":true}`, "Unknown, Compatible", "follows nullable"},
		{`{"type":"string","nullable":false}`, text, "Compatible", ""},
		{text, `{"type":"string","nullable":true}`, "Compatible", ""},
		{`{"type":"integer"}`, `{"type":"integer","minimum":-9007199254740991}`, "Unknown", "JavaScript"},
		{
			`{"type":"string","description":"Never delete."}`,
			`{"anyOf":[{"type":"string","description":"Delete."},{"type":"null"}]}`, "Text, Compatible",
			`/x/anyOf/0/description: The member "description" has changed`,
		},
		{`{"type":["string","object"]}`, `{"enum":["a"]}`, "Breaking, Text, Compatible!", "was string or object"},
		{`{"type":"number"}`, `{"enum":[1]}`, "Breaking, Text, Compatible", "only the values"},
		{`{"maximum":1.7976931348623157e308}`, `{"maximum":1.7976931348623157e308,"minimum":0}`, "Breaking", ""},
		{`{"enum":["a"]}`, `{"enum":["a"],"pattern":"(?i)[B-\ud83a\udd42]"}`, "Unknown", "may no longer take"},
		{text, `{"anyOf":[{"type":"string","maxLength":1},{"type":"null"}]}`, "Breaking, Compatible", ""},
		{`{"enum":[1,"auto"]}`, `{"enum":[1]}`, "Breaking", `no longer takes "auto"`},
		{`{"enum":["a"]}`, `{"enum":[1]}`, "Breaking, Text!", "was string, and is now integer"},
		{`{"properties":{}}`, `{"properties":{"a":{"type":"string"}}}`, "Text", ""},
		{
			`{"additionalProperties":{"type":"string"}}`,
			`{"additionalProperties":{"type":"string"},"properties":{"a":{"type":"integer"}}}`, "Breaking, Text", "",
		},
		{
			`{"properties":{"a":{}},"dependentSchemas":{"a":{"properties":{"b":{}}}}}`, `{"properties":{"a":{}}}`,
			"Breaking, Text!", `b" is gone`,
		},
		{
			`{"properties":{"a":{}},"if":{"required":["a"]},"then":{"properties":{"b":{}}}}`,
			`{"properties":{"a":{}},"if":{"required":["a"]},"then":{"properties":{"b":{}}},"additionalProperties":false}`,
			"Unknown!", "is now forbidden",
		},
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
		{`"outputSchema":{"required":["id"]}`, `"outputSchema":{}`, "Breaking, Compatible", `"id" is gone`},
		{`"outputSchema":{"type":"number","enum":[1]}`, `"outputSchema":{"type":"number"}`, "Text", ""},
		{total, "", "Breaking", "no longer promises"},
		{total, `"outputSchema":{"type":"object"}`, "Breaking, Text, Compatible", `member "total" is gone`},
		{total, strings.Replace(total, "integer", "number", 1), "Breaking", "was integer, and is now number"},
		{total, strings.Replace(total, `"integer"`, `"integer","nullable":true`, 1), "Unknown", `"total" is now nullable`},
		{strings.Replace(total, `"integer"`, `"integer","nullable":true`, 1), total, "Compatible", ""},
		{`"outputSchema":{"type":"array","nullable":true}`, `"outputSchema":{"type":["array","null"]}`, "Compatible", ""},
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
		{"", `"execution":{"taskSupport":"required"}`, "Breaking!", "as a task"},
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

func repeated(count int, format string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "#", strconv.Itoa(i))
	}
	return strings.Join(parts, ",")
}

func TestACostlyArgumentDoesNotHideAnother(t *testing.T) {
	for _, c := range []struct {
		branch   string
		branches int
		classes  string
	}{
		{`{"const":"c#","title":"Country #"}`, 250, "Breaking, Text"},
		{variant("#", `,"note":{"type":"string","description":"ZIP"}`), 100, "Breaking, Text"},
		{`{"type":"string","minLength":#,"title":"ZIP"}`, 250, "Breaking, Unknown, Text"},
	} {
		tool := func(branches int, zip string) []byte {
			union := strings.ReplaceAll(repeated(branches, c.branch), "ZIP", zip)
			return []byte(
				withArgument(`{"properties":{"country":{"oneOf":[` + union + `]},"zip":{"type":"` + zip + `"}}}`),
			)
		}
		changes := Compare(tool(c.branches, "string"), tool(c.branches+1, "integer"))
		if !strings.Contains(describe(changes), `"x.zip" was string, and is now integer. Ends the pin.`) ||
			NameClasses(changes) != c.classes {
			t.Errorf("%s gives %s: %s", c.branch, NameClasses(changes), describe(changes[:3]))
		}
	}
}

func TestPastTheBudgetTheEditDecidesOnThePin(t *testing.T) {
	const note = `"properties":{"note":{"type":"string"}}`
	union := func(last string) []byte {
		return []byte(withArgument(`{"oneOf":[` + repeated(1000, variant("#", "")) + `,{` + last + `}]}`))
	}
	for last, endsPin := range map[string]bool{
		note + `,"required":["note"]`:                           true,
		`"properties":{}`:                                       true,
		`"properties":{"note":{"type":"integer"}}`:              true,
		`"properties":{"note":{"type":["string","null"]}}`:      false,
		`"properties":{"note":{"type":"string","maxLength":5}}`: false,
	} {
		changes := Compare(union(note), union(last))
		if changes[0].Class != Unknown || (FirstThatEndsPin(changes) != nil) != endsPin {
			t.Errorf("%s gives %s", last, describe(changes))
		}
	}
}

// Allocation stands for the work, since it does not depend on the machine.
func TestCostlySchemasTakeLittleMemory(t *testing.T) {
	const count = 2000
	for name, c := range map[string][2]string{
		"patterns": {`{"type":"string"}`, `{"allOf":[` + repeated(20, `{"pattern":"(?:`+strings.Repeat("ab", 200)+`#){1000}"}`) + `]}`},
		"shapes": {
			`{"anyOf":[true,{"allOf":[` + repeated(count, `{"minLength":#}`) + `]}],"oneOf":[` + repeated(count, `{"maxLength":#}`) + `]}`,
			`{"type":"integer"}`,
		},
		"branches": {`{"oneOf":[` + repeated(count, `{"minimum":#}`) + `]}`, `{"type":"string"}`},
		"objects":  {`{"oneOf":[` + repeated(count, variant("#", "")) + `]}`, `{"oneOf":[` + repeated(count, variant("x#", "")) + `]}`},
		"names": {
			`{"dependentRequired":{"a":[` + repeated(count, `"n#"`) + `]}}`, `{"required":[` + repeated(count, `"m#"`) + `]}`,
		},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		changes := Compare([]byte(withArgument(c[0])), []byte(withArgument(c[1])))
		runtime.ReadMemStats(&after)
		allocated := (after.TotalAlloc - before.TotalAlloc) >> 20
		if class := changes[0].Class; allocated > 200 || class != Breaking && class != Unknown {
			t.Errorf("%s: %d MiB were allocated, for %s", name, allocated, NameClasses(changes))
		}
	}
}

// The operator also compares definitions that have faults.
func TestAnyValueMayStandAtAnyKeyword(t *testing.T) {
	t.Parallel()
	odd := []any{nil, true, -1, "#", "", []any{}, []any{nil, 1}, object{}, object{"a": nil}, object{"a": []any{"b"}}}
	for seed := range uint64(1500) {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 1)), isDraft7: seed%2 == 0}
		tool := parse(encode(g.tool()))
		tool["outputSchema"] = tool["inputSchema"]
		var versions [2][]byte
		for i := range versions {
			for range 3 {
				pick(g, subschemas(tool["inputSchema"], subschema)...)[pick(g, keywordNames...)] = parse(encode(object{"v": pick(g, odd...)}))["v"]
			}
			versions[i] = encode(tool)
		}
		forward, backward := Compare(versions[0], versions[1]), Compare(versions[1], versions[0])
		if (len(forward) == 0) != (len(backward) == 0) {
			t.Errorf("seed %d: one way gives %s, and the other %s", seed, describe(forward), describe(backward))
		}
	}
}
