package envtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// The commits whose stored formats every later one must open.
const firstRelease, releaseWithPolicies = "a7b50de", "de67ddd"

var buildingRelease sync.Mutex

// buildRelease returns a commit's chart, and one of its programs. They stay under bin/, since a commit never changes.
func (w *world) buildRelease(commit, name string) (chart, program string) {
	if _, err := w.cluster.Run("", "git", "cat-file", "-e", commit); err != nil {
		w.Skipf("this checkout lacks the history up to %s", commit)
	}
	buildingRelease.Lock()
	defer buildingRelease.Unlock()
	source := filepath.Join(w.cluster.Root, "bin", "releases", commit)
	chart, program = filepath.Join(source, cluster.Chart), filepath.Join(source, name)
	if _, err := os.Stat(program); err == nil {
		return chart, program
	}
	w.must(os.MkdirAll(source, 0o755))
	archive := filepath.Join(w.TempDir(), "source.tar")
	for _, command := range [][]string{
		{"git", "archive", "-o", archive, commit},
		{"tar", "-xf", archive, "-C", source},
		{"go", "build", "-C", source, "-o", program, "./cmd/" + name},
	} {
		_, err := w.cluster.Run("", command[0], command[1:]...)
		w.must(err)
	}
	return chart, program
}

func TestUpgradeDuringAnOutage(t *testing.T) {
	t.Parallel()
	for _, commit := range []string{firstRelease, releaseWithPolicies} {
		t.Run(commit, func(t *testing.T) { upgradeDuringAnOutage(t, commit) })
	}
}

func upgradeDuringAnOutage(t *testing.T, commit string) {
	w := ownCluster(t)
	w.kubectl("apply", "-f", "test/envtest/testdata/stand-in-crds.yaml")
	w.args = []string{"--leader-elect=false"}
	install := func(chart string) {
		var err error
		w.release, err = w.cluster.Install(chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback,
			"--set=gateways.toolhive.enabled=true,gateways.agentgateway.enabled=true")
		w.must(err)
	}
	chart, program := w.buildRelease(commit, "manager")
	install(chart)
	old, err := w.release.StartManager(program, w.args...)
	w.must(err)
	t.Cleanup(old.Crash)

	hasPolicies := commit != firstRelease
	if hasPolicies {
		w.apply(`{apiVersion: mcpadmit.dev/v1alpha1, kind: MCPPolicy, metadata: {name: p}, spec: {namespaceSelector: {},
			validations: [{name: v, expression: "tool.name != 'banned'"}]}}`)
	}
	// The old manager stops in the middle of this backend's first round of probes.
	probed := listing(mcptest.ReadOnly(mcptest.Annotated("a")), mcptest.Annotated("b"), mcptest.Plain("banned", ""))
	reachesB := func(r mcptest.Request) bool { return r.Header.Get("Mcp-Name") == "b" }
	open := w.backend("open", mcptest.Divert(reachesB, mcptest.Limited(300), probed), "")
	before, after := "a banned", "a b banned"
	if hasPolicies {
		before, after = "a", "a b"
	}
	open.expectAdmitted(before)

	get, _ := catalog.Digest([]byte(mcptest.Annotated("get")))
	edits, _ := catalog.Digest([]byte(mcptest.Plain("edits", "approved")))
	orders := w.backend("orders", listing(mcptest.Annotated("get"), mcptest.Plain("edits", "approved")),
		fmt.Sprintf("approval: {required: true, digests: {get: [%q], edits: [%q]}}, %s", get, edits, bothGateways))
	orders.expect("Admitted 2", "Exported=True")
	changed := listing(mcptest.Annotated("get"), mcptest.Plain("edits", "changed"))
	orders.change(changed)
	orders.expect("Admitted 1 of 2")
	tools := []string{mcptest.Annotated("runs"), mcptest.Plain("ping", "")}
	lenient := &mcptest.Mock{Tools: tools, Lenient: true}
	running := mcptest.Divert(mcptest.CallsTo("runs"), lenient, listing(tools...))
	halted := w.backend("halted", running, "")
	halted.expect("Ready=True", "ProbeMayHaveRun")

	for _, b := range []*backend{orders, halted, open} {
		b.server.Set(down)
	}
	orders.edit("timeout: 20s")
	orders.expect("Ready=False/ServerError")
	w.must(old.Stop())
	stored := func() string {
		return fmt.Sprintln(orders.exportVersions(), orders.reviewMap().ResourceVersion, orders.read().Spec.Approval,
			orders.server.CallsTo("get"), lenient.Runs.Load())
	}
	storedBefore, catalogBefore := stored(), orders.configMap().Data

	install(cluster.Chart)
	w.start()
	halted.expect("Ready=False/ServerError The last catalog stays")
	orders.awaitListings(2)
	orders.expect("Ready=False/ServerError The last catalog stays", "Exported=True")
	w.must(errors.Join(
		equal("what is stored", stored(), storedBefore),
		orders.admits("get")(),
		halted.admits("ping")(),
		equal(
			"the definitions",
			orders.configMap().Data[catalog.DefinitionsKey],
			catalogBefore[catalog.DefinitionsKey],
		),
	))
	diff, err := w.cluster.Run("", filepath.Join(shared.Dir, "kubectl-mcpadmit"), "diff", "orders")
	w.must(err)
	w.expectIn(diff, "/description: [-approved-]{+changed+}")

	open.expect("Reachable=False")
	w.must(open.admits(before)())
	history, err := w.cluster.Run("", filepath.Join(shared.Dir, "kubectl-mcpadmit"), "history", "orders", "edits")
	w.must(err)
	w.expectIn(history, "edits was held for approval")

	open.server.Set(probed)
	open.edit("interval: 5s")
	open.expectAdmitted(after)
	orders.server.Set(changed)
	halted.server.Set(running)
	halted.edit("interval: 5s")
	orders.expect("Ready=True/CatalogPublished Admitted 1 of 2", "HeadersEnforced=True", "Exported=True")
	halted.expect("Ready=True", "HeadersEnforced=Unknown/ProbeMayHaveRun")
	w.must(errors.Join(equal("what is stored", stored(), storedBefore), orders.exports("get")()))
}
