// Package discovery finds the pods behind a backend's URL, from a cache of Services, EndpointSlices and pods.
package discovery

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// +kubebuilder:rbac:groups="",resources=pods;services,verbs=list;watch
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=list;watch

// Cache answers from memory. It is empty until its Source has started.
type Cache struct {
	clusterDomain string
	// backends is indexed by byService.
	backends client.Reader
	// scopes are by namespace, where "" stands for all.
	scopes map[string]scope
}

type scope struct {
	services, slices, pods toolscache.SharedIndexInformer
}

const byService = "service"

// New returns a cache of these namespaces, or of all if there are none.
func New(mgr manager.Manager, namespaces []string, clusterDomain string) (*Cache, error) {
	config := rest.CopyConfig(mgr.GetConfig())
	config.ContentType = runtime.ContentTypeProtobuf
	clients, err := kubernetes.NewForConfigAndClient(config, mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	c := &Cache{clusterDomain: clusterDomain, backends: mgr.GetCache(), scopes: map[string]scope{}}
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	sliceIndexes := toolscache.Indexers{
		toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc, byService: serviceOfSlice,
	}
	for _, namespace := range namespaces {
		c.scopes[namespace] = scope{
			services: newInformer(clients.CoreV1().RESTClient(), "services", namespace, &corev1.Service{},
				toolscache.Indexers{inRollouts: namespaceIfInRollout}),
			slices: newInformer(clients.DiscoveryV1().RESTClient(), "endpointslices", namespace,
				&discoveryv1.EndpointSlice{}, sliceIndexes),
			pods: newInformer(clients.CoreV1().RESTClient(), "pods", namespace, &corev1.Pod{},
				toolscache.Indexers{inRollouts: namespaceIfInRollout}),
		}
	}
	return c, mgr.GetFieldIndexer().
		IndexField(context.Background(), &v1alpha1.MCPBackend{}, byService, func(object client.Object) []string {
			backend, _ := object.(*v1alpha1.MCPBackend)
			if name, _, ok := c.serviceOf(backend); ok {
				return []string{name}
			}
			return nil
		})
}

func serviceOfSlice(object any) ([]string, error) {
	slice, _ := object.(*compact[sliceFacts])
	return []string{slice.namespace + "/" + slice.facts.service}, nil
}

func newInformer(
	api rest.Interface, resource, namespace string, example runtime.Object, indexes toolscache.Indexers,
) toolscache.SharedIndexInformer {
	whole := toolscache.NewListWatchFromClient(api, resource, namespace, fields.Everything())
	paged := &toolscache.ListWatch{
		WatchFuncWithContext: whole.WatchFuncWithContext,
		// An API server that cannot stream the first list would otherwise send every pod of the cluster in one reply.
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			page, err := whole.ListWithContext(ctx, metav1.ListOptions{Limit: 250, Continue: options.Continue})
			if err != nil {
				return nil, err
			}
			return compactPage(page)
		},
	}
	informer := toolscache.NewSharedIndexInformer(paged, example, 0, indexes)
	_ = informer.SetTransform(func(object any) (any, error) { // it fails only once the informer runs
		if typed, ok := object.(runtime.Object); ok {
			return toCompact(typed), nil
		}
		return object, nil
	})
	return informer
}

func compactPage(page runtime.Object) (runtime.Object, error) {
	position, err := meta.ListAccessor(page)
	if err != nil {
		return nil, err
	}
	list := &metainternalversion.List{
		ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()},
	}
	return list, meta.EachListItem(page, func(object runtime.Object) error {
		list.Items = append(list.Items, toCompact(object))
		return nil
	})
}

func (c *Cache) scopeOf(namespace string) (scope, bool) {
	if all, ok := c.scopes[metav1.NamespaceAll]; ok {
		return all, true
	}
	own, ok := c.scopes[namespace]
	return own, ok
}

func get[T any](informer toolscache.SharedIndexInformer, namespace, name string) *compact[T] {
	object, _, _ := informer.GetStore().GetByKey(namespace + "/" + name)
	found, _ := object.(*compact[T])
	return found
}

func indexed[T any](informer toolscache.SharedIndexInformer, index, value string) []*compact[T] {
	objects, _ := informer.GetIndexer().ByIndex(index, value) // the index exists
	found := make([]*compact[T], len(objects))
	for i, object := range objects {
		found[i], _ = object.(*compact[T])
	}
	return found
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Source fills the cache, and calls enqueue for each backend whose pods may have changed. Use it for one controller.
func (c *Cache) Source(enqueue func(queue, types.NamespacedName)) source.SyncingSource {
	return &cacheSource{c, enqueue}
}

type cacheSource struct {
	*Cache
	enqueue func(queue, types.NamespacedName)
}

func (s *cacheSource) String() string { return "Services, EndpointSlices and pods" }

func (s *cacheSource) Start(ctx context.Context, q queue) error {
	wake := func(namespace string, services ...string) {
		for _, backend := range s.backendsOf(ctx, namespace, services) {
			s.enqueue(q, client.ObjectKeyFromObject(&backend))
		}
	}
	for _, scope := range s.scopes {
		if err := errors.Join(
			watch(ctx, scope.services, func(service *compact[serviceFacts]) { wake(service.namespace, service.name) }),
			watch(ctx, scope.slices, func(slice *compact[sliceFacts]) { wake(slice.namespace, slice.facts.service) }),
			watch(ctx, scope.pods, func(pod *compact[podFacts]) {
				wake(pod.namespace, scope.servicesOf(pod)...)
			}),
		); err != nil {
			return err
		}
	}
	return nil
}

// WaitForSync keeps backends from being checked by their URL merely because their pods are not known yet.
func (s *cacheSource) WaitForSync(ctx context.Context) error {
	for _, scope := range s.scopes {
		if !toolscache.WaitForCacheSync(ctx.Done(), scope.services.HasSynced, scope.slices.HasSynced,
			scope.pods.HasSynced) && !errors.Is(ctx.Err(), context.Canceled) {
			return fmt.Errorf("the manager needs list and watch on Services, EndpointSlices and pods: %w", ctx.Err())
		}
	}
	return nil
}

// watch runs an informer, and tells of both sides of every change that matters.
// No backend is reconciled before the first list is in.
func watch[T any](ctx context.Context, informer toolscache.SharedIndexInformer, changed func(*compact[T])) error {
	tell := func(object any) {
		if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if typed, ok := object.(*compact[T]); ok {
			changed(typed)
		}
	}
	_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, isInInitialList bool) {
			if !isInInitialList {
				tell(object)
			}
		},
		UpdateFunc: func(before, after any) {
			was, _ := before.(*compact[T])
			is, _ := after.(*compact[T])
			if !reflect.DeepEqual(was.facts, is.facts) {
				tell(was)
				tell(is)
			}
		},
		DeleteFunc: tell,
	})
	go informer.RunWithContext(ctx)
	return err
}
