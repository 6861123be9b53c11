package envtest

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/admission/change"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const underApprovalAndGuard = "approval: {required: true}, guard: {mode: External}"

// descriptionsFor returns what an agent is told of each tool.
func (w *world) descriptionsFor(agent cluster.Agent) map[string]string {
	w.Helper()
	descriptions := map[string]string{}
	for tool, err := range agent.Tools(w.Context(), nil) {
		w.must(err)
		descriptions[tool.Name] = tool.Description
	}
	return descriptions
}

func (w *world) awaitDescriptions(agent cluster.Agent, want string) {
	w.Helper()
	w.await(func() error { return equal("the guard's list", fmt.Sprint(w.descriptionsFor(agent)), want) })
}

func TestAnUpgradeBehindTheGuard(t *testing.T) {
	w := newWorld(t)
	b := w.backend("b", listing(describedGet("Old."), mcptest.Annotated("put"), mcptest.Plain("gone", "")),
		underApprovalAndGuard)
	b.expect("NoToolsAdmitted")
	w.kubectl("mcpadmit", "approve", "b", "--all")
	agent := w.agentOf(b.guard())
	w.awaitDescriptions(agent, "map[get:Old. gone: put:]")

	b.change(listing(describedGet("New."), strings.ReplaceAll(mcptest.Annotated("put"), `"query"`, `"text"`)))
	w.await(func() error {
		b.recheck() // a loss is believed once it is seen again
		return contains(w.kubectl("mcpadmit", "diff", "b"), "b: 0 added, 1 removed, 2 changed",
			`put: The argument "query" is gone.`, "The guard keeps 1 of 2 changed tools")
	})
	w.awaitDescriptions(agent, "map[get:Old.]")
	b.expectEvents("The classes of its changes are: Breaking, Text")
	w.expectIn(w.kubectl("mcpadmit", "why", "b", "get"), "get is guarded", "Pinned to sha256:", "has changed (Text)")
	w.expectIn(w.kubectl("mcpadmit", "why"), "Pinned tools whose new definitions await approval")

	w.expectIn(w.kubectl("mcpadmit", "approve", "b", "get", "--prune"), "Approved get", "Withdrew get", "Withdrew gone")
	w.awaitDescriptions(agent, "map[get:New.]")
	approved := b.read().Spec.Approval.Digests
	w.must(equal("the approvals", fmt.Sprint(len(approved), len(approved["get"]), len(approved["put"])), "2 1 1"))

	b.change(listing(describedGet("Newer.")))
	w.await(func() error { return equal("pinned tools", b.read().Status.Tools.Pinned, 1) })
	w.expectIn(w.kubectl("mcpadmit", "revoke", "b", "get@"+string(approved["get"][0])), "Withdrew get")
	w.awaitDescriptions(agent, "map[]")
}

// releasesOf returns the definitions of a server's two releases, by name.
func releasesOf(w *world, dir, older, newer string) (releases [2]map[string]string) {
	for i, file := range []string{older, newer} {
		text, err := os.ReadFile(filepath.Join(dir, file+".json"))
		w.must(err)
		saved, err := mcpclient.ReadSaved(bytes.NewReader(text))
		w.must(err)
		releases[i] = map[string]string{}
		for _, tool := range saved.Tools {
			definition, err := canonical.Form(tool)
			w.must(err)
			releases[i][wire.NameOf(tool)] = string(definition)
		}
	}
	return releases
}

// MCPADMIT_REAL_UPGRADES names a folder with snapshots of these npm servers. They are other people's work.
func TestRealUpgrades(t *testing.T) {
	dir := os.Getenv("MCPADMIT_REAL_UPGRADES")
	if dir == "" {
		t.Skip("MCPADMIT_REAL_UPGRADES is not set")
	}
	w, lines, classes := newWorld(t), 0, map[change.Class]int{}
	for _, c := range []struct{ name, older, newer, stopped string }{
		{"everything", "2026.1.14", "2026.8.31", ""}, {"context7", "2.2.2", "4.1.1", ""},
		{"filesystem", "2025.8.21", "2026.8.31", ""},
		{"notion", "1.9.1", "2.5.2", "API-create-a-database API-post-database-query API-update-a-database"},
		{"playwright", "0.0.68", "0.0.88", "browser_click browser_drag browser_evaluate browser_fill_form browser_hover " +
			"browser_install browser_network_requests browser_run_code browser_select_option browser_take_screenshot browser_type"},
	} {
		releases := releasesOf(w, dir, c.name+"-"+c.older, c.name+"-"+c.newer)
		b := w.backend(c.name, listing(slices.Collect(maps.Values(releases[0]))...), underApprovalAndGuard)
		b.expect("NoToolsAdmitted")
		w.kubectl("mcpadmit", "approve", c.name, "--all")
		agent := w.agentOf(b.guard())
		w.await(func() error { return equal("tools", len(w.descriptionsFor(agent)), len(releases[0])) })
		approved := w.descriptionsFor(agent)

		b.change(listing(slices.Collect(maps.Values(releases[1]))...))
		for name := range strings.FieldsSeq(c.stopped) {
			delete(approved, name)
		}
		w.await(func() error {
			b.recheck()
			return equal("tools in service", int(b.read().Status.Tools.InService()), len(approved))
		})
		w.awaitDescriptions(agent, fmt.Sprint(approved))

		review := w.kubectl("mcpadmit", "diff", c.name)
		summary, _, _ := strings.Cut(review, "\n\n")
		w.must(equal("the summary fits a screen", strings.Count(summary, "\n") < 24, true))
		lines += strings.Count(review, "\n")
		for name, definition := range releases[1] {
			for _, word := range regexp.MustCompile(`\\.|[\pL\d]+`).FindAllString(definition, -1) {
				isShown := strings.Contains(releases[0][name], word) || strings.Contains(review, word)
				w.must(equal(name+" shows "+word, isShown, true))
			}
			if releases[0][name] == "" {
				continue
			}
			for _, found := range change.Compare([]byte(releases[0][name]), []byte(definition)) {
				classes[found.Class]++
			}
		}
	}
	t.Logf("The reviews have %d lines. The changes of changed tools are %v.", lines, classes)
	w.must(equal("the reviews are short", lines <= 1200, true))
}
