package envtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// exclusionAudit looks at the cluster after each write while the tool "bad" is being excluded.
type exclusionAudit struct {
	*backend
	leftCatalog bool
}

func (a *exclusionAudit) check() error {
	current := &v1alpha1.MCPBackend{}
	if err := a.get(a.name, current); err != nil {
		return err
	}
	admitted, err := a.admitted()
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	filter, _ := a.toolsFilter(a.name)
	inCatalog, inExport := strings.Contains(admitted, "bad"), strings.Contains(filter, "bad")
	reported := len(current.Status.ExcludedTools) > 0
	wasOut := a.leftCatalog
	a.leftCatalog = !inCatalog
	return errors.Join(
		equal("admitted although excluded", inCatalog && (reported || wasOut), false),
		equal("exported although excluded", inExport && reported &&
			strings.Contains(describeConditions(current.Status), "Exported=True"), false),
		equal("the good tool stays", strings.Contains(admitted, "good"), true))
}

// Each write of a first check and of an exclusion is failed in turn, or is the manager's last.
func TestEveryWriteMayFailOrBeTheLast(t *testing.T) {
	const firstCheck = "POST configmaps, POST configmaps, PATCH b, POST mcptoolconfigs, PUT status"
	// The exclusion does not wait for the probes, whose end is the last write.
	const exclusion = "POST configmaps, PUT status, PUT b-catalog, PUT b, PUT status, PUT status"
	for _, writes := range []string{firstCheck, exclusion} {
		for number := range 1 + len(strings.Split(writes, ",")) {
			for _, crash := range []bool{false, true}[:min(number+1, 2)] {
				t.Run(fmt.Sprintf("first check %t/write %d/crash %t", writes == firstCheck, number, crash),
					func(t *testing.T) {
						t.Parallel()
						// Number 0 spoils nothing, and shows that the writes above are all there are.
						if made := spoilWrite(emptyWorld(t), writes == firstCheck, number, crash); number == 0 &&
							made != writes {
							t.Errorf("the writes are %s", made)
						}
					})
			}
		}
	}
}

func spoilWrite(w *world, firstCheck bool, number int, crash bool) (writes string) {
	proxy, manager := w.useProxy(), w.start()
	const spec = "gateways: [{name: b, deletionPolicy: Delete, toolhive: {}}]"
	broken := listing(mcptest.BadAnnotation("bad"), mcptest.Plain("good", ""))
	b := &backend{world: w, name: "b", server: w.serve(broken)}
	if !firstCheck {
		b.server.Set(plain("bad", "good"))
		w.backendOn("b", b.server, spec).expect("Ready=True", "Exported=True")
	}

	audit, spoiled := &exclusionAudit{backend: b}, make(chan struct{})
	proxy.reset(func(current int, forward func()) {
		if current != number || crash {
			forward()
		}
		if err := audit.check(); err != nil {
			w.Errorf("after write %d: %v", current, err)
		}
		if current == number {
			if crash {
				manager.Crash()
			}
			close(spoiled)
		}
	})
	b.server.Set(broken)
	if firstCheck {
		w.backendOn("b", b.server, spec)
	} else {
		b.patch("{metadata: {annotations: {mcpadmit.dev/requested-at: now}}}")
	}
	if number > 0 {
		w.await(func() error {
			select {
			case <-spoiled:
				return nil
			default:
				return errors.New("the write was not made")
			}
		})
	}
	if crash {
		if !firstCheck { // the catalog must survive even an outage on top
			b.server.Set(down)
		}
		w.start()
		if !firstCheck {
			b.expect("Reachable=False")
			b.server.Set(broken)
		}
	}
	b.expect("Ready=True/CatalogPublished Admitted 1 of 2", "Exported=True")
	w.await(func() error {
		return equal("the check has ended", firstCheck || b.read().Status.LastHandledRequestedAt == "now", true)
	})
	filter, err := w.toolsFilter("b")
	w.must(errors.Join(err, equal("filter", filter, "good"), b.admits("good")(),
		equal("finalizers", len(b.read().Finalizers), 1)))
	return proxy.reset(nil)
}

func TestCatalogThatCannotBeWrittenIsReported(t *testing.T) {
	b := newWorld(t).backend("b", plain("a", "b"), bothGateways)
	b.expectReady()
	b.apply(fmt.Sprintf(`apiVersion: v1
kind: List
items: [
  {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]},
    validations: [{expression: "request.namespace != '%[1]s'", message: frozen}]}},
  {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}]`, b.namespace))
	b.await(func() error {
		return contains(fmt.Sprint(b.cluster.Client.Update(t.Context(), b.configMap())), "frozen")
	})
	b.edit("tools: {exclude: [b]}")
	b.must(equal("exclusions that are not in force",
		len(b.expect("Ready=False/WriteFailed", "frozen").ExcludedTools), 0))
	b.must(b.exports("a")())
	b.kubectl("delete", "validatingadmissionpolicybinding", b.namespace)
	b.expect("Ready=True/CatalogPublished Admitted 1")
}

func TestAPIServerRestart(t *testing.T) {
	w := ownCluster(t)
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback)
	w.must(err)
	w.start("--leader-elect=false")
	b := w.backend("b", plain("a", "b"), "interval: 5s")
	b.expectReady()

	server := w.cluster.Environment.ControlPlane.GetAPIServer()
	w.must(server.Stop())
	b.server.Set(plain("a", "c"))
	b.awaitListings(1)
	w.must(server.Start())
	b.expectAdmitted("a c")
	b.edit("tools: {exclude: [a]}")
	b.expect("Ready=True/CatalogPublished Admitted 1")
}

func TestStandbyTakesOverFromAKilledLeader(t *testing.T) {
	w := newWorld(t, "--leader-elect", "--leader-election-lease-duration=9s")
	leader := w.manager
	b := w.backend("b", listing(mcptest.Annotated("a"), mcptest.Plain("b", "")), "")
	b.expectReady()
	listings, calls := b.server.Listings(), len(b.server.Requests("tools/call"))

	standby := w.start()
	w.await(func() error { return contains(standby.Output(), "acquire leader lease") })
	w.steady(func() error { return equal("listings", b.server.Listings(), listings) })
	leader.Crash()
	b.edit("tools: {exclude: [b]}")
	b.expect("Ready=True/CatalogPublished Admitted 1")
	w.must(errors.Join(equal("calls", len(b.server.Requests("tools/call")), calls), standby.Stop()))
}

// outcome is all that must not depend on a backend's history.
func (b *backend) outcome() (string, error) {
	current, configMap := b.read(), &corev1.ConfigMap{}
	if err := b.cluster.Client.Get(context.Background(),
		client.ObjectKey{Namespace: b.namespace, Name: catalog.ConfigMapName(b.name)}, configMap); err != nil {
		return "", err
	}
	// The evidence beside the verdict may differ: a passed lie is remembered while its tool is held.
	c, err := store.Decode(store.Payload{Data: configMap.Data, BinaryData: configMap.BinaryData})
	if err != nil {
		return "", err
	}
	s := current.Status
	conditions := slices.Sorted(strings.Lines(describeConditions(s)))
	filter, _ := b.toolsFilter(b.name)
	return fmt.Sprintln(s.ObservedGeneration == current.Generation, conditions, s.Tools, s.Server, s.ExcludedTools,
		s.Warnings, s.HiddenTools,
		c.Verdict.Tools, c.Verdict.Hidden, configMap.Data[catalog.DefinitionsKey], filter), nil
}

func TestHistoryLeavesNoTrace(t *testing.T) {
	digest, _ := catalog.Digest([]byte(mcptest.Annotated("a")))
	stay, _ := catalog.Digest([]byte(mcptest.Plain("stay", "")))
	edits := []string{
		"tools: {exclude: [a]}", "tools: {exclude: ['?']}", "tools: null", "suspend: true", "suspend: false",
		"staleAfter: 1s", "staleAfter: null",
		"rules: [{name: HeaderNotEnforced, action: Warn}]",
		"rules: [{name: HeaderUnverified, action: Ignore}]", "rules: null",
		"probes: {enabled: false}", "probes: {enabled: true}", declaredPurge, "hiddenTools: null",
		fmt.Sprintf("approval: {required: true, digests: {a: [%q], stay: [%q]}}", digest, stay), "approval: null",
		"gateways: null", "gateways: [{name: old, deletionPolicy: Delete, toolhive: {}}]",
	}
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			newServer := func() http.Handler {
				mock := &mcptest.Mock{
					Tools: []string{mcptest.Plain("stay", "")}, SkipParamHeaders: random.IntN(3) == 0,
					AcceptOrphans: random.IntN(3) == 0,
				}
				// New behaviour comes with a new version.
				mock.Version = fmt.Sprint(mock.SkipParamHeaders, mock.AcceptOrphans)
				for _, name := range []string{"a", "b", "c"} {
					if forms := []string{
						mcptest.Annotated(name), mcptest.Optional(name), mcptest.BadAnnotation(name),
						mcptest.Plain(name, ""),
					}; random.IntN(4) > 0 {
						mock.Tools = append(mock.Tools, forms[random.IntN(len(forms))])
					}
				}
				return mock
			}
			w, healthy := newWorld(t, "--export-settle=0s"), newServer()
			b := w.backend("old", healthy, "interval: 5s, gateways: [{name: old, toolhive: {}}]")
			for range 25 {
				switch random.IntN(10) {
				case 0:
					w.restart()
				case 1:
					b.server.Set(down)
				case 2:
					_ = w.cluster.Client.Delete(t.Context(), &corev1.ConfigMap{
						ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "old-catalog"},
					})
				case 3, 4:
					healthy = newServer()
					b.server.Set(healthy)
				default:
					b.edit(edits[random.IntN(len(edits))])
				}
				// Sometimes the next step cuts into a check, and sometimes it waits.
				b.edit(fmt.Sprintf("timeout: %ds", 30+random.IntN(200)))
				if random.IntN(2) == 0 {
					b.expect()
				}
			}
			b.server.Set(healthy)
			b.edit("suspend: false, gateways: [{name: old, toolhive: {}}]")

			twin := &v1alpha1.MCPBackend{
				ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "new"}, Spec: b.read().Spec,
			}
			twin.Spec.Gateways[0].Name = "new"
			w.must(w.cluster.Client.Create(t.Context(), twin))
			fresh := &backend{world: w, name: "new"}
			fresh.expect("Ready=True", "Exported=True")
			want, err := fresh.outcome()
			w.must(err)
			w.await(func() error {
				got, err := b.outcome()
				return errors.Join(err, equal("the outcome", got, want))
			})
		})
	}
}
