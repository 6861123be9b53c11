package controller

import (
	"context"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/clusterpolicy"
	"github.com/mcpadmit/mcpadmit/internal/controller/discovery"
	"github.com/mcpadmit/mcpadmit/internal/controller/export"
	"github.com/mcpadmit/mcpadmit/internal/controller/gate"
	"github.com/mcpadmit/mcpadmit/internal/controller/managedguard"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/internal/controller/runner"
	"github.com/mcpadmit/mcpadmit/internal/controller/verify"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
	"github.com/mcpadmit/mcpadmit/internal/format/guardobjects"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

// +kubebuilder:rbac:groups=mcpadmit.dev,resources=mcpbackends,verbs=get;list;watch
// +kubebuilder:rbac:groups=mcpadmit.dev,resources=mcpbackends/status,verbs=update
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Options are the administrator's settings.
type Options struct {
	runner.Options
	// Namespaces are those that are watched; none stands for all.
	Namespaces   []string
	ExportGrants []export.Grant
	// ExportSettle is how long to wait before new tools are added to a gateway object.
	ExportSettle time.Duration
	Policies     clusterpolicy.Options
	Guards       guardobjects.Settings
	// Sharded is true if a label selector leaves some backends to other managers.
	Sharded bool
	// Registry, if set, gets the metric of Services that have no backend.
	Registry prometheus.Registerer
}

// Reconciler reconciles MCPBackends.
type Reconciler struct {
	// cached also writes. It holds backends, and the metadata of what the operator wrote.
	cached      client.Client
	live        client.Reader
	events      events.EventRecorder
	metrics     *metrics.Fleet
	services    *discovery.Cache
	policies    *clusterpolicy.Set
	gates       *gate.Keeper
	guards      *managedguard.Keeper
	claims      verify.Claims
	runner      *runner.Runner
	exporter    *export.Exporter
	definitions *publish.Cache
	// instance names this process in Events.
	instance string

	mutex   sync.Mutex
	entries map[types.NamespacedName]*entry
}

// Workers wait on the API server alone; backends are waited on elsewhere.
const workers = 8

// NewScheme returns the types that the manager needs.
func NewScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(corev1.AddToScheme, eventsv1.AddToScheme, metav1.AddMetaToScheme,
		admissionv1.AddToScheme, appsv1.AddToScheme, rbacv1.AddToScheme, policyv1.AddToScheme,
		networkingv1.AddToScheme, v1alpha1.AddToScheme)
	return scheme, types.AddToScheme(scheme)
}

// CacheOptions watches the selected backends, and of all else only what the operator wrote.
func CacheOptions(namespaces []string, backends labels.Selector, grants []export.Grant) cache.Options {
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
	byObject := map[client.Object]cache.ByObject{&v1alpha1.MCPBackend{}: {Label: backends, Namespaces: maps.Clone(own)}}
	for _, kind := range append(managedguard.Kinds(), &corev1.ConfigMap{}) {
		byObject[kind] = cache.ByObject{Namespaces: maps.Clone(own)}
	}
	// The defaults are for gateway objects, whose kinds may not exist yet.
	return cache.Options{
		DefaultNamespaces:           exported,
		DefaultLabelSelector:        labels.SelectorFromSet(labels.Set{v1alpha1.ManagedByLabel: v1alpha1.ManagedBy}),
		DefaultTransform:            cache.TransformStripManagedFields(),
		ByObject:                    byObject,
		ReaderFailOnMissingInformer: true,
	}
}

// Setup adds the MCPBackend controller to a manager whose cache has CacheOptions.
func Setup(mgr manager.Manager, options Options) error {
	var requests queue // set before the first reconcile, and so before the runner is used
	wake := func(key types.NamespacedName, priority backend.Priority) { enqueue(requests, key, priority) }
	services, err := discovery.New(mgr, options.Namespaces, options.ClusterDomain)
	if err != nil {
		return err
	}
	if options.Registry != nil {
		if err := services.ExportUndeclared(mgr, options.Registry, options.Sharded); err != nil {
			return err
		}
	}
	gates, err := gate.Setup(mgr, services)
	if err != nil {
		return err
	}
	options.Guards.AllowedRanges = func(namespace string) []string { return egress.RangesOf(options.Grants, namespace) }
	guards, err := managedguard.Setup(mgr, options.Guards, func(key types.NamespacedName) {
		wake(key, backend.PriorityNew)
	})
	if err != nil {
		return err
	}
	options.Policies.Namespaces = options.Namespaces
	policies, err := clusterpolicy.Setup(mgr, options.Policies)
	if err != nil {
		return err
	}
	lean, err := newLeanClient(mgr)
	if err != nil {
		return err
	}
	hostname, _ := os.Hostname() // as the Event recorder does
	r := &Reconciler{
		policies: policies, services: services, gates: gates, guards: guards,
		cached: lean, live: mgr.GetAPIReader(), events: mgr.GetEventRecorder(v1alpha1.ManagedBy),
		metrics: options.Metrics,
		runner:  runner.New(options.Options, mgr.GetAPIReader(), wake),
		exporter: &export.Exporter{
			Writer: mgr.GetClient(), Live: mgr.GetAPIReader(), Grants: options.ExportGrants,
			Settle: options.ExportSettle,
		},
		definitions: publish.NewCache(publish.DefaultBudget), instance: v1alpha1.ManagedBy + "-" + hostname,
		entries: map[types.NamespacedName]*entry{},
	}
	built, err := builder.ControllerManagedBy(mgr).
		Named("mcpbackend").
		Watches(&v1alpha1.MCPBackend{}, backendEvents()).
		WatchesMetadata(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(backendOfConfigMap)).
		WatchesRawSource(services.Source(func(q queue, key types.NamespacedName) {
			enqueue(q, key, backend.PriorityEdit)
		})).
		WatchesRawSource(policies.Source(r.enqueueGoverned)).
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error {
			requests = q
			return nil
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](
				50*time.Millisecond, 30*time.Second),
		}).
		Build(r)
	if err != nil {
		return err
	}
	r.exporter.Watches = &exportWatches{
		controller: built,
		informers:  mgr.GetCache(),
		synced:     map[*gateway.Gateway]bool{},
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done() // shutdown, or the end of leadership
		r.runner.ShutDown()
		return nil
	}))
}
