package envtest

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/controller"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// Generous, since it is reached only on failure.
const patience = 2 * time.Minute

// world is a namespace with a manager of its own.
type world struct {
	*testing.T
	cluster   *cluster.Cluster
	release   *cluster.Release
	namespace string
	manager   *cluster.Process
	args      []string
	// proxy, if set, stands between the manager and the API server.
	proxy *apiProxy
}

var namespaces atomic.Int64

// emptyWorld has no manager yet.
func emptyWorld(t *testing.T, args ...string) *world {
	w := &world{T: t, cluster: shared, release: release}
	w.namespace = w.newNamespace()
	w.args = append([]string{"--leader-elect=false", "--watch-namespaces=" + w.namespace}, args...)
	return w
}

// newWorld makes the test parallel, and starts a manager.
func newWorld(t *testing.T, args ...string) *world {
	t.Parallel()
	w := emptyWorld(t, args...)
	w.start()
	return w
}

// ownCluster is for tests that disturb the whole cluster. Nothing is installed.
func ownCluster(t *testing.T, featureGates ...string) *world {
	t.Parallel()
	c, err := cluster.Start(featureGates...)
	w := &world{T: t, cluster: c, namespace: "default"}
	w.must(err)
	t.Cleanup(func() { w.must(c.Stop()) })
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) newNamespace() string {
	name := fmt.Sprint("test-", namespaces.Add(1))
	w.must(w.cluster.Client.Create(w.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return name
}

func (w *world) start(args ...string) *cluster.Process {
	w.Helper()
	var manager *cluster.Process
	var err error
	args = append(append([]string{}, w.args...), args...)
	if w.proxy != nil {
		manager, err = w.release.StartManagerVia(w.proxy.cluster(), managerProgram, args...)
	} else {
		manager, err = w.release.StartManager(managerProgram, args...)
	}
	w.must(err)
	w.Cleanup(func() {
		manager.Crash()
		if log := manager.Output(); w.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			w.Errorf("the manager's log:\n%s", log[max(0, len(log)-6000):])
		}
	})
	w.manager = manager
	return manager
}

func (w *world) runInProcess(network egress.Network, configure ...func(*controller.Options)) {
	stop, err := w.release.RunInProcess(w.namespace, network, configure...)
	w.must(err)
	w.Cleanup(func() { w.must(stop()) })
}

func (w *world) restart() {
	w.manager.Crash()
	w.start()
}

func (w *world) await(condition func() error) {
	w.Helper()
	w.must(cluster.Await(patience, condition))
}

// steady expects a condition to keep holding for a short while.
func (w *world) steady(condition func() error) {
	w.Helper()
	for range 10 {
		w.must(condition())
		time.Sleep(100 * time.Millisecond)
	}
}

func (w *world) kubectl(args ...string) string {
	w.Helper()
	output, err := w.cluster.Kubectl(append(args, "--namespace", w.namespace)...)
	w.must(err)
	return output
}

func (w *world) apply(manifest string) {
	w.Helper()
	_, err := w.cluster.Apply(manifest, "--namespace", w.namespace)
	w.must(err)
}

func (w *world) get(name string, object client.Object) error {
	return w.cluster.Client.Get(context.Background(), client.ObjectKey{Namespace: w.namespace, Name: name}, object)
}

func (w *world) serve(handler http.Handler) *mcptest.Server {
	server := mcptest.Serve(handler)
	w.Cleanup(server.Stop)
	return server
}

func (w *world) expectIn(text string, parts ...string) {
	w.Helper()
	w.must(contains(text, parts...))
}

func contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	return nil
}

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

func listing(definitions ...string) *mcptest.Mock { return &mcptest.Mock{Tools: definitions} }

// plain is a mock with tools that have no headers.
func plain(names ...string) *mcptest.Mock {
	mock := &mcptest.Mock{}
	for _, name := range names {
		mock.Tools = append(mock.Tools, mcptest.Plain(name, ""))
	}
	return mock
}

var down = mcptest.Status(http.StatusServiceUnavailable)
