package gate

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/discovery"
)

const (
	// uncoveredPatience lets a Service and a backend that are applied together with a workload arrive.
	uncoveredPatience = 10 * time.Second
	// remindAfter keeps the Event from expiring, and notices a backend that has been deleted.
	remindAfter = 5 * time.Minute
)

// uncovered tells the gated pods that no backend covers why they wait.
type uncovered struct {
	live   client.Reader
	events events.EventRecorder
	pods   *discovery.Cache
}

func setupUncovered(mgr manager.Manager, pods *discovery.Cache) error {
	waiting := func(_ context.Context, requests workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		return pods.OnWaitingPod(func(key types.NamespacedName) {
			requests.AddAfter(reconcile.Request{NamespacedName: key}, uncoveredPatience)
		})
	}
	return builder.ControllerManagedBy(mgr).
		Named("uncoveredpod").
		WatchesRawSource(source.Func(waiting)).
		Complete(&uncovered{live: mgr.GetAPIReader(), events: mgr.GetEventRecorder(v1alpha1.ManagedBy), pods: pods})
}

// Reconcile implements reconcile.Reconciler.
func (u *uncovered) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	pod := u.pods.GatedPod(ctx, req.NamespacedName)
	if pod == nil {
		return reconcile.Result{}, nil
	}
	if len(pod.TargetIDs) > 0 {
		return reconcile.Result{RequeueAfter: remindAfter}, nil
	}
	why, err := u.pods.WhyUncovered(ctx, req.NamespacedName, u.live)
	if err != nil {
		return reconcile.Result{}, err
	}
	if why != "" {
		object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name, UID: pod.UID}}
		u.events.Eventf(object, nil, corev1.EventTypeWarning, "ReadinessGateUncovered", "Check",
			"The pod waits for the readiness gate %s, which nothing will open. %s", v1alpha1.ReadinessGate, why)
	}
	return reconcile.Result{RequeueAfter: remindAfter}, nil
}
