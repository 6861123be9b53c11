package envtest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func describes(agent cluster.Agent, want string) func() error {
	return func() error {
		listed, err := agent.ListTools(context.Background(), nil)
		if err != nil {
			return err
		}
		var got []string
		for _, tool := range listed.Tools {
			got = append(got, tool.Name+": "+tool.Description)
		}
		return equal("the guard's list", strings.Join(got, ", "), want)
	}
}

// The server switches between approved releases while its backend is suspended, so that the operator sees nothing.
func TestGuardsAndCatalogsOfBothReleasesWorkTogether(t *testing.T) {
	w := ownCluster(t)
	chart, oldManager := w.buildRelease(releaseWithPolicies, "manager")
	_, oldGuard := w.buildRelease(releaseWithPolicies, "guard")
	install := func(chart string) {
		var err error
		w.release, err = w.cluster.Install(chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback)
		w.must(err)
	}
	install(chart)
	old, err := w.release.StartManager(oldManager, "--leader-elect=false")
	w.must(err)
	t.Cleanup(old.Crash)

	older, newer, held := mcptest.Plain("a", "older"), mcptest.Plain("a", "newer"), mcptest.Plain("held", "")
	olderDigest, _ := catalog.Digest([]byte(older))
	newerDigest, _ := catalog.Digest([]byte(newer))
	server := mcptest.NewSDK("s", older, held)
	b := w.backend("b", server.Stateless(),
		fmt.Sprintf("approval: {required: true, digests: {a: [%q, %q]}}", olderDigest, newerDigest))
	current := w.agentOf(b.guard())
	w.await(describes(current, "a: older"))
	released, err := cluster.StartGuard(oldGuard, []string{"KUBECONFIG=" + w.cluster.Kubeconfig},
		b.server.Endpoint().String(), "--backend", b.namespace+"/"+b.name)
	w.must(err)
	t.Cleanup(released.Crash)
	expectOnlyA := func(agent cluster.Agent) {
		_, err := agent.Call("a", nil)
		_, refusal := agent.Call("held", nil)
		w.must(errors.Join(err, contains(fmt.Sprint(refusal), "not admitted")))
	}
	expectOnlyA(current)

	b.patch("spec: {suspend: true}")
	old.Crash()
	server.Put(newer)
	w.must(describes(current, "a: older")())
	install(cluster.Chart)
	w.start("--leader-elect=false")
	w.await(describes(current, "a: newer"))
	w.await(func() error { return contains(released.Output(), string(b.read().Status.Catalog.Digest)) })
	w.must(describes(w.agentOf(released), "a: older")())
	expectOnlyA(w.agentOf(released))

	t.Log("The released guard leaves out a guarded tool.")
	server.Put(mcptest.Annotated("open"))
	b.edit(
		"suspend: false, approval: null, tools: {exclude: [held]}, probes: {enabled: false}, guard: {mode: External}",
	)
	w.await(isShown(current, "a open"))
	w.await(func() error { return contains(released.Output(), string(b.expectReady().Catalog.Digest)) })
	_, refusal := w.agentOf(released).Call("open", map[string]any{"job": "1"})
	w.must(errors.Join(isShown(w.agentOf(released), "a")(), contains(fmt.Sprint(refusal), "not admitted")))

	t.Log("It also leaves out a pinned tool.")
	b.edit(fmt.Sprintf("approval: {required: true, digests: {a: [%q]}}", newerDigest))
	w.await(isShown(current, "a"))
	server.Put(mcptest.Plain("a", "unapproved"))
	w.await(func() error { return equal("pinned tools", b.read().Status.Tools.Pinned, 1) })
	w.await(describes(current, "a: newer"))
	w.await(isShown(w.agentOf(released), ""))
}
