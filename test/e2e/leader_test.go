//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// It is not parallel, so it ends before the others begin.
func TestStandbyTakesOver(t *testing.T) {
	a, managers := newApp(t, "leader"), &app{t, release}
	d := deployment{name: "orders", image: currentSDK, replicas: 1, tools: []string{mcptest.Annotated("get"), search}}
	a.deploy(d)
	a.declare("orders", a.serviceHost(), "")
	a.expect("orders", "Ready=True", "HeadersEnforced=True/AllEnforced")
	catalogs := a.recordCatalog()

	leader := func() string {
		pod, _, _ := strings.Cut(
			managers.kubectl("", "get", "lease", "-o", "jsonpath={.items[0].spec.holderIdentity}"), "_")
		return pod
	}
	first := leader()
	standby := slices.DeleteFunc(managers.pods(), func(pod corev1.Pod) bool { return pod.Name == first })
	a.must(equal("standbys", len(standby), 1))
	// No new pod may start, or it could win the Lease in the standby's place.
	managers.kubectl("", "create", "quota", "no-more", "--hard=pods=0")
	a.await(func() error {
		return contains(managers.kubectl("", "get", "quota", "no-more", "-o", "jsonpath={.status.used}"), "pods")
	})
	managers.kubectl("", "delete", "pod", first, "--wait=false")
	a.await(func() error { return equal("the leader", leader(), standby[0].Name) })

	a.kubectl("", "patch", "mcpbe", "orders", "--type=merge", "-p", `{"spec":{"tools":{"exclude":["search"]}}}`)
	a.await(catalogs.went("get search, get"))
	a.expectNoRun()
	a.kubectl("", "delete", "deployment", "orders")
	managers.kubectl("", "delete", "quota", "no-more") // later tests replace the operator's pods
}
