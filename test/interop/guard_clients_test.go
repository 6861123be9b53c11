//go:build interop

package interop

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

const (
	guardedFile = "testdata/guarded.json"
	// The file's six tools make three pages, and the guard removes the whole of the second.
	pageSize, pages = "2", 3

	changedDescription, admittedDescription = "A description that nobody has admitted.", "The admitted description."

	// nginxStreamSettings are on the page. TestGuardWithRealClients fails without proxy_buffering off.
	nginxStreamSettings = "proxy_http_version 1.1; proxy_buffering off; proxy_read_timeout 1h; client_max_body_size 8m;"
)

var (
	legacyVersions = []string{"2024-11-05", "2025-03-26", "2025-06-18", legacyVersion}
	allVersions    = append(slices.Clone(legacyVersions), modernVersion)
)

var guardedSetups = []setup{
	{sdk: goSDK, mode: "stateless", note: "stateless"},
	{sdk: goSDK, mode: "stateful", note: "stateful", legacy: true},
	{sdk: goSDK, mode: "sse", note: "HTTP+SSE", legacy: true},
	{sdk: mcpGo, mode: "default", note: "default"},
	{sdk: mcpGo, mode: "sse", note: "HTTP+SSE", legacy: true},
	{sdk: tsServer2, mode: "high-level", note: "McpServer"},
	{sdk: tsServer2, mode: "low-level", note: "Server"},
	{sdk: typeScript1, mode: "streamable", note: "Streamable HTTP", legacy: true},
	{sdk: typeScript1, mode: "sse", note: "HTTP+SSE", legacy: true},
	{sdk: python, mode: "stateful", note: "stateful", legacy: true},
	{sdk: python, mode: "stateless", note: "stateless", legacy: true},
	{sdk: python, mode: "sse", note: "HTTP+SSE", legacy: true},
}

// guardClients have the versions that they ask for. A server that lacks one makes them fall back.
var guardClients = []struct {
	sdk
	versions []string
}{
	{goSDK, allVersions}, {mcpGo, allVersions}, {tsClient2, allVersions}, {typeScript1, legacyVersions},
	{python, legacyVersions},
}

// The refusal comes first, so that the other calls show that the session goes on.
// The region needs Base64 in its header.
var calls = []jobCall{
	{"excluded", object{}}, {"mirrored", object{"region": "Zürich"}}, {"progress", object{}}, {"ask", object{}},
}

// Indexes of calls.
const excludedCall, mirroredCall, progressCall, askCall = 0, 1, 2, 3

// features are what a session did, by the names that the page uses.
func (o outcome) features() map[string]bool {
	return map[string]bool{
		"sessions":    o.HasSession,
		"paging":      o.lists >= pages,
		"progress":    o.Results[progressCall].Text == "released",
		"elicitation": o.Results[askCall].Text == "teal",
	}
}

type route struct {
	name    string
	servers []server
}

// TestGuardWithRealClients does each session directly, as the control, and then on each route through the guard.
func TestGuardWithRealClients(t *testing.T) {
	t.Parallel()
	var admitted []string
	for _, definition := range definitions(t, guardedFile) {
		if !strings.Contains(string(definition), `"excluded`) {
			admitted = append(admitted, strings.Replace(string(definition), changedDescription, admittedDescription, 1))
		}
	}
	columns := []string{"server"}
	var running []*runningClient
	for _, client := range guardClients {
		columns, running = append(columns, client.label(t)), append(running, client.startClient(t))
	}
	var direct, guards []server
	for _, setup := range guardedSetups {
		s := setup.serveWith(t, setup.mode, guardedFile, pageSize)
		direct, guards = append(direct, s), append(guards, s.behindGuard(t, admitted))
	}
	routes := []route{
		{"the guard", guards},
		{"nginx and the guard", behindNginx(t, nginxStreamSettings, guards...)},
		{"Traefik and the guard", behindTraefik(t, guards...)},
	}

	results := newTable(t, "guard", len(guardedSetups), columns...)
	controls := make([][]outcome, len(guardedSetups))
	t.Cleanup(func() { wantEveryFeatureExercised(t, controls) })
	for i, setup := range guardedSetups {
		label := setup.label(t) + ", " + setup.note
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			row := []string{label}
			for k, client := range guardClients {
				var seen []outcome
				var cannotFallBack bool
				for _, version := range client.versions {
					j := job{Version: version, SSE: setup.mode == "sse", Calls: calls}
					control := running[k].use(t, direct[i], j)
					who := fmt.Sprintf("%s on %s", columns[k+1], version)
					t.Logf("%s, directly: %+v", who, control)
					if control.Error != "" && version == modernVersion && setup.legacy {
						cannotFallBack = true
						continue
					}
					if problem := control.problemAsControl(version, setup); problem != "" {
						t.Fatalf("%s, directly: %s", who, problem)
					}
					seen = append(seen, control)
					for _, route := range routes {
						guarded := running[k].use(t, route.servers[i], j)
						if problem := guarded.problemThroughGuard(control); problem != "" {
							t.Fatalf("%s, through %s: %s: %+v", who, route.name, problem, guarded)
						}
					}
				}
				cell := featuresCell(seen)
				if cannotFallBack {
					cell += ", no fallback from " + modernVersion
				}
				row = append(row, cell)
				controls[i] = append(controls[i], seen...)
			}
			results.rows[i] = row
		})
	}
}

// problemAsControl requires that, without the guard, all that it must prevent does happen.
func (o outcome) problemAsControl(version string, of setup) string {
	switch {
	case o.Error != "":
		return "the session failed"
	case o.Version != version && (version != modernVersion || !of.legacy):
		return "the session was on another version"
	case len(o.Tools) != 6 || o.Tools[1] != described{"changed", changedDescription}:
		return "the list is not the server's"
	case o.runs != 2 || o.Results[excludedCall].Text != "ran" || o.Results[mirroredCall].Text != "ran":
		return "the ordinary tools did not run"
	}
	return ""
}

func (o outcome) problemThroughGuard(control outcome) string {
	want := []described{control.Tools[0], {"changed", admittedDescription}, control.Tools[4], control.Tools[5]}
	switch {
	case o.Error != "":
		return "the session failed"
	case o.Version != control.Version:
		return "the version is not " + control.Version
	case !slices.Equal(o.Tools, want):
		return "the list is not the admitted one"
	case !strings.Contains(o.Results[excludedCall].Error, "mcpadmit guard: the tool is not admitted"):
		return "the refusal did not reach the client as an error"
	case o.Results[mirroredCall].Text != "ran":
		return "the call after the refusal failed"
	case o.runs != 1:
		return "the excluded tool ran"
	case !maps.Equal(o.features(), control.features()):
		return fmt.Sprintf("the features are %v, and directly %v", o.features(), control.features())
	}
	return ""
}

// wantEveryFeatureExercised keeps a broken peer from turning the comparison into one of two failures.
func wantEveryFeatureExercised(t *testing.T, controls [][]outcome) {
	if slices.ContainsFunc(controls, func(seen []outcome) bool { return seen == nil }) {
		return // -run chose some servers, or a subtest has failed
	}
	for feature := range controls[0][0].features() {
		for _, version := range allVersions {
			exercised := slices.ContainsFunc(slices.Concat(controls...), func(o outcome) bool {
				return o.Version == version && o.features()[feature]
			})
			if exists := feature != "sessions" || version != modernVersion; exists && !exercised {
				t.Errorf("no pair exercised %s on %s", feature, version)
			}
		}
	}
}

// featuresCell gives the newest version that a pair spoke, and the features that it lacks even without the guard.
func featuresCell(controls []outcome) string {
	var versions, notes []string
	lacking := map[string][]string{}
	for _, control := range controls {
		if slices.Contains(versions, control.Version) {
			continue // the client fell back
		}
		versions = append(versions, control.Version)
		for feature, works := range control.features() {
			if !works && feature != "sessions" {
				lacking[feature] = append(lacking[feature], control.Version)
			}
		}
	}
	if slices.ContainsFunc(controls, func(o outcome) bool { return o.HasSession }) {
		notes = append(notes, "sessions")
	}
	for _, feature := range slices.Sorted(maps.Keys(lacking)) {
		on := lacking[feature]
		switch {
		case slices.Equal(on, versions):
			notes = append(notes, "no "+feature)
		case slices.Equal(on, legacyVersions):
			notes = append(notes, "no "+feature+" before "+modernVersion)
		default:
			notes = append(notes, "no "+feature+" on "+strings.Join(on, " or "))
		}
	}
	return strings.Join(append([]string{"to " + slices.Max(versions)}, notes...), ", ")
}
