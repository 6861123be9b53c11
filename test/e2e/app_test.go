//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
)

// The images of the server. Both call themselves orders 1.0.0.
const currentSDK, oldSDK = "mcpadmit-test-server", "mcpadmit-test-server-old"

// patience allows for an emulated node. It is reached only on failure.
const patience = 6 * time.Minute

// app is a namespace with the Service "orders".
type app struct {
	*testing.T
	namespace string
}

func namespaceOf(name string) string { return release + "-" + name }

func createService(namespace string) error {
	if err := createNamespace(namespace); err != nil {
		return err
	}
	service := "{apiVersion: v1, kind: Service, metadata: {name: orders}, spec: {selector: {app: orders}, " +
		"ports: [{port: 80, targetPort: mcp}]}}"
	_, err := run(service, "kubectl", "create", "-n", namespace, "-f", "-")
	return err
}

func newApp(t *testing.T, name string) *app {
	a := &app{t, namespaceOf(name)}
	a.must(createService(a.namespace))
	return a
}

func (a *app) must(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a *app) await(condition func() error) {
	a.Helper()
	a.must(cluster.Await(patience, func() error {
		time.Sleep(300 * time.Millisecond) // the node may share its processors with the test
		return condition()
	}))
}

func (a *app) kubectl(stdin string, args ...string) string {
	a.Helper()
	output, err := run(stdin, append([]string{"kubectl", "-n", a.namespace}, args...)...)
	a.must(err)
	return output
}

func (a *app) mcpadmit(args ...string) string {
	a.Helper()
	output, err := run("", slices.Concat([]string{root + "bin/e2e/mcpadmit"}, args, []string{"-n", a.namespace})...)
	a.must(err)
	return output
}

// deployment is one Deployment behind the Service.
type deployment struct {
	name, image     string
	replicas        int
	tools           []string
	instructions    string
	gated, sessions bool
	// routes make it a gateway, as "NAME=URL NAME=URL".
	routes string
}

const deploymentManifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: orders, track: %[1]s}}
  template:
    metadata: {labels: {app: orders, track: %[1]s}}
    spec:
      readinessGates: [%[3]s]
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: server
        image: %[4]s
        env: [{name: TOOLS, value: %[5]q}, {name: SESSIONS, value: "%[6]t"}, {name: ROUTES, value: %[7]q},
          {name: INSTRUCTIONS, value: %[8]q}]
        ports: [{name: mcp, containerPort: 8080}]
        readinessProbe: {tcpSocket: {port: mcp}, periodSeconds: 2, timeoutSeconds: 10, failureThreshold: 10}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`

func (a *app) deploy(d deployment) {
	a.Helper()
	gate := ""
	if d.gated {
		gate = "{conditionType: " + v1alpha1.ReadinessGate + "}"
	}
	a.kubectl(fmt.Sprintf(deploymentManifest, d.name, d.replicas, gate, image(d.image),
		"["+strings.Join(d.tools, ",")+"]", d.sessions, d.routes, d.instructions), "apply", "-f", "-")
}

// awaitRollout also waits until the old pods are gone.
func (a *app) awaitRollout(d deployment) {
	a.Helper()
	a.kubectl("", "rollout", "status", "deployment/"+d.name, "--timeout="+patience.String())
	a.await(func() error { return equal("pods", len(a.pods(client.MatchingLabels{"track": d.name})), d.replicas) })
}

func (a *app) pods(options ...client.ListOption) []corev1.Pod {
	a.Helper()
	list := &corev1.PodList{}
	a.must(api.List(a.Context(), list, append(options, client.InNamespace(a.namespace))...))
	return list.Items
}

// The ports of the server.
const mcpPort, controlPort = 8080, 8081

func (a *app) proxyPath(pod string, port int, path string) string {
	return fmt.Sprintf("/api/v1/namespaces/%s/pods/%s:%d/proxy%s", a.namespace, pod, port, path)
}

// servers returns the names of the server's pods that are not terminating.
func (a *app) servers() (names []string) {
	a.Helper()
	for _, pod := range a.pods(client.MatchingLabels{"app": "orders"}) {
		if pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

// runs adds up the counters of the server's pods. Call it before any of them is replaced.
func (a *app) runs() (sum int) {
	a.Helper()
	for _, pod := range a.servers() {
		count, err := strconv.Atoi(a.kubectl("", "get", "--raw", a.proxyPath(pod, controlPort, "/runs")))
		a.must(err)
		sum += count
	}
	return sum
}

func (a *app) expectNoRun() {
	a.Helper()
	a.must(equal("runs", a.runs(), 0))
}

// declare creates an MCPBackend. With an interval of a day, no poll can stand in for a check that a pod should bring.
func (a *app) declare(name, host, spec string) {
	a.Helper()
	a.kubectl(
		fmt.Sprintf("{apiVersion: mcpadmit.dev/v1alpha1, kind: MCPBackend, metadata: {name: %s, labels: {%s: %s}}, "+
			"spec: {url: 'http://%s/mcp', interval: 24h, %s}}",
			name, runLabel, runID, host, spec), "create", "-f", "-")
}

func (a *app) serviceHost() string { return "orders." + a.namespace + ".svc" }

func (a *app) status(name string) v1alpha1.MCPBackendStatus {
	a.Helper()
	backend := &v1alpha1.MCPBackend{}
	a.must(api.Get(a.Context(), client.ObjectKey{Namespace: a.namespace, Name: name}, backend))
	return backend.Status
}

// expect waits until a backend's conditions, as "Type=Status/Reason message", hold the texts.
func (a *app) expect(name string, texts ...string) {
	a.Helper()
	a.await(func() error {
		var conditions strings.Builder
		for _, c := range a.status(name).Conditions {
			fmt.Fprintf(&conditions, "%s=%s/%s %s\n", c.Type, c.Status, c.Reason, c.Message)
		}
		return contains(conditions.String(), texts...)
	})
}

// history holds every version of the catalog of the backend "orders" since a moment.
type history struct {
	mutex    sync.Mutex
	versions []*catalog.Catalog
}

func (a *app) recordCatalog() *history {
	a.Helper()
	h, current := &history{}, &corev1.ConfigMap{}
	a.must(api.Get(a.Context(),
		client.ObjectKey{Namespace: a.namespace, Name: catalog.ConfigMapName("orders")}, current))
	h.add(current)
	watcher, err := watchtools.NewRetryWatcherWithContext(a.Context(), current.ResourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return api.Watch(ctx, &corev1.ConfigMapList{}, &client.ListOptions{
				Raw: &options, Namespace: a.namespace,
				FieldSelector: fields.OneTermEqualSelector("metadata.name", current.Name),
			})
		},
	})
	a.must(err)
	go func() {
		for event := range watcher.ResultChan() {
			if configMap, ok := event.Object.(*corev1.ConfigMap); ok {
				h.add(configMap)
			}
		}
	}()
	return h
}

func (h *history) add(configMap *corev1.ConfigMap) {
	version, _ := catalog.FromConfigMap(configMap.Data, configMap.BinaryData) // nil admits nothing
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.versions = append(h.versions, version)
}

func (h *history) all() []*catalog.Catalog {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.Clone(h.versions)
}

// went reports whether the admitted names have gone through exactly these changes, such as "a b, a".
func (h *history) went(want string) func() error {
	return func() error {
		var steps []string
		for _, version := range h.all() {
			var names []string
			for _, tool := range version.Index().Tools {
				names = append(names, tool.Name)
			}
			steps = append(steps, strings.Join(names, " "))
		}
		return equal("the admitted tools", strings.Join(slices.Compact(steps), ", "), want)
	}
}

// describesGet reports whether the newest version's definition of the tool "get" holds a text.
func (h *history) describesGet(text string) func() error {
	return func() error {
		versions := h.all()
		definition, _ := versions[len(versions)-1].Definition("get")
		return contains(string(definition), text)
	}
}

func contains(text string, parts ...string) (err error) {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			err = errors.Join(err, fmt.Errorf("%q is missing from:\n%s", part, text))
		}
	}
	return err
}

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}
