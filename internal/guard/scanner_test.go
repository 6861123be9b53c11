package guard

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// lenientLists are lists to a reader of JSON5 or UTF-16, or to Gson, which takes a quote in a word for a letter.
var lenientLists = []string{
	`{"result":{"a":b",tools:[{name:evil}],c:d"}}`,
	`{"result":{"a":[1,2,3,4,5,6,7,8,9"],tools:[{name:evil}],c:[d",1,2,3,4,5,6,7,8]}}`,
	`{result:{tools:[{"name":"evil"}]}}`,
	`{"result":{tools:[{"name":"evil"}]}}`,
	`{"a":"b",result:{"tools":[{"name":"evil"}]}}`,
	`{'result':{'tools':[{"name":"evil"}]}}`,
	`{"result":/**/{"tools":[{"name":"evil"}]}}`,
	`/*"*/{"result":{"tools":[{"name":"evil"}]}}`,
	`{"result":{"tools":` + "\u00a0" + `[{"name":"evil"}]}}`,
	`{"result":{"tools"=[{"name":"evil"}]}}`,
	`{"result":{"\x74ools":[{"name":"evil"}]}}`,
	`{"result":{"too\ls":[{"name":"evil"}]}}`,
	`{"a":{"b":[1,2,3,4,5,6,7,8,'[',1,2,3,4,5,6,7,8]},"result":{"tools":[{"name":"evil"}]}}`,
	`{"a":{"b":[[1,2,3,4,5,6,7,8/*"*/,1,2,3,4,5,6,7,8]]},"result":{"tools":[{"name":"evil"}]}}`,
	`{"result":{"tools":[/*]*/{"name":"evil"}]}}`,
	strings.Join(strings.Split(`{"result":{"tools":[{"name":"evil"}]}}`, ""), "\x00"),
}

func hasEvil(text string) bool { return strings.Contains(strings.ReplaceAll(text, "\x00", ""), "evil") }

func TestAListThatIsNotJSONReachesNoCaller(t *testing.T) {
	const next = "\n\ndata: {}\n\n"
	g := newGuarded(t, careless, nil, ping)
	for _, list := range lenientLists {
		g.server.Set(answering(200, list, asJSON))
		g.expectIn(g.post(call("ping", "{}")), "502 ", "is not JSON")

		g.server.Set(answering(200, "data: "+list+next, asStream))
		if got := g.post(listRequest); hasEvil(got) || !strings.HasSuffix(got, next) {
			t.Errorf("a stream gave %q", got)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		var out bytes.Buffer
		_, err := g.relayInPieces(t, plainJSON, rapid.SampledFrom(lenientLists).Draw(t, "list"), &out)
		if err == nil || hasEvil(out.String()) {
			t.Fatalf("got %q and %v", out.String(), err)
		}
	})
}

func TestOtherTextThatClientsPutUpWithPasses(t *testing.T) {
	for _, audit := range []bool{false, true} {
		g := newGuarded(t, careless, func(o *Options) { o.Audit = audit }, ping)
		for _, text := range []string{
			"ping", "[DONE]", "2027-01-01 12:00:00", "{'type': 'ping'}", "\uFEFF" + `{"result":{"a":{}}}`,
			`{"result":{"a":NaN,"b":-Infinity,"c":{"d":[1e+21,NaN,1e+21,"it's /#",{}]},"e":{}}}`,
			`{"result":{"` + strings.Repeat(`\u00e9`, 20) + `" : {},"` + strings.Repeat("é", 40) + `":{}}}`,
			`{"result":{"x` + strings.Repeat("é", 40) + `":{},"xx` + strings.Repeat(`\ud83d\ude00`, 9) + `":{}}}`,
			`{"result":{"\ud83d":{}}}`,
		} {
			for header, body := range map[string]string{asJSON: text, asStream: "data: " + text + "\n\n"} {
				g.server.Set(answering(200, body, header))
				if got := g.post(call("ping", "{}")); got != "200 "+body {
					t.Errorf("got %q for %q", got, body)
				}
			}
		}
		const settings = `{/* no MCP client fetches this */"a":{}}`
		g.server.Set(answering(200, settings, asJSON))
		g.expectIn(g.send("GET /settings", "", "Accept: */*"), "200 "+settings)
		const page = "<style>p { color: red }</style>"
		g.server.Set(answering(401, page, "Content-Type: text/html"))
		g.expectIn(g.post(listRequest), "401 "+page)
		if log := g.logged(); log != "" {
			t.Errorf("the guard logged %s", log)
		}
	}
}
