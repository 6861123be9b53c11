package envtest

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func (w *world) startGuard(upstream string, args ...string) *cluster.Guard {
	w.Helper()
	guard, err := cluster.StartGuard(guardProgram, []string{"KUBECONFIG=" + w.cluster.Kubeconfig}, upstream, args...)
	w.must(err)
	w.Cleanup(func() {
		guard.Crash()
		if log := guard.Output(); w.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			w.Errorf("the guard's log:\n%s", log)
		}
	})
	return guard
}

// guard stands before the backend's server, and watches its catalog.
func (b *backend) guard() *cluster.Guard {
	b.Helper()
	return b.startGuard(b.server.Endpoint().String(), "--backend", b.namespace+"/"+b.name)
}

func (w *world) agentOf(guard *cluster.Guard) cluster.Agent {
	w.Helper()
	agent, err := guard.Connect()
	w.must(err)
	w.Cleanup(func() { _ = agent.Close() })
	return agent
}

func isShown(agent cluster.Agent, names string) func() error {
	return func() error {
		listed, err := agent.ToolNames()
		return errors.Join(err, equal("the guard's list", strings.Join(listed, " "), names))
	}
}

func hasMetric(guard *cluster.Guard, line string) func() error {
	return func() error {
		page, err := guard.Get("/metrics")
		return errors.Join(err, contains(page, "\nmcpadmit_guard_"+line+"\n"))
	}
}

func TestGuardKeepsItsCatalogWhileTheAPIServerIsAway(t *testing.T) {
	w := ownCluster(t)
	var err error
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback)
	w.must(err)
	b := w.backend("b", mcptest.NewSDK("s", mcptest.Plain("a", ""), mcptest.Plain("b", "")).Stateless(), "")
	guard := b.guard()
	agent := w.agentOf(guard)
	w.must(errors.Join(isShown(agent, "")(), hasMetric(guard, "catalog_loaded 0")()))

	w.start("--leader-elect=false")
	w.await(isShown(agent, "a b"))
	apiServer := w.cluster.Environment.ControlPlane.GetAPIServer()
	w.must(apiServer.Stop())
	w.await(hasMetric(guard, "catalog_watching 0"))
	_, err = agent.Call("b", nil)
	_, notReady := guard.Get("/readyz")
	w.must(errors.Join(err, notReady, isShown(agent, "a b")()))

	w.must(apiServer.Start())
	w.await(func() error {
		_, err := w.cluster.Kubectl("patch", "mcpbe", "b", "--type=merge", "-p", "spec: {tools: {exclude: [b]}}")
		return err
	})
	w.await(isShown(agent, "a"))
	w.manager.Crash()
	w.kubectl("delete", "configmap", catalog.ConfigMapName(b.name))
	w.await(isShown(agent, ""))
}

func TestGuardFinishesItsCallsWhenItIsStopped(t *testing.T) {
	t.Parallel()
	w, dir := emptyWorld(t), t.TempDir()
	w.must(catalogtest.Mount(dir, mcptest.Plain("slow", "")))
	sdk := mcptest.NewSDK("s", mcptest.Plain("slow", "")).Stateful()
	arrived, finish := make(chan struct{}), make(chan struct{})
	server := w.serve(
		mcptest.Divert(mcptest.IsCall, http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
			close(arrived)
			<-finish
			sdk.ServeHTTP(response, r)
		}), sdk))
	guard := w.startGuard(server.Endpoint().String(), "--catalog", dir, "--shutdown-timeout=1h")
	agent, called, stopped := w.agentOf(guard), make(chan error), make(chan error)
	w.await(hasMetric(guard, "open_streams 1"))
	go func() {
		_, err := agent.Call("slow", nil)
		called <- err
	}()

	<-arrived
	go func() { stopped <- guard.Stop() }()
	w.await(func() error {
		_, err := guard.Get("/readyz")
		return contains(fmt.Sprint(err), "503")
	})
	close(finish)
	w.must(errors.Join(<-called, <-stopped))
}

func TestGuardLosesNoCallWhenItIsStoppedUnderLoad(t *testing.T) {
	t.Parallel()
	w, dir := emptyWorld(t), t.TempDir()
	w.must(catalogtest.Mount(dir, mcptest.Plain("a", "")))
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	const callers, maxCalls = 8, 100_000
	for range 3 {
		guard, ended := w.startGuard(server.URL+"/mcp", "--catalog", dir), make(chan error)
		var connected sync.WaitGroup
		connected.Add(callers)
		for range callers {
			go func() {
				client, isConnected := &http.Client{Transport: &http.Transport{}}, sync.OnceFunc(connected.Done)
				var err error
				for i := 0; i < maxCalls && err == nil; i++ {
					// Without the means to repeat it, the client does not hide a call that was lost.
					body := io.MultiReader(
						strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a"}}`))
					var response *http.Response
					response, err = client.Post(guard.URL, "application/json", body)
					if err == nil {
						err = response.Body.Close()
					}
					isConnected()
				}
				ended <- err
			}()
		}
		connected.Wait()
		w.must(guard.Stop())
		for range callers {
			if err := <-ended; !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("a caller ended with %v, and not with a connection that was refused", err)
			}
		}
	}
}

func TestGuardVerifiesItsUpstream(t *testing.T) {
	t.Parallel()
	w, dir := emptyWorld(t), t.TempDir()
	w.must(catalogtest.Mount(dir, mcptest.Plain("a", "")))
	server := mcptest.NewServer(mcptest.NewSDK("s", mcptest.Plain("a", "")).Stateless())
	server.StartTLS()
	t.Cleanup(server.Stop)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	w.must(os.WriteFile(ca,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	rotated := filepath.Join(t.TempDir(), "rotated.pem")
	earlier, _, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	w.must(errors.Join(err, os.WriteFile(rotated, earlier, 0o600)))
	trusting := w.startGuard(server.Endpoint().String(), "--catalog", dir, "--upstream-ca-file", rotated)
	_, err = trusting.Connect()
	w.expectIn(fmt.Sprint(err), "Bad Gateway")
	w.must(errors.Join(os.Remove(rotated), os.Link(ca, rotated)))
	w.must(isShown(w.agentOf(trusting), "a")())
	for _, args := range [][]string{nil, {"--upstream-ca-file", ca, "--upstream-server-name", "other.test"}} {
		guard := w.startGuard(server.Endpoint().String(), append(args, "--catalog", dir)...)
		_, err := guard.Connect()
		w.expectIn(fmt.Sprint(err), "Bad Gateway")
		w.await(func() error { return contains(guard.Output(), "failed to verify certificate") })
	}
}

func TestGuardRefusesBadFlags(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	const usual = "--listen=127.0.0.1:0 --upstream=http://127.0.0.1:1 "
	for args, want := range map[string]string{
		"--catalog=x":                     "--upstream and --listen are required",
		usual:                             "either --catalog or --backend",
		usual + "--catalog=x --backend=y": "either --catalog or --backend",
		usual + "--backend=a/b/c":         "[NAMESPACE/]NAME",
		usual + "--catalog=x --upstream=127.0.0.1:1":               "http:// or https://",
		usual + "--catalog=x --upstream=http://u:s3cret@127.0.0.1": "no user and no query",
		usual + "--catalog=x --upstream=http://127.0.0.1:99999":    "over 65535",
		usual + "--catalog=x --oauth-paths=token":                  "must start with /",
		usual + "--catalog=x --allowed-hosts=https://a.example":    "without a scheme or a port",
		usual + "--catalog=x --allow-cidr=10.0.0.0/8":              "needs --check-addresses",
		usual + "--catalog=x --check-addresses --allow-cidr=a":     "must be a range",
		usual + "--catalog=x --shutdown-delay=-1s":                 "must not be negative",
		usual + "--catalog=x --upstream-ca-file=ca.pem":            "need an https upstream",
	} {
		output, err := w.cluster.Run("", guardProgram, strings.Fields(args)...)
		w.must(errors.Join(contains(output, want), equal("it failed", err != nil, true),
			equal("the password shows", strings.Contains(output, "s3cret"), false)))
	}
}
