package rule

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

var dialectURIs = []string{
	"http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-06/schema#",
	"http://json-schema.org/draft-07/schema#",
	"https://json-schema.org/draft/2019-09/schema", "https://json-schema.org/draft/2020-12/schema",
}

func TestAnnotationUnderEveryKeywordInEveryDialect(t *testing.T) {
	const annotated = `{"type":"string","x-mcp-header":"Zone"}`
	// Written out from the specifications, not taken from the walker's own table.
	forms := map[[2]string]string{
		{"%s", ""}: "additionalProperties additionalItems items not propertyNames contains if then else " +
			"unevaluatedProperties unevaluatedItems contentSchema",
		{"[{},%s]", "/1"}:  "allOf anyOf oneOf items prefixItems",
		{`{"k":%s}`, "/k"}: "patternProperties definitions $defs dependencies dependentSchemas",
	}
	for _, uri := range dialectURIs {
		for form, keywords := range forms {
			for keyword := range strings.FieldsSeq(keywords) {
				for inner, below := range map[string]string{
					annotated: "", `{"properties":{"p":` + annotated + `}}`: "/properties/p",
				} {
					holder := fmt.Sprintf(`{%q:`+form[0]+`}`, keyword, inner)
					tool, _ := Inspect([]byte(withSchema(`"$schema":"`+uri+`","properties":{"a":`+holder+`}`)), nil)
					want := "/inputSchema/properties/a/" + keyword + form[1] + below + "/x-mcp-header"
					if len(tool.Findings) == 0 || tool.Findings[0].Rule != UnreachableHeader.Name ||
						tool.Findings[0].Pointer != want || tool.Headers != nil {
						t.Errorf("%s in %s: got %v", holder, uri, tool)
					}
				}
			}
		}
	}
}

func TestWhatIsAndIsNoAnnotation(t *testing.T) {
	for _, keyword := range []string{`"default":%s`, `"const":%s`, `"enum":[%s]`, `"examples":[%s]`, `"x-vendor":%s`} {
		expect(t, withProperty("{"+
			fmt.Sprintf(keyword, `{"x-mcp-header":1,"$ref":"#/gone","properties":{"a":{"x-mcp-header":1}}}`)+"}"))
	}
	expect(t, withSchema(`"$defs":{"x-mcp-header":{}},"dependentRequired":{"x-mcp-header":["a"]}`))
	expect(t,
		`{"name":"t","inputSchema":{"type":"object"},"outputSchema":{"type":"object","items":{"x-mcp-header":1}}}`)
	expect(t, withSchema(`"x-mcp-header":"Zone"`), "UnreachableHeader /inputSchema/x-mcp-header")
	expect(t, withSchema(
		`"properties":{"a":{"$ref":"#/components/z"}},"components":{"z":{"type":"string","x-mcp-header":"Zone"}}`),
		"UnreachableHeader /inputSchema/components/z/x-mcp-header")
	expect(t, withProperty(`{"type":"string","x-mcp-header":null}`),
		"InvalidHeaderName /inputSchema/properties/a/x-mcp-header")
	expect(t, withProperty(`{"type":"string","x-mcp-header":"Zoné"}`),
		"InvalidHeaderName /inputSchema/properties/a/x-mcp-header")
}

func TestHeadersAndCallTraits(t *testing.T) {
	tool := expect(t, withSchema(`"required":["a","q"],"properties":{"q":{"type":["array","null"]},`+
		`"a":{"required":["items"],"properties":{"items":{"type":"integer","x-mcp-header":"In"},`+
		`"b":{"type":"boolean","x-mcp-header":"Opt"}}},`+
		`"z":{"required":["y"],"properties":{"y":{"type":"string","x-mcp-header":"Deep"}}}}`))
	want := []Header{
		{"Opt", []string{"a", "b"}, "boolean", false, false}, {"In", []string{"a", "items"}, "integer", true, true}, {
			"Deep", []string{"z", "y"}, "string", false, false,
		},
	}
	if !reflect.DeepEqual(tool.Headers, want) ||
		*tool.Call != (CallTraits{
			Key: "57fb0c0da32c2fe8c91e4b4e395450f9", NeedsMore: true, Decoy: "q", DecoyValue: false,
		}) {
		t.Errorf("got %v and %v", tool.Headers, tool.Call)
	}
}

func TestSensitiveHeader(t *testing.T) {
	for name, sensitive := range map[string]bool{
		"password": true, "apiKey": true, "access_token": true, "client_secret": true, "token": true,
		"page_token": false, "secret_name": false, "key": false, "max_tokens": false, "author": false,
	} {
		if tool, _ := Inspect([]byte(withSchema(`"properties":{"`+name+`":{"type":"string","x-mcp-header":"H"}}`)),
			nil); tool.Has(SensitiveHeader) != sensitive {
			t.Errorf("%s: got %v", name, tool.Findings)
		}
	}
}

func TestEachDialectHasItsOwnRules(t *testing.T) {
	for schema, validIn := range map[string]string{
		`{"minimum":1,"exclusiveMinimum":true}`: "y----",
		`{"exclusiveMinimum":1}`:                "-yyyy",
		`{"items":[{}]}`:                        "yyyy-",
		`{"if":1}`:                              "yy---",
		`{"prefixItems":1}`:                     "yyyy-",
		`{"pattern":"^\\d+$","$ref":"#"}`:       "yyyyy",
	} {
		for i, uri := range dialectURIs {
			if tool, _ := Inspect([]byte(withSchema(`"$schema":"`+uri+`","properties":{"a":`+schema+`}`)),
				nil); tool.Has(InvalidSchema) != (validIn[i] == '-') {
				t.Errorf("%s in %s: got %v", schema, uri, tool.Findings)
			}
		}
	}
	expect(t, withSchema(`"$schema":"https://json-schema.org/draft-07/schema"`))
	expect(t, withSchema(`"$schema":"http://json-schema.org/draft-03/schema#"`), "InvalidSchema /inputSchema/$schema")
	embedded := `{"$schema":"http://json-schema.org/draft-07/schema#","$id":"urn:old","items":[{"type":%s}]}`
	expect(t, withProperty(fmt.Sprintf(embedded, `"string"`)))
	expect(t, withProperty(fmt.Sprintf(embedded, `"text"`)), "InvalidSchema /inputSchema/properties/a/items/0/type")
}

func TestShortcutAcceptsOnlyWhatEveryMetaschemaDoes(t *testing.T) {
	keywords := strings.Fields(
		`x-mcp-header default const $schema $ref title description format pattern type required enum minimum maximum
		minLength maxLength minItems maxItems items additionalProperties anyOf oneOf allOf properties $defs definitions $id not exclusiveMinimum`)
	values := strings.Fields(
		`null true 0 7 -1 1.5 1.0 1e2 "" "string" "#" "(%zz" [] ["string"] ["string","null"] ["string","string"] ["a"] [1] [1,1]
		[{}] [true] [{"type":1}] [[]] {} {"a":{}} {"a":true} {"a":1} {"type":"null"} {"type":1} {"a":{"type":1}}`,
	)
	accepted := 0
	for _, keyword := range keywords {
		for _, value := range values {
			schema, err := canonical.Parse(fmt.Appendf(nil, `{%q:%s}`, keyword, value))
			if err != nil {
				t.Fatal(err)
			}
			if !plainlyValid(schema) {
				continue
			}
			accepted++
			for _, d := range dialects {
				if err := d.metaschema().Validate(schema); err != nil {
					t.Errorf("%v is invalid in %s", schema, d.name)
				}
			}
		}
	}
	if accepted < 100 {
		t.Errorf("the shortcut took only %d schemas", accepted)
	}
}

func TestReferences(t *testing.T) {
	referring := func(reference string) string {
		return withSchema(`"properties":{"a":{"$ref":"` + reference +
			`"}},"allOf":[{}],"extra":{"ok":{},"bad":{"type":1}},` +
			`"$defs":{"a b":{},"x/y":true,"List[str]":{"$anchor":"here"},"r":{"$id":"https://example.com/r.json",` +
			`"$defs":{"in":{"$ref":"r.json"}}}}`)
	}
	for _, reference := range []string{
		"#", "", "#/$defs/a%20b", "#/$defs/a b", "#/$defs/x~1y", "#/$defs/List[str]", "#here", "#/allOf/0",
		"#/extra/ok", "https://example.com/r.json#/$defs/in",
	} {
		expect(t, referring(reference))
	}
	onDisk := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(onDisk, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, reference := range []string{
		"#/$defs/gone", "#nowhere", "#/allOf/1", "#/type", "other.json",
		"https://example.com/s.json", "file://" + onDisk, "%zz",
	} {
		expect(t, referring(reference), "InvalidSchema /inputSchema/properties/a/$ref")
	}
	expect(t, referring("#/extra/bad"), "InvalidSchema /inputSchema/extra/bad/type")
	expect(t, withSchema(`"$defs":{"unused":{"$dynamicRef":"#gone"}}`),
		"InvalidSchema /inputSchema/$defs/unused/$dynamicRef")
	expect(t, withSchema(`"$schema":"`+dialectURIs[2]+`","not":{"$ref":"#old"},"definitions":{"d":{"$id":"#old"}}`))
	expect(t, withSchema(`"$schema":"`+dialectURIs[2]+`","not":{"$ref":"#/$defs/d"},"$defs":{"d":{"type":1}}`),
		"InvalidSchema /inputSchema/$defs/d/type")
}

func TestCostlyPatternSyntaxIsNotExpanded(t *testing.T) {
	if light, known := lighten(
		`(?i)[B-\x{1e942}]\pL\\pL\P{Greek}(?mi:if)`); light != `(?s)[B-\x{1e942}]\w\\pL\w(?ms:if)` || !known {
		t.Errorf("got %s, %t", light, known)
	}
}

func TestPortability(t *testing.T) {
	for _, pattern := range []string{
		`(?<!a)b`, `\\d\\-\\d`, `[\\w-.]`, `(?i)a`, `(?P<n>x)`, `\\Aa\\z`, `[[:alpha:]]`, `^a\\_$`, `(a)\\1`, `[^]`,
		`^\\p{Script=Greek}+$`, `(?<n>a)\\k<n>`, `\\u0041`, `a{1,2000}`,
		`[\\uD83D\\uDE00-\\uD83D\\uDE4F]`, `^\\{.*}$`, `\\pL+`, `(?>a)`, `(?P<n>a)(?=b)`, `^(?!\\.)[\\w-\\.]+@`,
	} {
		expect(t, withProperty(`{"pattern":"`+pattern+`"}`), "UnportableSchema /inputSchema/properties/a/pattern")
	}
	for _, pattern := range []string{`(`, `[a`, `*a`, `(?=a)(`, `[z-a]`} {
		expect(t, withProperty(`{"pattern":"`+pattern+`"}`), "InvalidSchema /inputSchema/properties/a/pattern")
	}
	expect(t, withProperty(`{"pattern":"^a\\\\_\\.$"}`))
	expect(t, withProperty(`{"default":[1e400]}`), "BreaksClients /inputSchema/properties/a/default/0")
	expect(t, `{"name":"t","inputSchema":{"type":"object"},"outputSchema":{"$schema":"`+dialectURIs[0]+
		`","type":"object","minimum":0,"exclusiveMinimum":true}}`,
		"BreaksClients /outputSchema/exclusiveMinimum")
	expect(t, withProperty(`{"pattern":"^[\\w\\-.]+(?:a)\\d-[\\w.-]$"}`))
	expect(t, withProperty(`true`), "BreaksClients /inputSchema/properties/a")
	expect(t, withProperty(`{"properties":{"b":true}}`), "UnportableSchema /inputSchema/properties/a/properties/b")
	expect(t, withProperty(`{"additionalProperties":false,"minimum":-9007199254740991,"maximum":9007199254740992}`))
	expect(t, withProperty(`{"minimum":-9007199254740993}`), "UnportableSchema /inputSchema/properties/a/minimum")
	expect(t, withProperty(`{"maximum":1e999999999,"maxLength":1e999999999,"multipleOf":1e-999999999}`),
		"BreaksClients /inputSchema/properties/a/maxLength", "UnportableSchema /inputSchema/properties/a/maximum")
}
