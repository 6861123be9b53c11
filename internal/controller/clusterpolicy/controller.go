package clusterpolicy

import (
	"context"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
)

// +kubebuilder:rbac:roleName=mcpadmit-policies,groups=mcpadmit.dev,resources=mcppolicies/status,verbs=update
// +kubebuilder:rbac:roleName=mcpadmit-policies,groups=admissionregistration.k8s.io,resources=validatingadmissionpolicies;validatingadmissionpolicybindings,verbs=list

// Options are the administrator's settings.
type Options struct {
	Enabled bool
	// Shard names this manager, if it handles only part of the fleet.
	Shard string
	// Namespaces are those in which this manager may read backends; none stands for all.
	Namespaces []string
	Metrics    *metrics.Policies
}

// reconciler writes the status of MCPPolicies.
type reconciler struct {
	Options
	set *Set
	// cached also writes. It holds this manager's backends.
	cached client.Client
	live   client.Reader
}

// Setup returns the set of policies, and adds the controller of their status to a manager.
// Unless it is enabled, the set stays empty.
func Setup(mgr manager.Manager, options Options) (*Set, error) {
	set := newSet()
	if !options.Enabled {
		return set, nil
	}
	own, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultTransform: cache.TransformStripManagedFields(),
	})
	if err != nil {
		return nil, err
	}
	if err := mgr.Add(manager.RunnableFunc(own.Start)); err != nil {
		return nil, err
	}
	served, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	changes := make(chan event.TypedGenericEvent[string], 1024)
	set.watcher = &watcher{
		cache: own, backends: mgr.GetCache(), live: mgr.GetAPIReader(), discovery: served,
		changed: func(name string) { changes <- event.TypedGenericEvent[string]{Object: name} },
	}

	return set, builder.ControllerManagedBy(mgr).
		Named("mcppolicy").
		WatchesRawSource(source.Channel(changes,
			handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, name string) []reconcile.Request {
				return []reconcile.Request{requestFor(name)}
			}))).
		Watches(&v1alpha1.MCPBackend{}, backendEvents()).
		Complete(&reconciler{Options: options, set: set, cached: mgr.GetClient(), live: mgr.GetAPIReader()})
}

func requestFor(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}

// countDelay lets one write of a policy's status cover the changes of many backends.
const countDelay = time.Second

// backendEvents has a policy counted again when the status of a backend says something new of it.
func backendEvents() handler.Funcs {
	policiesOf := func(object client.Object) []v1alpha1.AppliedPolicy {
		backend, _ := object.(*v1alpha1.MCPBackend)
		return backend.Status.Policies
	}
	recount := func(q queue, policies []v1alpha1.AppliedPolicy) {
		for _, applied := range policies {
			q.AddAfter(requestFor(applied.Name), countDelay)
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { recount(q, policiesOf(e.Object)) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { recount(q, policiesOf(e.Object)) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if was, is := policiesOf(e.ObjectOld), policiesOf(e.ObjectNew); !slices.Equal(was, is) {
				recount(q, slices.Concat(was, is))
			}
		},
	}
}

// lookAgain is the longest wait. Admission policies are not watched, and a shard's entry must be renewed.
const lookAgain = 30 * time.Second

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	c := r.set.get(req.Name)
	if c == nil {
		r.Metrics.Forget(req.Name)
		return reconcile.Result{}, nil
	}
	backends := &v1alpha1.MCPBackendList{}
	if err := r.cached.List(ctx, backends, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}
	observed := observation{shard: r.Shard, counts: count(c.Name, backends.Items), now: time.Now()}
	unused, err := r.unusedExceptions(ctx, c, backends.Items)
	if err != nil { // the rest of the status must not wait for this
		log.FromContext(ctx).Error(err, "The backends that exceptions name cannot be read")
	}
	observed.unusedExceptions = unused
	if c.object.Spec.RequireApproval {
		observed.isApprovalProtected, observed.admissionErr = r.isApprovalProtected(ctx)
	}

	updated := c.object.DeepCopy()
	updated.Status = buildStatus(c, observed)
	r.Metrics.Set(updated, observed.counts)
	if !equality.Semantic.DeepEqual(updated.Status, c.object.Status) {
		// After a conflict, the newer object brings another reconcile.
		if err := r.cached.Status().Update(ctx, updated); client.IgnoreNotFound(err) != nil &&
			!apierrors.IsConflict(err) {
			return reconcile.Result{}, err
		}
	}
	return reconcile.Result{RequeueAfter: lookAgain}, nil
}

// isApprovalProtected reports whether the admission policy of approval.requireVerb is installed,
// and bound so that it denies.
func (r *reconciler) isApprovalProtected(ctx context.Context) (bool, error) {
	marked := client.MatchingLabels{v1alpha1.ApproveVerbLabel: "true"}
	policies := &admissionv1.ValidatingAdmissionPolicyList{}
	bindings := &admissionv1.ValidatingAdmissionPolicyBindingList{}
	if err := r.live.List(ctx, policies, marked); err != nil {
		return false, err
	}
	if err := r.live.List(ctx, bindings, marked); err != nil {
		return false, err
	}
	for _, binding := range bindings.Items {
		isBound := slices.ContainsFunc(policies.Items, func(p admissionv1.ValidatingAdmissionPolicy) bool {
			return p.Name == binding.Spec.PolicyName
		})
		if isBound && slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny) {
			return true, nil
		}
	}
	return false, nil
}
