//go:build dist

package dist

import (
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcpadmit/mcpadmit/test/cluster"
)

// guardsAServer installs the packaged chart, and runs its command from the image's file system before
// the backend "orders".
func guardsAServer(t *testing.T, c *cluster.Cluster, r release, imageRoot, server string) {
	t.Helper()
	_, err := c.Helm("install", "orders-guard", r.chart("mcpadmit-guard"), "--set=backend=orders,upstream="+server)
	check(t, err)
	listed, err := c.Helm("list", "--output=json")
	check(t, err)
	contains(t, listed, `"chart":"mcpadmit-guard-`+r.version+`"`, `"app_version":"`+r.version+`"`)
	text, err := c.Kubectl("get", "deployment/orders-guard", "--output=jsonpath={.spec.template.spec.containers[0]}")
	check(t, err)
	container := decode[corev1.Container](t, []byte(text))
	if want := r.image + ":" + r.version; container.Image != want {
		t.Errorf("the guard's Deployment runs %s, want %s", container.Image, want)
	}

	program := filepath.Join(imageRoot, container.Command[0])
	contains(t, run(t, r.dir, program, "--version"), " "+r.version+"\n")
	guard, err := cluster.StartGuard(program, []string{"KUBECONFIG=" + c.Kubeconfig}, server,
		"--backend=default/orders")
	check(t, err)
	t.Cleanup(guard.Crash)
	agent, err := guard.Connect()
	check(t, err)
	defer func() { _ = agent.Close() }()
	names, err := agent.ToolNames()
	check(t, err)
	if !slices.Equal(names, []string{"get_order"}) {
		t.Errorf("the guard lists %v, want only get_order", names)
	}
}
