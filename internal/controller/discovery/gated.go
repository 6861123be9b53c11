package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
)

// GatedPod is a pod whose readiness gate is not open.
type GatedPod struct {
	UID             types.UID
	ResourceVersion string
	Condition       GateCondition
	// TargetIDs has an entry for every backend that leads to the pod.
	TargetIDs map[types.NamespacedName]string
}

// GatedPod returns nil unless the pod exists, and waits for its readiness gate.
func (c *Cache) GatedPod(ctx context.Context, key types.NamespacedName) *GatedPod {
	scope, isWatched := c.scopeOf(key.Namespace)
	if !isWatched {
		return nil
	}
	found := get[podFacts](scope.pods, key.Namespace, key.Name)
	if found == nil || !found.facts.isGated() {
		return nil
	}
	pod := &GatedPod{
		UID: found.facts.uid, ResourceVersion: found.resourceVersion, Condition: *found.facts.gate,
		TargetIDs: map[types.NamespacedName]string{},
	}
	for _, object := range c.backendsOf(ctx, key.Namespace, scope.servicesOf(found)) {
		if id := c.targetOf(&object, key.Name); id != "" && object.DeletionTimestamp.IsZero() {
			pod.TargetIDs[client.ObjectKeyFromObject(&object)] = id
		}
	}
	return pod
}

// OnWaitingPod has a function called for each pod whose containers are ready and whose gate is not open.
func (c *Cache) OnWaitingPod(waits func(types.NamespacedName)) (err error) {
	tell := func(object any) {
		if pod, ok := object.(*compact[podFacts]); ok && pod.facts.running && pod.facts.isGated() {
			waits(types.NamespacedName{Namespace: pod.namespace, Name: pod.name})
		}
	}
	for _, scope := range c.scopes {
		_, failed := scope.pods.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: tell, UpdateFunc: func(_, after any) { tell(after) },
		})
		err = errors.Join(err, failed)
	}
	return err
}

// WhyUncovered says why no backend will open the gate of a waiting pod, or else returns "".
// It asks live for the namespace's backends, since one may be another shard's.
func (c *Cache) WhyUncovered(ctx context.Context, key types.NamespacedName, live client.Reader) (string, error) {
	scope, _ := c.scopeOf(key.Namespace) // the pod has come from it
	if !scope.services.HasSynced() || !scope.slices.HasSynced() {
		return "", errors.New("the Services are not known yet")
	}
	pod := get[podFacts](scope.pods, key.Namespace, key.Name)
	if pod == nil || !pod.facts.running {
		return "", nil
	}
	services := scope.servicesOf(pod)
	if len(services) == 0 {
		return "No Service selects the pod. Add one, and an MCPBackend whose spec.url names it.", nil
	}
	backends := &v1alpha1.MCPBackendList{}
	if err := live.List(ctx, backends, client.InNamespace(key.Namespace)); err != nil {
		return "", err
	}
	why := fmt.Sprintf(
		"No MCPBackend in this namespace names its Service. Add one whose spec.url has the host %s.%s.svc.",
		services[0], key.Namespace)
	for _, object := range backends.Items {
		name, number, isService := c.serviceOf(&object)
		switch {
		case !object.DeletionTimestamp.IsZero():
		case c.targetOf(&object, key.Name) != "":
			return "", nil
		case isService && slices.Contains(services, name):
			why = fmt.Sprintf("MCPBackend %s names the port %d of Service %s, which does not lead to the pod. "+
				"Correct spec.url, or the Service's ports.", object.Name, number, name)
		}
	}
	return why, nil
}

// targetOf returns the ID under which a backend checks a pod, or "" if its URL does not lead there.
func (c *Cache) targetOf(object *v1alpha1.MCPBackend, pod string) string {
	service := cmp.Or(c.Lookup(object), &backend.Service{})
	if i := slices.IndexFunc(service.Pods, func(other backend.Pod) bool { return other.Name == pod }); i >= 0 {
		return service.Pods[i].Target().ID
	}
	return ""
}
