//go:build e2e

package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// createSessionsService returns the Service's virtual address as a range, which the chart must be told to allow.
func createSessionsService() (string, error) {
	namespace := namespaceOf("sessions")
	if err := createService(namespace); err != nil {
		return "", err
	}
	text, err := run("", "kubectl", "get", "service", "orders", "-n", namespace, "-o", "jsonpath={.spec.clusterIP}")
	if err != nil {
		return "", err
	}
	address, err := netip.ParseAddr(text)
	return netip.PrefixFrom(address, address.BitLen()).String(), err
}

func TestThreeReplicasWithSessionsAreListedEveryTime(t *testing.T) {
	t.Parallel()
	a := &app{t, namespaceOf("sessions")}
	d := deployment{
		name: "orders", image: currentSDK, replicas: 3, sessions: true, tools: []string{mcptest.Plain("ping", "")},
	}
	a.deploy(d)
	a.awaitRollout(d)
	a.declare("by-pod", a.serviceHost(), "")
	a.expect("by-pod", "Ready=True", "ReplicasAgree=True")
	// Without ".svc" the name is like any other, so kube-proxy picks a pod for each connection.
	a.declare("balanced", "orders."+a.namespace, "")
	a.expect("balanced", "Ready=True", "ReplicasAgree=Unknown/ReplicasNotVisible")
	// The first check may have come before kube-proxy knew of the pods.
	failedAtFirst := a.failedChecks()

	for round := range 15 {
		a.kubectl("", "annotate", "mcpbe", "--all", "--overwrite",
			fmt.Sprint(v1alpha1.RequestedAtAnnotation, "=", round))
		for _, name := range []string{"by-pod", "balanced"} {
			a.await(func() error {
				return equal("the request", a.status(name).LastHandledRequestedAt, fmt.Sprint(round))
			})
		}
	}
	a.must(equal("failed checks", a.failedChecks(), failedAtFirst))
	a.must(equal("listed pods", a.status("by-pod").Replicas.Listed, 3))
}

// failedChecks reads the log, since the status hides a single failure.
func (a *app) failedChecks() (lines string) {
	a.Helper()
	logs, err := managerLogs()
	a.must(err)
	a.must(contains(logs, "Starting"))
	for line := range strings.Lines(logs) {
		if strings.Contains(line, "The check failed") && strings.Contains(line, a.namespace) {
			lines += line
		}
	}
	return lines
}
