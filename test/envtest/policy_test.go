package envtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const readOnlyOnly = "validations: [{name: read-only, expression: hints.readOnly}]"

func policyManifest(name, spec string) string {
	return fmt.Sprintf(
		"apiVersion: mcpadmit.dev/v1alpha1\nkind: MCPPolicy\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

// governedWorld has a manager that reads policies, and a namespace with the label team=NAMESPACE.
func governedWorld(t *testing.T) *world {
	w := newWorld(t, "--cluster-policies")
	w.kubectl("label", "namespace", w.namespace, "team="+w.namespace)
	return w
}

// policy applies one that selects the label team=NAMESPACE, and returns its name.
func (w *world) policy(suffix, spec string) string {
	w.Helper()
	name := w.namespace + "-" + suffix
	w.apply(policyManifest(name, "namespaceSelector: {matchLabels: {team: "+w.namespace+"}}, "+spec))
	return name
}

// expectPolicy waits until the status, as "backends=N excluded=N" and the conditions, holds the texts.
func (w *world) expectPolicy(name string, texts ...string) {
	w.Helper()
	w.await(func() error {
		object := &v1alpha1.MCPPolicy{}
		err := w.cluster.Client.Get(w.Context(), client.ObjectKey{Name: name}, object)
		status := object.Status
		described := fmt.Sprintf("backends=%d excluded=%d\n", status.Backends, status.ExcludedTools) +
			describeConditions(v1alpha1.MCPBackendStatus{Conditions: status.Conditions})
		return errors.Join(err, equal("observedGeneration", status.ObservedGeneration, object.Generation),
			contains(described, texts...))
	})
}

func readOnlyTool(name string) string { return mcptest.ReadOnly(mcptest.Plain(name, "")) }

func TestAuditShowsWhatEnforceThenDoes(t *testing.T) {
	w := governedWorld(t)
	hidden := mcptest.ReadOnly(`{"name":"sly","description":"a\u202eb","inputSchema":{"type":"object"}}`)
	first := w.backend("first", listing(readOnlyTool("get"), mcptest.Plain("put", ""), hidden),
		"rules: [{name: HiddenCharacters, action: Ignore}], "+bothGateways)
	second := w.backend("second", listing(mcptest.Annotated("drop"), mcptest.Plain("refund_one", "")), "")
	first.expectAdmitted("get put sly")
	second.expect("Admitted 2 of 2")
	requests := func() int { return len(first.server.Requests("")) + len(second.server.Requests("")) }
	before := requests()

	spec := readOnlyOnly + ", rules: [{name: HiddenCharacters, action: Exclude}], " +
		"exceptions: [{backend: " + w.namespace +
		"/second, tools: ['refund_*'], waives: [read-only], reason: Reviewed.}]"
	name := w.policy("p", "mode: Audit, "+spec)
	w.expectPolicy(name, "backends=2 excluded=3", "Ready=True/Compiled The policy applies in Audit mode.")
	w.must(errors.Join(first.admits("get put sly")(), second.admits("drop refund_one")()))
	named := func(pick func(v1alpha1.MCPBackendStatus) []v1alpha1.ToolFinding) (names []string) {
		for _, finding := range slices.Concat(pick(first.read().Status), pick(second.read().Status)) {
			if finding.Policy == name && finding.Name != "" {
				names = append(names, finding.Name)
			}
		}
		return names
	}
	warned := named(func(s v1alpha1.MCPBackendStatus) []v1alpha1.ToolFinding { return s.Warnings })
	w.expectIn(w.kubectl("mcpadmit", "why", "first", "sly"), "sly is admitted", "PolicyAudit", "from MCPPolicy "+name,
		"HiddenCharacters would exclude the tool")

	w.policy("p", spec)
	first.expect("Admitted 1 of 3")
	second.expect("Admitted 1 of 2")
	w.await(first.exports("get"))
	w.expectPolicy(name, "backends=2 excluded=3", "Enforce mode")
	excluded := named(func(s v1alpha1.MCPBackendStatus) []v1alpha1.ToolFinding { return s.ExcludedTools })
	slices.Sort(warned)
	slices.Sort(excluded)
	w.must(errors.Join(equal("audited", fmt.Sprint(warned), "[drop put sly]"),
		equal("enforced", fmt.Sprint(excluded), fmt.Sprint(warned)), equal("requests", requests(), before)))
	w.expectIn(strings.Join(strings.Fields(w.kubectl("get", "mcppol", name)), " "),
		"NAME MODE READY BACKENDS EXCLUDED", name+" Enforce True 2 3")
	w.expectIn(first.read().Status.Warnings[0].Message,
		"spec.rules[0] sets HiddenCharacters to Ignore, and the policy keeps it at Exclude")
	first.expectEvents("Tool put is excluded by PolicyViolation. MCPPolicy " + name)

	w.kubectl("delete", "mcppol", name)
	first.expectAdmitted("get put sly")
	second.expectAdmitted("drop refund_one")
}

func TestRelabellingAndExpiryActInAnOutage(t *testing.T) {
	w := newWorld(t, "--cluster-policies")
	b := w.backend("b", listing(readOnlyTool("get"), mcptest.Plain("put", ""), mcptest.Plain("refund", "")), "")
	b.expectReady()
	b.change(down)
	exception := func(until time.Time) string {
		return fmt.Sprintf(
			"%s, exceptions: [{backend: %s/b, tools: [refund], waives: [read-only], reason: r, expiresAt: %q}]",
			readOnlyOnly, w.namespace, until.Format(time.RFC3339))
	}
	name := w.policy("p", exception(time.Now().Add(time.Hour)))
	w.expectPolicy(name, "backends=0", "Ready=True")
	w.must(b.admits("get put refund")())

	w.kubectl("label", "namespace", w.namespace, "team="+w.namespace)
	b.expectAdmitted("get refund")
	b.edit("suspend: true")
	w.policy("p", exception(time.Now().Add(3*time.Second)))
	b.expectAdmitted("get")
}

func TestBrokenAndCostlyPoliciesHarmNoOther(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t, "--cluster-policies")
	other := *w
	other.namespace = w.newNamespace()
	scrape := w.withMetrics()
	w.start("--watch-namespaces=" + other.namespace)
	for _, each := range []*world{w, &other} {
		w.kubectl("label", "namespace", each.namespace, "team="+each.namespace)
	}
	properties := make([]string, 200)
	for i := range properties {
		properties[i] = fmt.Sprintf(`"p%d":{"type":"string"}`, i)
	}
	wide := mcptest.ReadOnly(`{"name":"wide","inputSchema":{"type":"object","properties":{` +
		strings.Join(properties, ",") + `}}}`)
	b := w.backend("b", listing(readOnlyTool("get"), mcptest.Plain("put", ""), wide), "")
	neighbour := other.backend("b", listing(readOnlyTool("get"), mcptest.Plain("put", "")), "")
	b.expectAdmitted("get put wide")

	broken := w.policy("broken", "validations: [{name: typo, expression: '!hints.destructve'}]")
	costly := w.policy("costly", `validations: [{name: cubic, expression: "cel.bind(p, `+
		`tool.inputSchema.?properties.orValue({}), p.all(a, p.all(b, p.all(c, a + b != c))))"}]`)
	sound := w.policy("sound", readOnlyOnly)
	other.policy("sound", readOnlyOnly)
	w.expectPolicy(broken, "backends=1 excluded=0", "Ready=False/InvalidPolicy",
		"validation typo: line 1, column 7: undefined field 'destructve'", "Stalled=True")
	w.expectPolicy(costly, "Ready=True", "excluded=1")
	w.expectPolicy(sound, "Ready=True", "excluded=1")
	b.expectAdmitted("get")
	w.expectIn(w.kubectl("mcpadmit", "why", "b", "wide"), "it costs more")
	w.expectIn(scrape(), `mcpadmit_policy_ready{mode="Enforce",policy="`+broken+`"} 0`,
		`mcpadmit_policy_excluded_tools{mode="Enforce",policy="`+sound+`"} 1`)

	more := listing(readOnlyTool("get"), readOnlyTool("new"))
	neighbour.change(more)
	neighbour.expectAdmitted("get new")
	b.change(more)
	w.must(b.admits("get")())
	w.expectIn(w.kubectl("mcpadmit", "why", "b", "new"), "PolicyNotReady, from MCPPolicy "+broken,
		"InvalidPolicy: MCPPolicy "+broken)
	w.policy("broken", "validations: [{name: typo, expression: '!hints.destructive'}]")
	b.expectAdmitted("get new")
}

func TestManagerWorksWithoutThePolicyCRDAndWaitsForPoliciesWithIt(t *testing.T) {
	w := ownCluster(t)
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback)
	w.must(err)
	w.kubectl("delete", "crd", "mcppolicies.mcpadmit.dev")
	w.args = []string{"--leader-elect=false"}
	w.start()
	tools := listing(readOnlyTool("get"), mcptest.Plain("put", ""))
	b := w.backend("b", tools, "")
	b.expectAdmitted("get put")

	w.kubectl("apply", "-k", "config/crd")
	w.kubectl("wait", "--for=condition=Established", "crd/mcppolicies.mcpadmit.dev")
	w.apply(policyManifest("all", "namespaceSelector: {}, "+readOnlyOnly))
	b.expectAdmitted("get")
	w.expectPolicy("all", "backends=1 excluded=1")

	w.manager.Crash()
	w.kubectl("delete", "clusterrolebinding", "mcpadmit-policies")
	w.await(func() error {
		_, err := w.cluster.Kubectl("auth", "can-i", "list", "namespaces",
			"--as=system:serviceaccount:mcpadmit-system:mcpadmit")
		return equal("the right is gone", err != nil, true)
	})
	later := w.backend("later", tools, "")
	w.start()
	w.await(func() error { return contains(w.manager.Output(), "is forbidden") })
	w.steady(func() error { return equal("requests before the policies are read", len(later.server.Requests("")), 0) })
	w.kubectl("create", "clusterrolebinding", "again", "--clusterrole=mcpadmit-policies",
		"--serviceaccount=mcpadmit-system:mcpadmit")
	later.expectAdmitted("get")
}

func TestPolicyValidation(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	const all, waiver = "namespaceSelector: {}, ", "exceptions: [{backend: a/b, reason: r, "
	_, err := w.cluster.Apply(policyManifest(strings.Repeat("a", 64), all), "--dry-run=server")
	refusals := fmt.Sprint(err)
	for spec, want := range map[string]string{
		"mode: Audit":             "namespaceSelector: Required",
		all + "mode: Warn":        "Unsupported value",
		all + "maxCatalogAge: 2d": "must be a duration from 10s",
		all + "rules: [{name: " + rule.MalformedTool.Name +
			", action: Exclude}]": "locked or unknown",
		all +
			"rules: [{name: HiddenCharacters, action: Ignore}]": "Unsupported value",
		all +
			"validations: [{name: a, expression: 'true'}, {name: a, expression: 'false'}]": "Duplicate value",
		all + readOnlyOnly + ", " + waiver + "waives: [readonly]}]":                                   "can waive only",
		all + readOnlyOnly + ", " + waiver + "waives: [read-only], expiresAt: '2030-01-01'}]":         "expiresAt",
		all + readOnlyOnly + ", " + waiver + "waives: [read-only], expiresAt: 2030-01-01t00:00:00z}]": "expiresAt",
		all + readOnlyOnly + ", exceptions: [{backend: b, reason: r, waives: [read-only]}]":           "backend",
	} {
		_, err := w.cluster.Apply(policyManifest("invalid", spec), "--dry-run=server")
		w.expectIn(fmt.Sprint(err), "is invalid", want)
		refusals += fmt.Sprint(err)
	}
	expectEveryRuleBroken(w, "mcppolicies", refusals)
}
