//go:build interop

package interop

import (
	"slices"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

func TestGuardBehindAnIngressThatStripsAPrefix(t *testing.T) {
	t.Parallel()
	s := python.serveWith(t, "sse-under-prefix", guardedFile)
	guard := s.behindGuard(t, definitionsNamed(t, "mirrored", "changed"), "--require-headers")
	ingress := behindNginx(t, nginxStreamSettings+" rewrite ^/prefix(/.*)$ $1 break;", guard)[0]
	ingress.url = strings.Replace(ingress.url, "/mcp", "/prefix/mcp", 1)
	if endpoint, _ := ingress.openStream(t); !strings.Contains(endpoint, "/prefix/") {
		t.Fatalf("the server announces %s, so this shows nothing", endpoint)
	}

	got := python.startClient(t).use(t, ingress, job{
		Version: legacyVersions[0], SSE: true,
		Calls: []jobCall{{"excluded", object{}}, {"mirrored", object{"region": "eu"}}, {"changed", object{}}},
	})
	if len(got.Results) != 3 || !strings.Contains(got.Results[0].Error, "not admitted") ||
		!strings.Contains(got.Results[1].Error, "is missing") || got.Results[2].Text != "ran" {
		t.Errorf("got %+v", got)
	}
}

func TestGuardsThatShareASessionOfHTTPSSE(t *testing.T) {
	t.Parallel()
	s := python.serveWith(t, "sse-under-prefix", guardedFile)
	admitted := definitionsNamed(t, "changed")
	forStreams, forPosts := s.behindGuard(t, admitted), s.behindGuard(t, admitted)
	const strip = " rewrite ^/prefix(/.*)$ $1 break;"
	posts := " if ($request_method = POST) {" + strip + " proxy_pass " + strings.TrimSuffix(forPosts.url,
		"/mcp") + "; }"
	ingress := behindNginx(t, nginxStreamSettings+posts+strip, forStreams)[0]
	ingress.url = strings.Replace(ingress.url, "/mcp", "/prefix/mcp", 1)

	got := python.startClient(t).use(t, ingress, job{
		Version: legacyVersions[0], SSE: true, Calls: []jobCall{{"excluded", object{}}, {"changed", object{}}},
	})
	if len(got.Results) != 2 || !strings.Contains(got.Results[0].Error, "not admitted") ||
		got.Results[1].Text != "ran" {
		t.Errorf("got %+v", got)
	}
}

func definitionsNamed(t *testing.T, names ...string) (found []string) {
	for _, definition := range definitions(t, guardedFile) {
		if slices.Contains(names, wire.NameOf(definition)) {
			found = append(found, string(definition))
		}
	}
	return found
}
