package served

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // a command-line value still wins
	m.Run()
}

// tool takes more members, each followed by a comma.
func tool(members, input string) string {
	return `{"name":"t",` + members + `"inputSchema":{"type":"object"` + input + `}}`
}

func approving(definitions ...string) catalogtest.Backend {
	var digests v1alpha1.DigestList
	for _, definition := range definitions {
		digest, _ := catalog.Digest([]byte(definition))
		digests = append(digests, v1alpha1.Digest(digest))
	}
	approval := v1alpha1.Approval{Required: true, Digests: map[string]v1alpha1.DigestList{"t": digests}}
	return catalogtest.Backend{Spec: v1alpha1.MCPBackendSpec{Approval: approval}}
}

var authenticated = catalogtest.Backend{Spec: v1alpha1.MCPBackendSpec{Auth: &v1alpha1.Auth{}}}

func isSameJSON(a []byte, b string) bool {
	if a == nil || b == "" {
		return a == nil && b == ""
	}
	return equal(parseObject(a), parseObject([]byte(b)))
}

func TestWhatIsServed(t *testing.T) {
	const closed = `"outputSchema":{"type":"object","additionalProperties":false,"properties":{"a":{}%s}},`
	plain, withOutput := tool("", ""), tool(fmt.Sprintf(closed, ""), "")
	newArgument := tool("", `,"properties":{"n":{"type":"string"}},"required":["n"]`)
	newHeader := tool("", `,"properties":{"n":{"type":"string","x-mcp-header":"N"}}`)
	faulty := tool(`"description":"\u202e",`, "")
	tenant := func(name string) string {
		return tool(`"title":"Orders","description":"Orders of `+name+`","_meta":{"tenant":"`+name+`"},`,
			`,"additionalProperties":false,"required":["shop","`+name+`"],`+
				`"properties":{"`+name+`":{"type":"string"},`+
				`"shop":{"type":"string","enum":["`+name+`","demo"],"default":"`+name+`"},`+
				`"site":{"type":"string","enum":["`+name+`"]},`+
				`"plan":{"oneOf":[{"const":"`+name+`"},{"const":"free","title":"Free"}]}}`)
	}
	for name, c := range map[string]struct {
		backend                catalogtest.Backend
		admitted, listed, want string
		reason                 Reason
	}{
		"another approved release": {approving(plain, newArgument), plain, newArgument, newArgument, ""},
		"one that is not approved": {approving(plain), plain, newArgument, plain, Changed},
		"one with another header":  {approving(plain, newHeader), plain, newHeader, plain, Changed},
		"one with a fault":         {approving(plain, faulty), plain, faulty, plain, Changed},
		"a held tool":              {approving(), plain, plain, "", Held},
		"an excluded tool":         {admitted: faulty, listed: plain, reason: Excluded},
		"an unknown tool":          {admitted: mcptest.Plain("other", ""), listed: plain, reason: Unknown},
		"a huge definition": {
			admitted: plain, listed: tool(`"title":"`+strings.Repeat("x", rule.MaxToolBytes)+`",`, ""),
			reason: TooLarge,
		},
		"an output schema that is gone": {
			admitted: withOutput, listed: plain, want: plain, reason: OutputSchemaDiffers,
		},
		"one that has a new member": {
			admitted: withOutput, listed: tool(fmt.Sprintf(closed, `,"b":{}`), ""),
			want: plain, reason: OutputSchemaDiffers,
		},
		"one that is new": {admitted: plain, listed: withOutput, want: plain, reason: OutputSchemaDiffers},
		"one that is the same": {
			admitted: withOutput, listed: tool(`"title":"new",`+fmt.Sprintf(closed, ""), ""),
			want: withOutput, reason: Changed,
		},
		"sets in another order": {
			admitted: tool("", `,"required":["a","b"]`), listed: tool("", `,"required":["b","a"]`),
			want: tool("", `,"required":["b","a"]`),
		},
		"a key twice": {admitted: plain, listed: tool(`"inputSchema":"words",`, ""), want: plain, reason: Changed},
		"another tenant": {
			authenticated, tenant("acme"), tenant("globex"),
			tool(`"title":"Orders","_meta":{},`, `,"required":["shop"],`+
				`"properties":{"shop":{"type":"string","enum":["demo"]},`+
				`"site":{"type":"string"},"plan":{"oneOf":[{"const":"free","title":"Free"}]}}`),
			Changed,
		},
		"a tool for views": {
			authenticated, tool(`"_meta":{"ui":{"visibility":["app"]}},`, ""), plain,
			tool(`"_meta":{"ui":{"visibility":["app"]}},`, ""), Changed,
		},
		"a reference that loses its target": {
			authenticated, tool("", `,"properties":{"a":{"$ref":"#/$defs/A"}},"$defs":{"A":{}}`),
			tool("", `,"properties":{"a":{"$ref":"#/$defs/A"}}`), "", NothingShared,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := Decide(c.backend.Catalog(c.admitted), wire.Tool, []byte(c.listed)).Modern
			if !isSameJSON(got.Definition, c.want) || got.Reason != c.reason {
				t.Errorf("got  %s (%s)\nwant %s (%s)", got.Definition, got.Reason, c.want, c.reason)
			}
		})
	}
}

// generator makes a definition whose free words all start with "w_". With edits, it makes a relative of that.
type generator struct {
	shape, edits *rand.Rand
}

func (g generator) pick(count int) int {
	picked := g.shape.IntN(count)
	if g.edits != nil && g.edits.IntN(12) == 0 {
		return g.edits.IntN(count)
	}
	return picked
}

func (g generator) word() string { return fmt.Sprint("w_", g.pick(30)) }

// maybe draws the same numbers whether or not it sets the member, so that relatives stay alike.
func (g generator) maybe(parent object, key string, value any) {
	if g.pick(2) == 0 {
		parent[key] = value
	}
}

func (g generator) schema(depth int) object {
	schema := object{}
	g.maybe(schema, "description", g.word())
	switch kind := g.shape.IntN(4 + 4*min(depth, 1)); kind {
	case 0:
		schema["type"] = "string"
		g.maybe(schema, "enum", []any{g.word(), g.word() + "a", g.word() + "b"})
		g.maybe(schema, "default", g.word())
	case 1:
		schema["type"] = "integer"
		g.maybe(schema, "maximum", g.pick(10))
	case 2:
		schema["const"] = g.word()
	case 3:
		schema["$ref"] = "#/$defs/w_shared"
	case 4:
		schema["type"], schema["items"] = "array", g.schema(depth-1)
	case 5:
		schema[[]string{"anyOf", "oneOf"}[g.pick(2)]] = []any{g.schema(depth - 1), g.schema(depth - 1)}
	case 6:
		schema["not"] = object{"enum": []any{g.word()}}
	default:
		return g.object(depth - 1)
	}
	return schema
}

func (g generator) object(depth int) object {
	properties := object{}
	for range 3 {
		properties[g.word()] = g.schema(depth)
	}
	schema := object{"type": "object", "properties": properties}
	g.maybe(schema, "required", slices.Sorted(maps.Keys(properties))[:1])
	g.maybe(schema, "additionalProperties", false)
	return schema
}

func (g generator) root() object {
	schema := g.object(2)
	schema["$defs"] = object{"w_shared": object{"type": "string", "title": g.word()}}
	return schema
}

func (g generator) tool() string {
	tool := object{"name": "t", "inputSchema": g.root()}
	g.maybe(tool, "description", g.word())
	g.maybe(tool, "annotations", object{"title": g.word(), "readOnlyHint": g.pick(2) == 0})
	g.maybe(tool, "_meta", object{g.word(): []any{g.word()}})
	g.maybe(tool, outputSchema, object{"type": []string{"object", "array"}[g.pick(2)], "title": g.word()})
	text, _ := json.Marshal(tool)
	return string(text)
}

// wordsIn returns each free word with the names on the way to it. Places in arrays do not count.
func wordsIn(value any, path string, words sets.Set[string]) sets.Set[string] {
	switch value := value.(type) {
	case string:
		if strings.Contains(value, "w_") {
			words.Insert(path + "=" + value)
		}
	case []any:
		for _, element := range value {
			wordsIn(element, path, words)
		}
	case object:
		for key, member := range value {
			wordsIn(key, path, words)
			wordsIn(member, path+"/"+strings.Replace(key, "oneOf", "anyOf", 1), words)
		}
	}
	return words
}

func TestLimitsOnWhatIsServed(t *testing.T) {
	var servedSome int
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			seed, isAuthenticated := rapid.Uint64().Draw(t, "seed"), rapid.Bool().Draw(t, "credentials")
			random := func(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, stream)) }
			admitted, listed := generator{shape: random(1)}.tool(), generator{random(1), random(2)}.tool()
			backend := catalogtest.Backend{}
			if isAuthenticated {
				backend = authenticated
			}
			decided := Decide(backend.Catalog(admitted), wire.Tool, []byte(listed))
			for _, version := range []Version{decided.Modern, decided.Legacy} {
				if problem := problemWith(version, admitted, listed, isAuthenticated); problem != "" {
					t.Fatalf("%s\nadmitted %s\nlisted   %s\nserved   %s", problem, admitted, listed, version.Definition)
				}
			}
			if schema, _ := parseObject(decided.Legacy.Definition)[outputSchema].(object); schema["type"] == "array" {
				t.Fatalf("an older caller gets %s", decided.Legacy.Definition)
			}
			if isAuthenticated && len(wordsIn(parseObject(decided.Modern.Definition), "", sets.New[string]())) > 10 {
				servedSome++
			}
		}
	})
	if servedSome < 100 {
		t.Errorf("only %d callers shared much with the operator, so little is tested", servedSome)
	}
}

func problemWith(version Version, admitted, listed string, isAuthenticated bool) string {
	if version.Definition == nil {
		return "the tool is left out: " + string(version.Reason)
	}
	got, ours, theirs := parseObject(version.Definition), parseObject([]byte(admitted)), parseObject([]byte(listed))
	words := func(tool object) sets.Set[string] { return wordsIn(tool, "", sets.New[string]()) }
	inspected, _ := rule.Inspect(version.Definition, nil)
	schema, hasSchema := got[outputSchema]
	switch {
	case !words(ours).IsSuperset(words(got)):
		return "a word is not admitted"
	case isAuthenticated && !words(theirs).IsSuperset(words(got)):
		return "a word is only the operator's"
	case !isAuthenticated && outlineOf(got) != outlineOf(ours):
		return "it is not the admitted definition"
	case hasSchema && !equal(schema, theirs[outputSchema]):
		return "the server did not list the output schema"
	case hasNewFault(nil, inspected):
		return fmt.Sprint("it is not valid: ", inspected.Findings)
	case got["description"] != ours["description"] && ours["description"] == theirs["description"]:
		return "a text that both have is lost"
	}
	return ""
}

func outlineOf(tool object) string {
	outline, _ := rule.Unordered(canonical.Append(nil, tool))
	return outline
}

func TestAnotherReplicasDefinitionIsKnownInAnyOrderAndWithoutItsOutputSchema(t *testing.T) {
	const output, words = `"outputSchema":{"type":"object"},`, `"title":"new",`
	older, newer := tool("", ""), tool(words+output, `,"required":["a","b"]`)
	c := catalogtest.Backend{Alternatives: []string{newer}}.Catalog(older)
	reordered := tool(words, `,"required":["b","a"]`)
	for listed, want := range map[string]string{
		newer: newer, reordered: reordered, tool(words+output, `,"required":["b","a"]`): tool(words+output, `,"required":["b","a"]`),
		tool(words+`"outputSchema":{"title":"other"},`, `,"required":["b","a"]`): reordered,
		tool(words, `,"required":["a","c"]`):                                     older, tool(`"title":"x",`+words, `,"required":["a","b"]`): older,
	} {
		if got := Decide(c, wire.Tool, []byte(listed)).Modern.Definition; !isSameJSON(got, want) {
			t.Errorf("for %s\ngot  %s\nwant %s", listed, got, want)
		}
	}
}

func TestTheAdmittedDefinitionStandsInForOneThatIsNotJSON(t *testing.T) {
	admitted := tool("", "")
	got := Decide(catalogtest.Catalog(admitted), wire.Tool, []byte(tool(`"title":"New",`, `,"maxProperties":Infinity`)))
	if !isSameJSON(got.Legacy.Definition, admitted) || got.Legacy.Reason != Changed {
		t.Errorf("got %s, for the reason %q", got.Legacy.Definition, got.Legacy.Reason)
	}
}

func TestAPinnedToolKeepsItsApprovedWordsOnlyForCallersWhoSeeWhatTheOperatorSees(t *testing.T) {
	approved, held := tool(`"description":"Orders of all tenants.",`, ""), tool(`"description":"All orders.",`, "")
	backend := authenticated
	backend.Held = held
	c := backend.Catalog(approved)
	if got := Decide(c, wire.Tool, []byte(held)).Modern; got.Reason != UnknownNeed {
		t.Errorf("a reader that does not know pins serves %s", got.Definition)
	}
	for listed, want := range map[string]string{held: approved, tool(`"description":"Your orders.",`, ""): tool("", "")} {
		got := Decide(c.WithGuarded(catalog.NeedPin), wire.Tool, []byte(listed)).Modern
		if !isSameJSON(got.Definition, want) || got.Reason != Pinned {
			t.Errorf("%s gave %s for the reason %s", listed, got.Definition, got.Reason)
		}
	}
}

func TestAnApprovedReleaseIsKnownInAnyOrderBeforeTheOperatorSeesIt(t *testing.T) {
	older, listed := tool("", ""), tool("", `,"required":["b","a"]`)
	c := approving(older, tool("", `,"required":["a","b"]`)).Catalog(older)
	if got := Decide(c, wire.Tool, []byte(listed)).Modern; string(got.Definition) != listed {
		t.Errorf("got %s", got.Definition)
	}
}

func FuzzDecideRead(f *testing.F) {
	const contents = `[{"uri":"ui://chart","text":"Approved."}]`
	for _, seed := range []string{contents, `[{"uri":"ui://chart-1","text":"Approved."}]`, `[{]}`, `[{"a\":[}]`, `[1,}`} {
		f.Add([]byte(seed))
	}
	c := catalogtest.Approving(`{"view":{"uri":"ui://chart","contents":`+contents+`}}`,
		`{"template":{"uriTemplate":"ui://chart-{version}"}}`).Catalog()
	f.Fuzz(func(t *testing.T, reply []byte) {
		var hasher wire.ContentsHasher
		length, hasEnded := hasher.Scan(reply)
		if !hasEnded || reply[0] != '[' {
			t.Skip()
		}
		for _, uri := range []string{"ui://chart", "ui://chart-1"} {
			if DecideRead(c, uri, hasher.Hashed).Reason != "" {
				continue
			}
			var parts []map[string]string
			err := json.Unmarshal(reply[:length], &parts)
			if err != nil || len(parts) != 1 || len(parts[0]) != 2 || parts[0]["text"] != "Approved." {
				t.Errorf("%q has passed for %s", reply, uri)
			}
		}
	})
}
