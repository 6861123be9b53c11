// Package managedguard runs the guards that backends ask for in spec.guard.
// It is a controller of its own, so that no write of a Deployment delays a catalog.
package managedguard

import (
	"context"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/guardobjects"
)

// Keeper writes the objects of guards. The backend's reconciler tells it what is wanted, and writes the status.
type Keeper struct {
	client   client.Client
	live     client.Reader
	settings guardobjects.Settings
	// wake is called when a guard's condition has changed.
	wake func(types.NamespacedName)

	mutex    sync.Mutex
	backends map[types.NamespacedName]*tracked
	// requests is nil until the controller starts, and for ever if guards are not enabled.
	requests workqueue.TypedRateLimitingInterface[reconcile.Request]
}

// tracked is replaced when something else is wanted.
type tracked struct {
	owner types.UID
	// guard is nil if the backend is to have none.
	guard *guardobjects.Guard
	// ready is zero until the guard has been reconciled.
	ready metav1.Condition
}

// Setup adds the controller to a manager. Without an image it adds none, since the manager then lacks the rights.
func Setup(mgr manager.Manager, settings guardobjects.Settings, wake func(types.NamespacedName)) (*Keeper, error) {
	k := &Keeper{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), settings: settings, wake: wake,
		backends: map[types.NamespacedName]*tracked{},
	}
	if !k.isEnabled() {
		return k, nil
	}
	built := builder.ControllerManagedBy(mgr).
		Named("guard").
		WatchesRawSource(source.Func(k.start)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4,
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](
				50*time.Millisecond, 30*time.Second),
		})
	owner := handler.EnqueueRequestForOwner(mgr.GetScheme(), mgr.GetRESTMapper(), &v1alpha1.MCPBackend{})
	for _, kind := range Kinds() {
		built = built.Watches(kind, owner)
	}
	return k, built.Complete(k)
}

func (k *Keeper) isEnabled() bool { return k.settings.Image != "" }

func (k *Keeper) start(_ context.Context, requests workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.requests = requests
	for key := range k.backends {
		requests.Add(reconcile.Request{NamespacedName: key})
	}
	return nil
}

// set says which guard a backend is to have, if any. It returns its condition, or zero until that is known.
func (k *Keeper) set(backend *v1alpha1.MCPBackend, guard *guardobjects.Guard) metav1.Condition {
	key := client.ObjectKeyFromObject(backend)
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if known := k.backends[key]; known != nil && known.owner == backend.UID && reflect.DeepEqual(known.guard, guard) {
		return known.ready
	}
	k.backends[key] = &tracked{owner: backend.UID, guard: guard}
	if k.requests != nil {
		k.requests.Add(reconcile.Request{NamespacedName: key})
	}
	return metav1.Condition{}
}

// Forget leaves a backend's objects as they are: to the garbage collector, or to another shard.
func (k *Keeper) Forget(key types.NamespacedName) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	delete(k.backends, key)
}

// lookAgain covers an object of someone else's, whose removal no watch tells of.
const lookAgain = 10 * time.Second

// Reconcile implements reconcile.Reconciler.
func (k *Keeper) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	k.mutex.Lock()
	wanted := k.backends[req.NamespacedName]
	k.mutex.Unlock()
	if wanted == nil {
		return reconcile.Result{}, nil
	}
	owner := &v1alpha1.MCPBackend{
		ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name, UID: wanted.owner},
	}
	if wanted.guard == nil {
		return reconcile.Result{}, k.prune(ctx, owner, nil)
	}

	ready, err := k.ensure(ctx, owner, *wanted.guard)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil // the cache is behind
	}
	if err != nil {
		ready = writeFailed(err)
	}
	k.report(req.NamespacedName, wanted, ready)
	if ready.Reason == v1alpha1.ReasonGuardConflict {
		return reconcile.Result{RequeueAfter: lookAgain}, nil
	}
	return reconcile.Result{}, err
}

func (k *Keeper) report(key types.NamespacedName, wanted *tracked, ready metav1.Condition) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if wanted.ready != ready {
		wanted.ready = ready
		k.wake(key)
	}
}
