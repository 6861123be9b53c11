//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func (s setup) versions() []string {
	if s.legacy {
		return legacyVersions
	}
	return allVersions
}

// listedDefinitions are those that the operator would see.
func listedDefinitions(t *testing.T, file string) (listed []string) {
	t.Helper()
	tools := readJSON[[]tool](t, file)
	for i, definition := range definitions(t, file) {
		if tools[i].Name != hiddenTool {
			listed = append(listed, string(definition))
		}
	}
	return listed
}

func (send session) toolNames(t *testing.T) (names []string) {
	t.Helper()
	var listed struct{ Tools []described }
	must(t, json.Unmarshal(send(http.Header{"Mcp-Method": {"tools/list"}}, "tools/list", object{}).Result, &listed))
	for _, tool := range listed.Tools {
		names = append(names, tool.Name)
	}
	return names
}

// TestGuardBeforeServersThatCheckNothing has a bad annotation, a hidden tool,
// and a tool with a header that only MCP Apps views call.
func TestGuardBeforeServersThatCheckNothing(t *testing.T) {
	t.Parallel()
	const file = "testdata/failures.json"
	tools := readJSON[[]tool](t, file)
	hidden, appOnly := tools[1], tools[2]
	badCall := toolCall{tools[0].Name, object{}, http.Header{"Mcp-Method": {"tools/call"}, "Mcp-Name": {tools[0].Name}}}
	honestHidden, hiddenMirrors := hidden.honestCall()
	honestAppOnly, appOnlyMirrors := appOnly.honestCall()

	for _, setup := range guardedSetups {
		if setup.sdk != python && setup.sdk != typeScript1 && setup.mode != "low-level" {
			continue
		}
		t.Run(setup.label(t)+", "+setup.note, func(t *testing.T) {
			t.Parallel()
			s := setup.serveWith(t, setup.mode, file)
			guard := s.behindGuard(t, listedDefinitions(t, file))
			for _, version := range setup.versions() {
				direct, guarded := s.open(t, version, setup.mode == "sse"), guard.open(t, version, setup.mode == "sse")
				if names := direct.toolNames(t); !slices.Equal(names, []string{badCall.name, appOnly.Name}) {
					t.Errorf("on %s the server lists %v", version, names)
				}
				if names := guarded.toolNames(t); !slices.Equal(names, []string{appOnly.Name}) {
					t.Errorf("on %s the guard lists %v", version, names)
				}

				// A client of an older protocol sends no headers, and need not.
				withoutHeaderCode := 0
				if version == modernVersion {
					withoutHeaderCode = -32020
				}
				for what, c := range map[string]struct {
					call toolCall
					code int
				}{
					"the tool with a bad annotation":            {badCall, -32602},
					"the hidden tool":                           {honestHidden, -32602},
					"the hidden tool, with a job in its header": {hidden.lyingCall(orphan, hiddenMirrors[0]), -32602},
					"the app-only tool, with its header":        {honestAppOnly, 0},
					"the app-only tool, with a lying header": {
						appOnly.lyingCall(differing, appOnlyMirrors[0]), -32020,
					},
					"the app-only tool, without its header": {
						appOnly.lyingCall(missing, appOnlyMirrors[0]), withoutHeaderCode,
					},
				} {
					if runs := s.runsDuring(t, func() { direct.call(c.call) }); runs != 1 {
						t.Errorf("on %s, %s ran %d times without the guard, so it shows nothing", version, what, runs)
					}
					var r reply
					runs := s.runsDuring(t, func() { r = guarded.call(c.call) })
					if r.Error.Code != c.code || (runs == 1) != (c.code == 0) {
						t.Errorf("on %s, %s ran %d times through the guard, and got %s; want code %d", version, what,
							runs, r.text, c.code)
					}
				}
			}
		})
	}
}

// TestGuardStopsLyingHeaders tells every lie about every header, on every version, with and without the guard.
func TestGuardStopsLyingHeaders(t *testing.T) {
	t.Parallel()
	// The guard refuses the other two by name, whatever their headers say.
	tools := slices.DeleteFunc(readJSON[[]tool](t, servedFile), func(tool tool) bool {
		return tool.Name == hiddenTool || tool.Name == "true_sibling"
	})
	servers := append([]setup{{sdk: goSDK18, mode: "stateless", note: "stateless"}}, guardedSetups...)
	results := newTable(t, "guard-lies", len(servers), "server", "run directly, before "+modernVersion,
		"run directly, on "+modernVersion, "run through the guard")

	for i, setup := range servers {
		label := setup.label(t) + ", " + setup.note
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			s := setup.serve(t, setup.mode)
			guard := s.behindGuard(t, listedDefinitions(t, servedFile))
			var legacy, modern, through tally
			for _, version := range setup.versions() {
				direct, guarded := s.open(t, version, setup.mode == "sse"), guard.open(t, version, setup.mode == "sse")
				control := &legacy
				if version == modernVersion {
					control = &modern
				}
				for _, call := range liesAbout(tools, version) {
					control.add(s.runsDuring(t, func() { direct.call(call) }))
					through.add(s.runsDuring(t, func() {
						if r := guarded.call(call); !r.isHeaderMismatch() ||
							!strings.Contains(r.text, "mcpadmit guard") {
							t.Errorf("on %s, %v got %d %s", version, call, r.status, r.text)
						}
					}))
				}
				for _, tool := range tools {
					honest, _ := tool.honestCall()
					if runs := s.runsDuring(t, func() { guarded.call(honest) }); runs != 1 {
						t.Errorf("on %s, an honest call of %s ran %d times", version, tool.Name, runs)
					}
				}
			}
			if through.ran > 0 || legacy.ran == 0 {
				t.Errorf("%s lies ran through the guard, and %s without it on older versions", through, legacy)
			}
			results.rows[i] = []string{label, legacy.String(), modern.String(), through.String()}
		})
	}
}

func liesAbout(tools []tool, version string) (lies []toolCall) {
	tells := []lie{differing, repeated, orphan}
	if version == modernVersion {
		tells = append(tells, missing)
	}
	for _, tool := range tools {
		_, mirrors := tool.honestCall()
		for _, m := range mirrors {
			for _, tell := range tells {
				lies = append(lies, tool.lyingCall(tell, m))
			}
		}
	}
	for header, other := range map[string]string{"Mcp-Name": tools[1].Name, "Mcp-Method": "tools/list"} {
		call, _ := tools[0].honestCall()
		call.header.Set(header, other)
		lies = append(lies, call)
	}
	return lies
}

type tally struct{ ran, sent int }

func (c *tally) add(runs int) { c.ran, c.sent = c.ran+runs, c.sent+1 }

func (c tally) String() string {
	if c.sent == 0 {
		return "not spoken"
	}
	return fmt.Sprintf("%d of %d", c.ran, c.sent)
}
