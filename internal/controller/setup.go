package controller

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/internal/metrics"
	"github.com/mcpadmit/mcpadmit/internal/slots"
)

// +kubebuilder:rbac:groups=mcpadmit.dev,resources=mcpbackends,verbs=get;list;watch
// +kubebuilder:rbac:groups=mcpadmit.dev,resources=mcpbackends/status,verbs=update
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups="",resources=services,verbs=get
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Options are the administrator's settings.
type Options struct {
	// Network gets its Policy from Grants and ClusterDomain, for each backend.
	Network       egress.Network
	Grants        []egress.Grant
	ClusterDomain string

	ExportGrants []ExportGrant
	// ExportSettle is how long additions must stand before they go to a gateway.
	ExportSettle time.Duration
	// ProbeSlice is how long a check probes before it saves its verdicts.
	ProbeSlice time.Duration

	Metrics *metrics.Fleet
}

// Priorities of checks and of reconciles.
const (
	priorityEdit    = 100
	priorityNew     = 0
	priorityRoutine = handler.LowPriority
	priorityRetry   = priorityRoutine - 1
)

const (
	// Workers wait on the API server alone; backends are waited on elsewhere.
	workers = 8
	// Enough to keep the CPUs busy.
	checkSlots, editSlots = 24, 8
	backendPatience       = 100 * time.Millisecond
	rulesPatience         = 2 * time.Second
)

// largeListings says how many listings may be past each size class: 64 MiB for each.
var largeListings = [len(mcpclient.SizeClasses)]int{32, 8, 2}

// NewScheme returns the types that the manager needs.
func NewScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(corev1.AddToScheme, v1alpha1.AddToScheme)
	return scheme, types.AddToScheme(scheme)
}

// CacheOptions watches the selected backends, and of all else only what the operator wrote.
func CacheOptions(namespaces []string, backends labels.Selector, grants []ExportGrant) cache.Options {
	var own, exported map[string]cache.Config
	if len(namespaces) > 0 {
		own = map[string]cache.Config{}
		for _, namespace := range namespaces {
			own[namespace] = cache.Config{}
		}
		exported = maps.Clone(own)
		for _, grant := range grants {
			exported[grant.To] = cache.Config{}
		}
	}
	// The defaults are for gateway objects, whose kinds may not exist yet.
	return cache.Options{
		DefaultNamespaces:    exported,
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{v1alpha1.ManagedByLabel: v1alpha1.ManagedBy}),
		DefaultTransform:     cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.MCPBackend{}: {Label: backends, Namespaces: maps.Clone(own)},
			&corev1.ConfigMap{}:    {Namespaces: maps.Clone(own)},
		},
		ReaderFailOnMissingInformer: true,
	}
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Setup adds the MCPBackend controller to a manager whose cache has CacheOptions.
func Setup(mgr manager.Manager, options Options) error {
	r := &Reconciler{
		options: options, cached: mgr.GetClient(), live: mgr.GetAPIReader(), cache: mgr.GetCache(),
		events:   mgr.GetEventRecorder(v1alpha1.ManagedBy),
		backends: map[types.NamespacedName]*tracked{}, watched: map[string]bool{},
		background: newBackground(), slots: slots.NewPool(checkSlots), editSlots: slots.NewPool(editSlots),
	}
	for _, count := range largeListings {
		r.largeListings = append(r.largeListings, make(chan struct{}, count))
	}
	var err error
	r.controller, err = builder.ControllerManagedBy(mgr).
		Named("mcpbackend").
		Watches(&v1alpha1.MCPBackend{}, backendEvents()).
		WatchesMetadata(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(backendOfConfigMap)).
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error {
			r.queue = q
			return nil
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, 30*time.Second),
		}).
		Build(r)
	if err != nil {
		return err
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done() // shutdown, or the end of leadership
		r.background.shutDown()
		return nil
	}))
}

// backendEvents puts edits first, and ignores the operator's own status writes.
func backendEvents() handler.Funcs {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) {
			enqueue(q, client.ObjectKeyFromObject(e.Object), priorityNew)
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) {
			enqueue(q, client.ObjectKeyFromObject(e.Object), priorityEdit)
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if requestOf(e.ObjectOld) != requestOf(e.ObjectNew) || e.ObjectOld.GetUID() != e.ObjectNew.GetUID() ||
				len(e.ObjectNew.GetFinalizers()) < len(e.ObjectOld.GetFinalizers()) { // kubectl replace drops ours
				enqueue(q, client.ObjectKeyFromObject(e.ObjectNew), priorityEdit)
			}
		},
	}
}

func enqueue(q queue, key types.NamespacedName, priority int) {
	//nolint:forcetypeassert // controller-runtime's default queue
	q.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, reconcile.Request{NamespacedName: key})
}
