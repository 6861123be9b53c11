package envtest

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// released is the commit whose stored formats every later one must open.
const released = "a7b50de"

// buildReleased returns that commit's chart and manager.
func (w *world) buildReleased() (chart, manager string) {
	if _, err := w.cluster.Run("", "git", "cat-file", "-e", released); err != nil {
		w.Skipf("this checkout lacks the history up to %s", released)
	}
	source, archive := w.TempDir(), filepath.Join(w.TempDir(), "source.tar")
	manager = filepath.Join(source, "manager")
	for _, command := range [][]string{
		{"git", "archive", "-o", archive, released}, {"tar", "-xf", archive, "-C", source}, {"go", "build", "-C", source, "-o", manager, "./cmd/manager"},
	} {
		_, err := w.cluster.Run("", command[0], command[1:]...)
		w.must(err)
	}
	return filepath.Join(source, cluster.Chart), manager
}

func TestUpgradeDuringAnOutage(t *testing.T) {
	w := ownCluster(t)
	w.kubectl("apply", "-f", "test/envtest/testdata/stand-in-crds.yaml")
	w.args = []string{"--leader-elect=false"}
	install := func(chart string) {
		var err error
		w.release, err = w.cluster.Install(chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback, "--set=gateways.toolhive.enabled=true,gateways.agentgateway.enabled=true")
		w.must(err)
	}
	chart, program := w.buildReleased()
	install(chart)
	old, err := w.release.StartManager(program, w.args...)
	w.must(err)
	t.Cleanup(old.Crash)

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

	for _, b := range []*backend{orders, halted} {
		b.server.Set(down)
	}
	orders.edit("timeout: 20s")
	orders.expect("Ready=False/ServerError")
	w.must(old.Stop())
	stored := func() string {
		return fmt.Sprintln(orders.exportVersions(), orders.reviewMap().ResourceVersion, orders.read().Spec.Approval, orders.server.CallsTo("get"), lenient.Runs.Load())
	}
	before, catalogBefore := stored(), orders.configMap().ResourceVersion

	install(cluster.Chart)
	w.start()
	halted.expect("Ready=False/ServerError The last catalog stays")
	orders.awaitListings(2)
	orders.expect("Ready=False/ServerError The last catalog stays", "Exported=True")
	w.must(errors.Join(equal("what is stored", stored(), before), equal("the catalog", orders.configMap().ResourceVersion, catalogBefore), halted.admits("ping")()))
	diff, err := w.cluster.Run("", filepath.Join(shared.Dir, "kubectl-mcpadmit"), "diff", "orders")
	w.must(err)
	w.expectIn(diff, `-  "description": "approved"`, `+  "description": "changed"`)

	orders.server.Set(changed)
	halted.server.Set(running)
	halted.edit("interval: 5s")
	orders.expect("Ready=True/CatalogPublished Admitted 1 of 2", "HeadersEnforced=True", "Exported=True")
	halted.expect("Ready=True", "HeadersEnforced=Unknown/ProbeMayHaveRun")
	w.must(errors.Join(equal("what is stored", stored(), before), orders.exports("get")()))
}
