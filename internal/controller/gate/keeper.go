// Package gate writes the readiness gate of pods.
// A pod may serve several backends, and is let in once all of them agree.
package gate

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/discovery"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// +kubebuilder:rbac:roleName=mcpadmit-readiness-gates,groups="",resources=pods/status,verbs=patch

// Keeper reconciles the pods on whose gates backends have decided.
type Keeper struct {
	client client.Client
	events events.EventRecorder
	pods   *discovery.Cache

	mutex sync.Mutex
	// decided is by backend.
	decided map[types.NamespacedName][]backend.Gate
	// requests is nil until the controller starts.
	requests workqueue.TypedRateLimitingInterface[reconcile.Request]
}

// Setup adds the controller of readiness gates to a manager.
func Setup(mgr manager.Manager, pods *discovery.Cache) (*Keeper, error) {
	k := &Keeper{
		client: mgr.GetClient(), events: mgr.GetEventRecorder(v1alpha1.ManagedBy), pods: pods,
		decided: map[types.NamespacedName][]backend.Gate{},
	}
	if err := setupUncovered(mgr, pods); err != nil {
		return nil, err
	}
	return k, builder.ControllerManagedBy(mgr).
		Named("readinessgate").
		WatchesRawSource(source.Func(k.start)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4,
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](
				50*time.Millisecond, 30*time.Second),
		}).
		Complete(k)
}

func (k *Keeper) start(_ context.Context, requests workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.requests = requests
	for key, gates := range k.decided {
		k.enqueue(key.Namespace, gates)
	}
	return nil
}

// Set replaces what a backend has decided.
// The pods that it no longer decides on may have waited for it alone, so they are looked at too.
func (k *Keeper) Set(key types.NamespacedName, gates []backend.Gate) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.enqueue(key.Namespace, slices.Concat(k.decided[key], gates))
	k.decided[key] = gates
	if len(gates) == 0 {
		delete(k.decided, key)
	}
}

func (k *Keeper) enqueue(namespace string, gates []backend.Gate) {
	if k.requests == nil {
		return
	}
	for _, gate := range gates {
		k.requests.Add(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: gate.Pod}})
	}
}

const (
	// With the reason after it, a message fits an Event.
	maxMessageBytes = 900
	// lookAgain covers a backend that goes away before it has decided, which no event tells of.
	lookAgain = 5 * time.Second
)

// Reconcile implements reconcile.Reconciler.
func (k *Keeper) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	pod := k.pods.GatedPod(ctx, req.NamespacedName)
	if pod == nil || len(pod.TargetIDs) == 0 {
		return reconcile.Result{}, nil
	}
	wanted, isDecided := k.conditionFor(pod)
	if !isDecided {
		return reconcile.Result{RequeueAfter: lookAgain}, nil
	}
	if wanted == pod.Condition {
		return reconcile.Result{}, nil
	}

	object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name, UID: pod.UID}}
	err := k.patch(ctx, object, pod, wanted)
	switch {
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
	case apierrors.IsForbidden(err):
		k.events.Eventf(object, nil, corev1.EventTypeWarning, "ReadinessGateForbidden", "Check",
			"The pod waits for the readiness gate %s, but the manager may not patch pods/status. "+
				"Set the chart value readinessGates.enabled to true.", v1alpha1.ReadinessGate)
	case err != nil:
	case wanted.Status == corev1.ConditionTrue && wasOverruled(pod.Condition, wanted):
		k.events.Eventf(object, nil, corev1.EventTypeWarning, "ReadinessGateOpened", "Check",
			"%s Until now it was held back because of %s.", wanted.Message, pod.Condition.Reason)
	case wanted.Status == corev1.ConditionTrue:
		k.events.Eventf(object, nil, corev1.EventTypeNormal, "ReadinessGateOpened", "Check", "%s", wanted.Message)
	case wanted.Reason == v1alpha1.ReasonChecking:
		k.events.Eventf(object, nil, corev1.EventTypeNormal, "ReadinessGateHeld", "Check", "%s", wanted.Message)
	default:
		k.events.Eventf(object, nil, corev1.EventTypeWarning, "ReadinessGateHeld", "Check", "%s", wanted.Message)
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

// wasOverruled reports a pod that was held for a cause, and is let in without having passed.
func wasOverruled(before, after discovery.GateCondition) bool {
	return before.Status == corev1.ConditionFalse && before.Reason != v1alpha1.ReasonChecking &&
		after.Reason != v1alpha1.ReasonGatePassed
}

// conditionFor is False as soon as one backend holds the pod, and True once all let it in.
func (k *Keeper) conditionFor(pod *discovery.GatedPod) (_ discovery.GateCondition, isDecided bool) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	opened, isDecided := discovery.GateCondition{}, true
	byName := func(a, b types.NamespacedName) int { return strings.Compare(a.Name, b.Name) }
	for _, key := range slices.SortedFunc(maps.Keys(pod.TargetIDs), byName) {
		i := slices.IndexFunc(k.decided[key], func(gate backend.Gate) bool {
			return gate.TargetID == pod.TargetIDs[key]
		})
		if i < 0 {
			isDecided = false
			continue
		}
		gate := k.decided[key][i]
		message := safetext.Line("MCPBackend "+key.Name+": "+gate.Message, maxMessageBytes)
		if !gate.Open {
			return discovery.GateCondition{Status: corev1.ConditionFalse, Reason: gate.Reason, Message: message}, true
		}
		opened = discovery.GateCondition{Status: corev1.ConditionTrue, Reason: gate.Reason, Message: message}
	}
	return opened, isDecided
}

// patch names the version that was read, so that a cache that lags cannot make it close a gate that is open.
func (k *Keeper) patch(
	ctx context.Context, object *corev1.Pod, pod *discovery.GatedPod, wanted discovery.GateCondition,
) error {
	type condition struct {
		Type               string                 `json:"type"`
		Status             corev1.ConditionStatus `json:"status"`
		Reason             string                 `json:"reason"`
		Message            string                 `json:"message"`
		LastTransitionTime metav1.Time            `json:"lastTransitionTime,omitzero"`
	}
	set := condition{
		Type: v1alpha1.ReadinessGate, Status: wanted.Status, Reason: wanted.Reason, Message: wanted.Message,
	}
	if wanted.Status != pod.Condition.Status {
		set.LastTransitionTime = metav1.Now()
	}
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Conditions []condition `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Status.Conditions = pod.ResourceVersion, []condition{set}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return k.client.Status().Patch(ctx, object.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, body))
}
