//go:build dist

package dist

import (
	"errors"
	"maps"
	"os/exec"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// serve starts a go-sdk server with one tool that passes only by a probe, and one that is faulty.
func serve(t *testing.T) string {
	sdk := mcptest.NewSDK("orders", mcptest.Annotated("get_order"))
	sdk.ListAlso(mcptest.BadAnnotation("move_stock"))
	server := mcptest.Serve(sdk.Stateless())
	t.Cleanup(func() {
		server.Stop()
		if runs := sdk.Runs.Load(); runs != 0 {
			t.Errorf("tools ran %d times", runs)
		}
	})
	return server.Endpoint().String()
}

func checksAServer(t *testing.T, cli string) {
	t.Helper()
	command := exec.Command(cli, "check", serve(t), "--output=json")
	command.Dir = t.TempDir()
	output, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		t.Fatalf("want exit status 1, got %v: %s", err, output)
	}
	type tool struct {
		Name     string
		Admitted bool
	}
	admitted := map[string]bool{}
	for _, tool := range decode[struct{ Tools []tool }](t, output).Tools {
		admitted[tool.Name] = tool.Admitted
	}
	if !maps.Equal(admitted, map[string]bool{"get_order": true, "move_stock": false}) {
		t.Errorf("want only get_order admitted: %s", output)
	}
}

func startCluster(t *testing.T) *cluster.Cluster {
	t.Helper()
	c, err := cluster.Start()
	check(t, err)
	t.Cleanup(func() { check(t, c.Stop()) })
	// From here on, no program can lean on the checkout as its working directory.
	c.Root = t.TempDir()
	t.Chdir(c.Root)
	return c
}

// publishesACatalog returns the URL of the server, which is the backend "orders".
func publishesACatalog(t *testing.T, c *cluster.Cluster, installed *cluster.Release, program string) string {
	t.Helper()
	url := serve(t)
	manager, err := installed.StartManager(program, "--allow-cidr=127.0.0.1/32")
	check(t, err)
	t.Cleanup(manager.Crash)
	_, err = c.Apply(
		"apiVersion: mcpadmit.dev/v1alpha1\nkind: MCPBackend\nmetadata: {name: orders}\nspec:\n  url: " + url)
	check(t, err)
	if _, err := c.Kubectl("wait", "--for=condition=Ready", "mcpbe/orders", "--timeout=3m"); err != nil {
		t.Fatalf("%v\n%s", err, manager.Output())
	}
	text, err := c.Kubectl("get", "configmap/orders-catalog", `--output=jsonpath={.data.catalog\.json}`)
	check(t, err)
	catalog := decode[struct{ Tools, Excluded []struct{ Name string } }](t, []byte(text))
	if len(catalog.Tools) != 1 || catalog.Tools[0].Name != "get_order" || len(catalog.Excluded) != 1 ||
		catalog.Excluded[0].Name != "move_stock" {
		t.Errorf("want only get_order admitted: %s", text)
	}
	return url
}
