package clusterpolicy

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
)

// Watches of different kinds are in no order, so a new backend can arrive before the namespace and the policies that
// it was created under. It therefore waits until their watches have reached what the API server held after it arrived.

// arrival is a backend that waits.
type arrival struct {
	namespace string
	// target is nil until the API server has been read.
	target *target
}

// target is the state that the watches must reach for one backend.
type target struct {
	readAt time.Time
	// generations holds that of each policy.
	generations map[types.UID]int64
	// namespaceVersion is empty if there is no policy, since the labels then do not matter.
	namespaceVersion string
}

// TargetLifetime is when a backend that still waits needs another look. A watch that
// has been interrupted never tells of a policy that came and went in the meantime.
const TargetLifetime = 10 * time.Second

// ForBackend is For, but it also returns false while the set may be older than the backend.
// The backend is enqueued once that ends.
func (s *Set) ForBackend(ctx context.Context, backend client.Object) (_ []*policy.Cluster, isKnown bool, _ error) {
	if s.isWatching.Load() {
		s.arrive(backend)
		if err := s.readTargets(ctx, backend.GetUID()); err != nil {
			return nil, false, err
		}
		if waiting, _ := s.arrivalOf(backend.GetUID()); waiting {
			return nil, false, nil
		}
	}
	selecting, isKnown := s.For(backend.GetNamespace())
	return selecting, isKnown, nil
}

// backendHandler notes backends ahead of their reconciles, so that one reading serves all that have arrived.
func (s *Set) backendHandler() toolscache.ResourceEventHandler {
	arrive := func(object any) {
		if backend, ok := object.(client.Object); ok {
			s.arrive(backend)
		}
	}
	leave := func(object any) {
		if deleted, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = deleted.Obj
		}
		if backend, ok := object.(client.Object); ok {
			s.leave(backend.GetUID())
		}
	}
	update := func(before, after any) {
		was, _ := before.(client.Object)
		is, _ := after.(client.Object)
		if was.GetUID() != is.GetUID() {
			leave(was)
			arrive(is)
		}
	}
	return toolscache.ResourceEventHandlerFuncs{AddFunc: arrive, UpdateFunc: update, DeleteFunc: leave}
}

func (s *Set) arrive(backend client.Object) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if uid := backend.GetUID(); !s.caughtUp[uid] && s.arrivals[uid] == nil {
		s.arrivals[uid] = &arrival{namespace: backend.GetNamespace()}
	}
}

func (s *Set) leave(backend types.UID) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.arrivals, backend)
	delete(s.caughtUp, backend)
}

func (s *Set) arrivalOf(backend types.UID) (waiting, needsTarget bool) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	a := s.arrivals[backend]
	return a != nil, a != nil && a.needsTarget()
}

func (a *arrival) needsTarget() bool {
	return a.target == nil || time.Since(a.target.readAt) >= TargetLifetime
}

// readTargets does nothing unless this backend needs a target. It then reads one for all that do.
func (s *Set) readTargets(ctx context.Context, backend types.UID) error {
	if _, needsTarget := s.arrivalOf(backend); !needsTarget {
		return nil
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	if _, needsTarget := s.arrivalOf(backend); !needsTarget {
		return nil // the reading that it waited for has covered it
	}

	s.mutex.RLock()
	batch := slices.Collect(maps.Values(s.arrivals))
	batch = slices.DeleteFunc(batch, func(a *arrival) bool { return !a.needsTarget() })
	hasPolicies := len(s.policies) > 0
	s.mutex.RUnlock()
	var namespaces []string
	for _, a := range batch {
		namespaces = append(namespaces, a.namespace)
	}
	targets, err := s.watcher.targetsOf(ctx, namespaces, hasPolicies)
	if err != nil {
		return err
	}

	s.mutex.Lock()
	for _, a := range batch {
		a.target = targets[a.namespace]
	}
	s.mutex.Unlock()
	s.catchUp() // each of those has a reconcile to come
	return nil
}

// targetsOf returns a target for each namespace, in at most two requests.
func (w *watcher) targetsOf(ctx context.Context, namespaces []string, hasPolicies bool) (map[string]*target, error) {
	policies := metadataList(v1alpha1.GroupVersion.WithKind(v1alpha1.PolicyKind))
	if err := w.live.List(ctx, policies); client.IgnoreNotFound(err) != nil { // their CRD may have been removed
		return nil, err
	}
	generations := map[types.UID]int64{}
	for _, item := range policies.Items {
		generations[item.UID] = item.Generation
	}

	found := metadataList(namespaceKind)
	if hasPolicies || len(generations) > 0 {
		var only []client.ListOption
		if names := slices.Compact(slices.Clone(namespaces)); len(names) == 1 {
			only = append(only, named(names[0]))
		}
		if err := w.live.List(ctx, found, only...); err != nil {
			return nil, err
		}
	}
	targets := map[string]*target{}
	for _, name := range namespaces {
		// If the namespace is gone, only a later one of that name will do.
		targets[name] = &target{readAt: time.Now(), generations: generations, namespaceVersion: found.ResourceVersion}
	}
	for _, item := range found.Items {
		if t := targets[item.Name]; t != nil {
			t.namespaceVersion = item.ResourceVersion
		}
	}
	return targets, nil
}

var namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")

func metadataList(kind schema.GroupVersionKind) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}

// named stands in for a get, since the manager's role has only list and watch on namespaces.
func named(name string) client.ListOption { return client.MatchingFields{metav1.ObjectNameField: name} }

// catchUp ends the wait of the backends whose target has been reached, and returns their namespaces.
func (s *Set) catchUp() (namespaces map[string]bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	namespaces = map[string]bool{}
	for uid, a := range s.arrivals {
		if a.target != nil && s.hasReached(a) {
			delete(s.arrivals, uid)
			s.caughtUp[uid] = true
			namespaces[a.namespace] = true
		}
	}
	return namespaces
}

func (s *Set) hasReached(a *arrival) bool {
	reached := 0
	for _, c := range s.policies {
		if generation, ok := a.target.generations[c.object.UID]; ok && c.object.Generation >= generation {
			reached++
		}
	}
	if reached < len(a.target.generations) {
		return false
	}
	watched, wanted := s.namespaces[a.namespace].version, a.target.namespaceVersion
	order, err := resourceversion.CompareResourceVersion(watched, wanted)
	return wanted == "" || watched == wanted || err == nil && order > 0
}
