package envtest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// backend is an MCPBackend, and the server behind it.
type backend struct {
	*world
	name   string
	server *mcptest.Server
}

// object builds an MCPBackend from the members of a flow-style spec.
func object(namespace, name, spec string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(
		[]byte("{apiVersion: mcpadmit.dev/v1alpha1, kind: MCPBackend, spec: {"+spec+"}}"), u); err != nil {
		panic(fmt.Sprint(spec, ": ", err))
	}
	u.SetNamespace(namespace)
	u.SetName(name)
	return u
}

func (w *world) backend(name string, handler http.Handler, spec string) *backend {
	w.Helper()
	return w.backendOn(name, w.serve(handler), spec)
}

func (w *world) backendOn(name string, server *mcptest.Server, spec string) *backend {
	w.Helper()
	b := w.backendAt(name, server.Endpoint().String(), spec)
	b.server = server
	return b
}

func (w *world) backendAt(name, url, spec string) *backend {
	w.Helper()
	w.must(w.cluster.Client.Create(w.Context(), object(w.namespace, name, fmt.Sprintf("url: %q, %s", url, spec))))
	return &backend{world: w, name: name}
}

func (b *backend) read() *v1alpha1.MCPBackend {
	b.Helper()
	current := &v1alpha1.MCPBackend{}
	b.must(b.get(b.name, current))
	return current
}

func (b *backend) patch(patch string) {
	b.Helper()
	body, err := yaml.YAMLToJSON([]byte(patch))
	b.must(err)
	b.must(b.cluster.Client.Patch(b.Context(), object(b.namespace, b.name, ""),
		client.RawPatch(types.MergePatchType, body)))
}

// edit merges members into the spec.
func (b *backend) edit(spec string) {
	b.Helper()
	b.patch("{spec: {" + spec + "}}")
}

// recheck forces a full check, and waits for it.
func (b *backend) recheck() {
	b.Helper()
	at := time.Now().Format(time.RFC3339Nano)
	b.patch(fmt.Sprintf("{metadata: {annotations: {%s: %q}}}", v1alpha1.RequestedAtAnnotation, at))
	b.await(func() error { return equal("lastHandledRequestedAt", b.read().Status.LastHandledRequestedAt, at) })
}

// change replaces the server's handler, and has it checked.
func (b *backend) change(handler http.Handler) {
	b.Helper()
	b.server.Set(handler)
	b.recheck()
}

// awaitListings waits for more listings of the backend's own accord.
func (b *backend) awaitListings(more int) {
	b.Helper()
	want := b.server.Listings() + more
	b.await(func() error { return equal("listed", b.server.Listings() >= want, true) })
}

// awaitConfirmed waits for the rounds that confirm a change.
func (b *backend) awaitConfirmed() {
	b.Helper()
	b.await(func() error {
		probe := b.read().Status.Probe
		return equal("rounds are left", probe.RoundOpen || len(probe.RepeatTimes) > 0, false)
	})
}

func (b *backend) delete() {
	b.Helper()
	b.must(b.cluster.Client.Delete(b.Context(), object(b.namespace, b.name, "")))
}

func describeConditions(status v1alpha1.MCPBackendStatus) string {
	var text strings.Builder
	for _, c := range status.Conditions {
		fmt.Fprintf(&text, "%s=%s/%s %s\n", c.Type, c.Status, c.Reason, c.Message)
	}
	return text.String()
}

// expect waits until the current generation's conditions, as "Type=Status/Reason message", hold the texts.
func (b *backend) expect(texts ...string) v1alpha1.MCPBackendStatus {
	b.Helper()
	var current *v1alpha1.MCPBackend
	b.await(func() error {
		current = b.read()
		b.must(checkInvariants(current))
		return errors.Join(equal("observedGeneration", current.Status.ObservedGeneration, current.Generation),
			contains(describeConditions(current.Status), texts...))
	})
	return current.Status
}

func (b *backend) expectReady() v1alpha1.MCPBackendStatus {
	b.Helper()
	return b.expect("Ready=True/CatalogPublished")
}

func kstatusOf(current *v1alpha1.MCPBackend) kstatus.Status {
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(current)
	result, err := kstatus.Compute(&unstructured.Unstructured{Object: content})
	if err != nil {
		return kstatus.UnknownStatus
	}
	return result.Status
}

// checkInvariants holds for every status that any test ever sees.
func checkInvariants(current *v1alpha1.MCPBackend) error {
	s := current.Status
	is := func(conditionType string) bool { return meta.IsStatusConditionTrue(s.Conditions, conditionType) }
	want := kstatus.InProgressStatus
	switch {
	case !current.DeletionTimestamp.IsZero():
		want = kstatus.TerminatingStatus
	case s.ObservedGeneration != current.Generation || is("Reconciling"):
	case is("Stalled"):
		want = kstatus.FailedStatus
	case is("Ready"):
		want = kstatus.CurrentStatus
	}
	ready := meta.FindStatusCondition(s.Conditions, "Ready")
	isSuspended := ready != nil && ready.Reason == v1alpha1.ReasonSuspended
	broken := errors.Join(
		equal("kstatus", kstatusOf(current), want),
		equal("Stalled beside Ready or Reconciling", is("Stalled") && (is("Ready") || is("Reconciling")), false),
		equal("Ready without a listing or a catalog", is("Ready") && !isSuspended &&
			(!is("Reachable") || s.Catalog == nil), false),
		equal("counts add up", s.Tools == nil || s.Tools.Listed == s.Tools.InService()+s.Tools.Excluded, true),
		equal("exclusions are listed", s.Tools == nil || len(s.ExcludedTools) == min(int(s.Tools.Excluded), 100), true),
	)
	if broken != nil {
		return fmt.Errorf("%w\n%s", broken, describeConditions(s))
	}
	return nil
}

func (b *backend) configMap() *corev1.ConfigMap {
	b.Helper()
	configMap := &corev1.ConfigMap{}
	b.must(b.get(catalog.ConfigMapName(b.name), configMap))
	return configMap
}

// admitted returns the names in the catalog, as a gateway would read them.
func (b *backend) admitted() (string, error) {
	configMap := &corev1.ConfigMap{}
	if err := b.get(catalog.ConfigMapName(b.name), configMap); err != nil {
		return "", err
	}
	c, err := catalog.FromConfigMap(configMap.Data, configMap.BinaryData)
	var names []string
	for _, tool := range c.Index().Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " "), err
}

func (b *backend) admits(names string) func() error {
	return func() error {
		got, err := b.admitted()
		return errors.Join(err, equal("the catalog", got, names))
	}
}

func (b *backend) expectAdmitted(names string) {
	b.Helper()
	b.await(b.admits(names))
}

// expectEvents waits until the backend's Events, as "Type Reason note", hold the texts.
func (b *backend) expectEvents(texts ...string) {
	b.Helper()
	b.await(func() error {
		events := &eventsv1.EventList{}
		err := b.cluster.Client.List(context.Background(), events, client.InNamespace(b.namespace),
			client.MatchingFields{"regarding.name": b.name})
		var all strings.Builder
		for _, event := range events.Items {
			fmt.Fprintln(&all, event.Type, event.Reason, event.Note)
		}
		return errors.Join(err, contains(all.String(), texts...))
	})
}

// secret creates or replaces a Secret that allows these origins.
func (w *world) secret(name, origins string, data map[string]string) {
	w.Helper()
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.namespace, Name: name,
			Annotations: map[string]string{v1alpha1.AllowedOriginsAnnotation: origins},
		}, StringData: data,
	}
	if err := w.cluster.Client.Create(w.Context(), secret); err != nil {
		w.must(w.cluster.Client.Update(w.Context(), secret))
	}
}
