//go:build interop

package interop

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/disguise"
)

// underRule returns a server of the tool of package disguise, and the same behind a guard that has its rule.
func (s setup) underRule(t *testing.T) (direct, guarded server) {
	t.Helper()
	file, folder := filepath.Join(t.TempDir(), "tools.json"), t.TempDir()
	must(t, os.WriteFile(file, []byte("["+disguise.Tool+"]"), 0o600))
	must(t, catalogtest.WithRules(disguise.Rule).Mount(folder, disguise.Tool))
	direct = s.serveWith(t, s.mode, file)
	guard, err := cluster.StartGuard(bin+"guard", nil, direct.url, "--catalog", folder)
	must(t, err)
	t.Cleanup(guard.Crash)
	return direct, server{guard.URL, direct.countersURL}
}

func TestNoDisguiseGetsPastARule(t *testing.T) {
	t.Parallel()
	allowed := disguise.Call(1, disguise.AllowedArguments)
	var bodies []string
	for _, arguments := range disguise.ForbiddenArguments {
		forbidden := disguise.Call(2, arguments)
		bodies = append(bodies, forbidden, "["+allowed+","+forbidden+"]")
	}
	for _, s := range []setup{
		{sdk: goSDK, mode: "stateless"}, {sdk: tsServer2, mode: "high-level"}, {sdk: tsServer2, mode: "low-level"},
		{sdk: python, mode: "stateless"}, {sdk: python, mode: "fastmcp"},
	} {
		t.Run(s.name+" "+s.mode, func(t *testing.T) {
			t.Parallel()
			direct, guarded := s.underRule(t)
			runsOf := func(to server, bodies ...string) int {
				return to.runsDuring(t, func() {
					for _, body := range bodies {
						to.postAsOldCaller(t, body)
					}
				})
			}
			control := runsOf(direct, bodies...)
			t.Logf("Without the guard, %d bodies ran the tool %d times.", len(bodies), control)
			if control < len(disguise.ForbiddenArguments)/2 {
				t.Errorf("only %d disguises work without the guard", control)
			}
			for _, body := range bodies {
				if runsOf(guarded, body) > 0 {
					t.Errorf("the tool ran for %s", body)
				}
			}
			if runsOf(guarded, allowed) != 1 {
				t.Error("an allowed call did not run")
			}
		})
	}
}

// postAsOldCaller speaks 2025-03-26, which has batches.
func (s server) postAsOldCaller(t *testing.T, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url, strings.NewReader(body))
	must(t, err)
	request.Header = http.Header{
		"Content-Type": {"application/json"},
		"Accept":       {"application/json, text/event-stream"},
	}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	must(t, err)
}

func TestRealClientsShowARulesMessageAndGoOn(t *testing.T) {
	t.Parallel()
	calls := []jobCall{{"act", object{"path": "/etc"}}, {"act", object{"path": "/data"}}}
	for _, client := range guardClients {
		t.Run(client.label(t), func(t *testing.T) {
			t.Parallel()
			running := client.startClient(t)
			for _, mode := range []string{"stateless", "stateful", "sse"} {
				_, guarded := setup{sdk: goSDK, mode: mode}.underRule(t)
				for _, version := range client.versions {
					if version == modernVersion && mode != "stateless" {
						continue
					}
					o := running.use(t, guarded, job{Version: version, SSE: mode == "sse", Calls: calls})
					texts := fmt.Sprint(o.Results)
					if o.runs != 1 || !strings.HasSuffix(texts, disguise.Rule.Message+" } {ran }]") {
						t.Errorf("%s on %s: %+v", mode, version, o)
					}
				}
			}
		})
	}
}
