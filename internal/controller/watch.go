package controller

import (
	"context"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func enqueue(q queue, key types.NamespacedName, priority backend.Priority) {
	//nolint:forcetypeassert // controller-runtime's default queue
	q.(priorityqueue.PriorityQueue[reconcile.Request]).
		AddWithOpts(priorityqueue.AddOpts{Priority: new(int(priority))}, reconcile.Request{NamespacedName: key})
}

// backendEvents puts edits first, and ignores the operator's own status writes.
func backendEvents() handler.Funcs {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) {
			enqueue(q, client.ObjectKeyFromObject(e.Object), backend.PriorityNew)
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) {
			enqueue(q, client.ObjectKeyFromObject(e.Object), backend.PriorityEdit)
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			was, _ := e.ObjectOld.(*v1alpha1.MCPBackend)
			is, _ := e.ObjectNew.(*v1alpha1.MCPBackend)
			lostFinalizer := len(is.Finalizers) < len(was.Finalizers) // kubectl replace drops ours
			lostStatus := was.Status.Tools != nil && is.Status.Tools == nil ||
				was.Status.Catalog != nil && is.Status.Catalog == nil
			if policy.RequestOf(was) != policy.RequestOf(is) || was.UID != is.UID || lostFinalizer || lostStatus {
				enqueue(q, client.ObjectKeyFromObject(is), backend.PriorityEdit)
			}
		},
	}
}

func backendOfConfigMap(_ context.Context, configMap client.Object) []reconcile.Request {
	if key, ok := publish.BackendOf(configMap); ok {
		return []reconcile.Request{{NamespacedName: key}}
	}
	return nil
}

// enqueueGoverned takes the backends, and the catalogs that may have none,
// of the namespaces whose policies have changed.
func (r *Reconciler) enqueueGoverned(ctx context.Context, q queue, isAffected func(namespace string) bool) {
	backends := &v1alpha1.MCPBackendList{}
	catalogs := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	// These fail only while the manager stops, or before its first reconcile, which covers every backend anyway.
	_ = r.cached.List(ctx, backends, client.UnsafeDisableDeepCopy)
	_ = r.cached.List(ctx, catalogs, client.UnsafeDisableDeepCopy)
	for i := range backends.Items {
		if isAffected(backends.Items[i].Namespace) {
			enqueue(q, client.ObjectKeyFromObject(&backends.Items[i]), backend.PriorityPolicy)
		}
	}
	for i := range catalogs.Items {
		if key, ok := publish.BackendOf(&catalogs.Items[i]); ok && isAffected(key.Namespace) {
			enqueue(q, key, backend.PriorityPolicy)
		}
	}
}

// exportWatches implements export.Watches. The kinds of gateways need not exist when the manager starts.
type exportWatches struct {
	controller controller.Controller
	informers  cache.Cache

	mutex sync.Mutex
	// synced has a key for each watch that has been started.
	synced map[*gateway.Gateway]bool
}

func (w *exportWatches) Start(g *gateway.Gateway) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if _, isStarted := w.synced[g]; isStarted {
		return nil
	}
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(g.Kind)
	kind := source.Kind[client.Object](w.informers, object, handler.EnqueueRequestsFromMapFunc(ownerOfExport))
	if err := w.controller.Watch(kind); err != nil {
		return err
	}
	w.synced[g] = false
	go func() {
		err := kind.WaitForSync(context.Background()) // it also returns when the controller stops
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.synced[g] = err == nil
	}()
	return nil
}

func (w *exportWatches) HasSynced(g *gateway.Gateway) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.synced[g]
}

func ownerOfExport(_ context.Context, changed client.Object) []reconcile.Request {
	namespace, name, _ := strings.Cut(changed.GetAnnotations()[gateway.OwnerAnnotation], "/")
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}}
}
