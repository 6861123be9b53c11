package guard

import (
	"net/http"
	"strings"
	"testing"
)

func TestAnEmptyPostGetsTheServersChallenge(t *testing.T) {
	g := newGuarded(t, answering(http.StatusUnauthorized, "log in"), nil)
	for _, c := range []struct{ line, body, header string }{
		{"POST /mcp", "{}", "A: b"}, {"POST /sse", " { }\n", "Content-Type: " + formType},
		{"POST /mcp/", "", "Content-Type: "}, {"POST /token?code=1", "", "A: b"},
	} {
		g.expectIn(g.send(c.line, c.body, c.header), "401 log in")
	}
	g.expectIn(g.post("{}", modern("hidden")...), "400 ", "the headers name a call")
}

func TestASCIIPassesInCharsetsThatAgreeOnIt(t *testing.T) {
	g := newGuarded(t, careless, nil, ping)
	const latin1 = "; charset=ISO-8859-1"
	g.expectIn(g.send("POST /token", "code=%E9", "Content-Type: "+formType+latin1), "200 ")
	g.expectIn(g.post(call("ping", `{"x":"\u00e9"}`), asJSON+latin1), "200 ")
	g.expectIn(g.post(call("ping", `{"x":"é"}`), asJSON+latin1), "415 ")
}

func TestOAuthURLsThatLeadAroundTheGuardAreLoggedOnce(t *testing.T) {
	const metadataPath = "/.well-known/oauth-protected-resource"
	for name, c := range map[string]struct {
		path, header, body string
		lines              int
	}{
		"a challenge":      {"/mcp", `WWW-Authenticate: Bearer resource_metadata="http://HOST/x?key=s3cret"`, "", 1},
		"its metadata":     {metadataPath + "/mcp", asJSON, `{"resource":"http://localhost:PORT/mcp"}`, 1},
		"its issuer":       {metadataPath, asJSON, `{"authorization_servers":["https://idp.example","http://HOST"]}`, 1},
		"the issuer's own": {"/.well-known/oauth-authorization-server", asJSON, `{"issuer":"http://HOST"}`, 1},
		"a public URL":     {metadataPath, asJSON, `{"resource":"https://mcp.example/mcp"}`, 0},
		"another port":     {"/mcp", `WWW-Authenticate: Bearer resource_metadata="http://127.0.0.1:1/x"`, "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuarded(t, careless, nil)
			fill := strings.NewReplacer("HOST", g.Upstream.Host, "PORT", g.Upstream.Port()).Replace
			g.server.Set(answering(http.StatusOK, fill(c.body), fill(c.header)))
			for range 2 {
				g.expectIn(g.send("GET "+c.path, "", "Accept: */*"), "200 "+fill(c.body))
			}
			if log := g.logged(); strings.Count(log, "--preserve-host") != c.lines || strings.Contains(log, "s3cret") {
				t.Errorf("want %d lines with the fix, got %s", c.lines, log)
			}
		})
	}
}

func TestAClientCanUpdateItsRegistration(t *testing.T) {
	g := newGuarded(t, careless, nil)
	const registration = `{"client_id":"c1"}`
	g.expectIn(g.send("PUT /register/c1", registration), "200 ")
	g.expectIn(g.send("PUT /register/c1", call("hidden", "{}")), "not admitted")
	for _, line := range []string{
		"PUT /api/..%2Fregister%2Fc1", "POST /register/c1", "PUT /register/..", "PUT /register/c1/more", "PUT /api/c1",
	} {
		g.expectIn(g.send(line, registration), "400 ")
	}
	g.expectRequests(1)
}
