package envtest

import (
	"fmt"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestAPolicyWithATypoHoldsAcrossARestart(t *testing.T) {
	w := ownCluster(t) // an invalid selector affects every namespace
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback)
	w.must(err)
	w.args = []string{"--leader-elect=false"}
	other := *w
	other.namespace = w.newNamespace()
	w.kubectl("label", "namespace", w.namespace, "env=prod")
	w.start()
	tools := listing(readOnlyTool("get"), readOnlyTool("list"), mcptest.Plain("put", ""), mcptest.Plain("refund", ""))
	b, outsider := w.backend("b", tools, ""), other.backend("b", tools, "")
	outsider.expectAdmitted("get list put refund")
	apply := func(operator, expression, year, more string) {
		w.apply(policyManifest("p", fmt.Sprintf(
			"namespaceSelector: {matchExpressions: [{key: env, operator: %s, values: [prod]}]}, "+
				"validations: [{name: v, expression: %s}], exceptions: [{backend: default/b, tools: [refund, list], "+
				"waives: [v], reason: r, expiresAt: '%s-01-01T00:00:00Z'}], %s", operator, expression, year, more)))
	}
	apply("In", "hints.readOnly", "2100", "")
	w.expectPolicy("p", "Ready=True")
	b.expectAdmitted("get list refund")

	apply("Inn", "hints.readonly", "2100", "")
	w.expectPolicy("p", "Ready=False/InvalidPolicy")
	w.restart()
	b.recheck()
	w.must(b.admits("get list refund")())

	// The expression that last compiled judges the tools whose exception has expired.
	apply("Inn", "hints.readonly", "2000", "")
	b.expectAdmitted("get list")

	w.manager.Crash()
	apply("Inn", "hints.readonly", "2000", "requireApproval: true")
	w.start()
	b.expectAdmitted("")
	w.expectPolicy("p", "spec.namespaceSelector", "validation v", "ApprovalProtected=False/EditorsCanApprove")
	outsider.recheck()
	w.must(outsider.admits("get list put refund")())
}
