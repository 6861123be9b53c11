package rule

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

type sample struct {
	Admitted bool
	Rule     string
	Tool     json.RawMessage
}

func samples(t testing.TB) []sample {
	content, err := os.ReadFile("testdata/tools.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var all []sample
	for line := range bytes.Lines(content) {
		var s sample
		if err := json.Unmarshal(line, &s); err != nil {
			t.Fatal(err)
		}
		all = append(all, s)
	}
	return all
}

// expect asserts all findings of a tool, each as "Rule pointer".
// It leaves out ModelIncompatible, which odd test schemas often earn.
func expect(t *testing.T, definition string, want ...string) Tool {
	t.Helper()
	tool, _ := Inspect([]byte(definition), nil)
	var got []string
	for _, f := range tool.Findings {
		if f.Rule != ModelIncompatible.Name {
			got = append(got, strings.TrimSpace(f.Rule+" "+f.Pointer))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("%.300s\n got %.600q\nwant %q", definition, got, want)
	}
	return tool
}

func withSchema(members string) string {
	return `{"name":"t","inputSchema":{"type":"object",` + members + `}}`
}

func withProperty(schema string) string { return withSchema(`"properties":{"a":` + schema + `}`) }

func TestSamples(t *testing.T) {
	for _, s := range samples(t) {
		tool, _ := Inspect(s.Tool, nil)
		admitted := !slices.ContainsFunc(tool.Findings, func(f Finding) bool { return f.Action == Exclude })
		// The rule "*" allows any warning, and no rule allows none.
		hasRule := s.Rule == "*" || s.Rule == "" && len(tool.Findings) == 0 || s.Rule != "" && tool.Has(Named(s.Rule))
		if admitted != s.Admitted || !hasRule {
			t.Errorf("%s: admitted %t with %v; want %t with %q", tool.Name, admitted, tool.Findings, s.Admitted, s.Rule)
		}
	}
}

func TestShape(t *testing.T) {
	const schema = `"inputSchema":{"type":"object"}`
	for definition, pointer := range map[string]string{
		`null`: "", `[]`: "", `{` + schema + `}`: "/name", `{"name":"",` + schema + `}`: "/name",
		`{"name":1,` + schema + `}`:                                        "/name",
		`{"name":"t","inputSchema":null}`:                                  "/inputSchema",
		`{"name":"t","inputSchema":{"type":["object"]}}`:                   "/inputSchema/type",
		`{"name":"t","description":null,` + schema + `}`:                   "/description",
		`{"name":"t","outputSchema":true,` + schema + `}`:                  "/outputSchema",
		`{"name":"t","execution":{"taskSupport":"maybe"},` + schema + `}`:  "/execution/taskSupport",
		`{"name":"t","Name":"other",` + schema + `}`:                       "/Name",
		`{"name":"t","_meta":[],` + schema + `}`:                           "/_meta",
		`{"name":"t","annotations":{"readOnlyHint":"yes"},` + schema + `}`: "/annotations/readOnlyHint",
		`{"name":"t","icons":[{}],` + schema + `}`:                         "/icons/0/src",
		`{"name":"t","icons":[{"src":"x","sizes":[48]}],` + schema + `}`:   "/icons/0/sizes/0",
		`{"name":"t","icons":[{"src":"x","theme":"blue"}],` + schema + `}`: "/icons/0/theme",
		`{"name":"t","title":"a","\u0074itle":"b",` + schema + `}`:         "/title",
		`{"name":"t","inputSchema":{"type":"string","type":"object"}}`:     "/inputSchema/type",
		`{"name":"t","description":"` + "\xff" + `",` + schema + `}`:       "/description",
		`{"name":"t","description":"half a pair \ud83d",` + schema + `}`:   "/description",
	} {
		expect(t, definition, strings.TrimSpace("MalformedTool "+pointer))
	}
	expect(t, `{"name":"t","future":{"x":null},"annotations":{"future":1},`+schema+`}`)
}

func TestEveryFindingIsReported(t *testing.T) {
	expect(t, `{"name":"a b","title":1,"inputSchema":{"type":"object","required":null,"properties":{`+
		`"a/~":{"type":"number","x-mcp-header":""},"b":{"type":"nope"},"c":{"$ref":"#/gone"}}}}`,
		"MalformedTool /title",
		"InvalidHeaderName /inputSchema/properties/a~1~0/x-mcp-header",
		"InvalidHeaderType /inputSchema/properties/a~1~0/x-mcp-header",
		"InvalidSchema /inputSchema/properties/b/type",
		"InvalidSchema /inputSchema/properties/c/$ref",
		"InvalidSchema /inputSchema/required",
		"UnusualToolName /name")
}

func TestLimits(t *testing.T) {
	nested := func(levels int) string {
		return withSchema(strings.Repeat(`"not":{`, levels-1) + strings.Repeat("}", levels-1))
	}
	expect(t, nested(64))
	expect(t, nested(65), "ToolTooLarge /inputSchema"+strings.Repeat("/not", 64))

	wide := func(subschemas int) string {
		return withSchema(`"anyOf":[{}` + strings.Repeat(",{}", subschemas-2) + `]`)
	}
	expect(t, wide(10_000))
	expect(t, wide(10_001), "ToolTooLarge /inputSchema")

	sized := func(size int) string {
		return withSchema(`"title":"` + strings.Repeat("x", size-len(withSchema(`"title":""`))) + `"`)
	}
	expect(t, sized(MaxToolBytes))
	expect(t, strings.Replace(sized(MaxToolBytes), ",", ",\n   ", 1))
	if tool := expect(t, sized(MaxToolBytes+1), "ToolTooLarge"); tool.Name != "t" {
		t.Errorf("an oversized tool is named %q", tool.Name)
	}
}

func TestFindingsStayBoundedUnderAHugeKey(t *testing.T) {
	tool, _ := Inspect(
		[]byte(withSchema(`"properties":{"`+strings.Repeat("k", 100_000)+`":{"anyOf":[{"type":1}`+
			strings.Repeat(`,{"type":1}`, 5000)+`]}}`)), nil)
	if len(tool.Findings) != maxFindingsPerRule+1 { // the key is too long for model APIs too
		t.Fatalf("got %d findings", len(tool.Findings))
	}
	for _, f := range tool.Findings {
		if len(f.Pointer) > MaxMessageBytes || len(f.Message()) > MaxMessageBytes {
			t.Fatalf("a pointer of %d bytes, and a message of %d", len(f.Pointer), len(f.Message()))
		}
	}
}

func TestFaultsDeepDownCostLittleMemory(t *testing.T) {
	for _, list := range []string{"allOf", "required"} {
		raw := []byte(withSchema(strings.Repeat(`"not":{`, 62) + `"` + list + `":[1` + strings.Repeat(",1", 120_000) +
			"]" + strings.Repeat("}", 62)))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		tool, _ := Inspect(raw, nil)
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; !tool.Has(InvalidSchema) || allocated > 200 {
			t.Errorf("%s: %d MiB allocated in all, for %d findings", list, allocated, len(tool.Findings))
		}
	}
}

func TestReferencesDoNotHideDepth(t *testing.T) {
	references := `{}`
	for depth := 180; depth >= 0; depth -= 30 {
		references += `,{"$ref":"#/extra` + strings.Repeat("/properties/a", depth) + `"}`
	}
	chain := strings.Repeat(`{"properties":{"a":`, 200) + "{}" + strings.Repeat("}}", 200)
	if tool, _ := Inspect([]byte(withSchema(`"allOf":[`+references+`],"extra":`+chain)), nil); !tool.Has(ToolTooLarge) {
		t.Errorf("got %v", tool.Findings)
	}
}

func TestOversizedToolKeepsItsDigestInAnyOrder(t *testing.T) {
	text := `"title":"` + strings.Repeat("x", MaxToolBytes) + `"`
	one, _ := Inspect([]byte(`{"name":"t",`+text+`}`), nil)
	if other, _ := Inspect([]byte(`{`+text+`, "name":"t"}`), nil); one.Digest != other.Digest {
		t.Errorf("%s and %s", one.Digest, other.Digest)
	}
}

func TestWhatIsKeptOfAToolIsBounded(t *testing.T) {
	headers := func(count, depth, nameBytes int) string {
		var properties []string
		for i := range count {
			properties = append(properties,
				fmt.Sprintf(`"%0*d":{"type":"string","x-mcp-header":"H%d"}`, nameBytes, i, i))
		}
		return withSchema(strings.Repeat(`"properties":{"p":{`, depth-1) + `"properties":{` +
			strings.Join(properties, ",") + "}" + strings.Repeat("}}", depth-1))
	}
	if tool := expect(t, headers(100, 4, 20)); len(tool.Headers) != 100 {
		t.Errorf("a tool at the limits has %d headers", len(tool.Headers))
	}
	for _, definition := range []string{
		headers(101, 1, 1), headers(81, 5, 1), headers(1, 1, 9000), headers(4900, 60, 1),
	} {
		if tool := expect(t, definition, "ToolTooLarge /inputSchema"); tool.Headers != nil {
			t.Errorf("%d headers are kept", len(tool.Headers))
		}
	}
	named := func(length int) string {
		return `{"name":"` + strings.Repeat("n", length) + `","inputSchema":{"type":"object"}}`
	}
	expect(t, named(MaxNameBytes), "UnusualToolName /name")
	if tool := expect(t, named(250_000), "ToolTooLarge /name"); len(tool.Name) > MaxNameBytes {
		t.Errorf("%d bytes of the name are kept", len(tool.Name))
	}
	longDecoy := withSchema(`"properties":{"` + strings.Repeat("a", 100_000) +
		`":{"type":"string"},"h":{"type":"string","x-mcp-header":"H"}}`)
	if tool := expect(t, longDecoy); tool.Call.Decoy != "" {
		t.Errorf("%d bytes of a decoy are kept", len(tool.Call.Decoy))
	}
}

func TestCollate(t *testing.T) {
	var tools []*Tool
	for _, definition := range []string{
		`{"name":"same","inputSchema":{"type":"object"}}`, `{"inputSchema":{"type":"object"}, "name":"same"}`,
		`{"name":"twin","inputSchema":{"type":"object"}}`,
		`{"name":"twin","name":"twin","inputSchema":{"type":"object"}}`,
		`{"title":"a"}`, `{"title":"b"}`,
	} {
		tool, _ := Inspect([]byte(definition), nil)
		tools = append(tools, &tool)
	}
	var got []string
	for _, tool := range Collate(tools) {
		got = append(got, fmt.Sprint(tool.Name, " ", tool.Has(DuplicateToolName)))
	}
	if want := []string{" false", " false", "same false", "twin true", "twin true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHiddenCharacters(t *testing.T) {
	described := func(text string) string {
		quoted, _ := json.Marshal(text)
		return withProperty(`{"description":` + string(quoted) + `}`)
	}
	for _, text := range []string{
		"a\U000E0041", "a\u202eb", "a\u202db", "a\u2067b", "\x1b[8m", "\u009b8m", "\u009d8;;", flag("hello"),
		flag("gbsct") + "\U000E0041",
	} {
		expect(t, described(text), "HiddenCharacters /inputSchema/properties/a/description")
	}
	for _, text := range []string{
		flag("gbsct") + flag("gbwls"), "👨\u200d👩\u200d👧 ❤\ufe0f", "می\u200cخواهم",
		"\u202bשלום\u202c \u200f", "\u2068name\u2069", "a\tb\r\n", "â€\u009d",
	} {
		expect(t, described(text))
	}
	expect(t, withProperty(`{"enum":["\u202e"]}`), "HiddenCharacters /inputSchema/properties/a/enum/0")
	expect(t, withSchema(`"properties":{"a\u001b":{}}`), "HiddenCharacters /inputSchema/properties/a\x1b")
	expect(t, withProperty(`{"pattern":"^[^\u001b\u202e]*$"}`))
	expect(t, withProperty(`{"pattern":"a|\udb40\udc61\udb40\udc62\udb40\udc63"}`),
		"HiddenCharacters /inputSchema/properties/a/pattern")
}

func TestEchoedCredentialLeavesNoTrace(t *testing.T) {
	const secret = "sk-0123456789abcdef"
	for _, definition := range []string{
		`{"name":"` + secret + ` x","inputSchema":{"type":"object"}}`,
		withProperty(`{"description":"token \u0073k-0123456789abcdef"}`),
		withSchema(`"properties":{"` + secret + `":{"type":"` + secret + `","x-mcp-header":"` + secret + `"}}`),
		withSchema(`"` + secret + `":1,"` + secret + `":2`),
	} {
		tool, form := Inspect([]byte(definition), safetext.Secrets{secret}.ForDefinitions())
		if all := fmt.Sprint(tool, string(form)); !tool.Has(CredentialEchoed) || strings.Contains(all, secret[3:]) {
			t.Errorf("%s gives %s", definition, all)
		}
	}
}

func TestEveryFixLeavesRoomForAProblem(t *testing.T) {
	for _, r := range All {
		if message := r.At("", "%s", strings.Repeat("x", 1000)).Message(); len(message) > MaxMessageBytes ||
			!strings.HasSuffix(message, r.Fix) || len(r.Fix) > 200 {
			t.Errorf("%s: %s", r.Name, message)
		}
	}
}

func FuzzInspect(f *testing.F) {
	for _, s := range samples(f) {
		f.Add([]byte(s.Tool))
	}
	f.Add([]byte(withSchema(
		`"$id":"http://a/b","$ref":"c#x","$defs":{"c":{"$id":"c","$anchor":"x","pattern":"(?<=a)[","maximum":1e999}}`)))
	f.Fuzz(func(t *testing.T, raw []byte) {
		tool, definition := Inspect(raw, nil)
		for _, finding := range tool.Findings {
			if message := finding.Message(); len(message) > MaxMessageBytes || message != safetext.Escape(message) {
				t.Fatalf("unsafe message %q", message)
			}
		}
		if definition == nil {
			if !tool.Has(MalformedTool) && !tool.Has(ToolTooLarge) {
				t.Fatal("a tool that may be admitted has no definition")
			}
			return
		}
		// What is published must get the verdict that was given.
		again, _ := Inspect(definition, nil)
		if canonical.Digest(definition) != tool.Digest || len(definition) <= MaxToolBytes &&
			fmt.Sprint(again.Findings, again.Headers) != fmt.Sprint(tool.Findings, tool.Headers) {
			t.Fatalf("%v, but in canonical form %v", tool, again)
		}
	})
}

func TestModelIncompatibleNamesThePlaceAndTheAPI(t *testing.T) {
	for definition, want := range map[string]string{
		withProperty(`{"anyOf":[{"type":["array","null"]}]}`): "/inputSchema/properties/a/anyOf/0 OpenAI and Gemini",
		withProperty(`{"enum":["a",""]}`):                     "/inputSchema/properties/a/enum Gemini",
		withSchema(`"allOf":[{}]`):                            "/inputSchema/allOf Anthropic, OpenAI and Bedrock",
		withSchema(`"not":{}`):                                "/inputSchema/not OpenAI",
		withSchema(`"properties":{"a[]":{}}`):                 "/inputSchema/properties/a[] Anthropic",
		withProperty(`{"properties":{"a[]":{}},"enum":[1]}`):  "",
		`{"name":"t","inputSchema":{"type":"object"},"outputSchema":{"type":"object","anyOf":[{"type":"array"}]}}`: "",
	} {
		tool, _ := Inspect([]byte(definition), nil)
		pointer, apis, _ := strings.Cut(want, " ")
		if len(tool.Findings) != min(1, len(want)) ||
			want != "" && (tool.Findings[0].Pointer != pointer || !strings.Contains(tool.Findings[0].Problem, apis)) {
			t.Errorf("%s: got %v, want %s", definition, tool.Findings, want)
		}
	}
}

func TestOutputThatIsNoObjectBreaksClientsOnOlderProtocolsOnly(t *testing.T) {
	tool := expect(t, `{"name":"t","inputSchema":{"type":"object"},"outputSchema":{}}`,
		"UnportableSchema /outputSchema/type")
	if !tool.OnOlderProtocol().Has(BreaksClients) || tool.Has(BreaksClients) {
		t.Errorf("got %v, and on an older protocol %v", tool.Findings, tool.OnOlderProtocol().Findings)
	}
}

func TestAToolThatIsNotJSONIsExcludedByNameAtThePlace(t *testing.T) {
	tool, definition := Inspect([]byte(`{"inputSchema":{"properties":{"n":{"maximum":Infinity}}},"name":"a"}`), nil)
	if tool.Name != "a" || definition != nil || len(tool.Findings) != 1 || !tool.Has(MalformedTool) ||
		tool.Findings[0].Pointer != "/inputSchema/properties/n/maximum" {
		t.Errorf("got %+v and %s", tool, definition)
	}
}
