package status

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// setGuard adds an Event if the guard fails in a new way. A new guard has no pod at first, which is no failure.
func (b *builder) setGuard(guard *v1alpha1.GuardStatus, ready metav1.Condition) {
	b.Status.Guard = guard
	was := b.condition(v1alpha1.ConditionGuardReady)
	switch {
	case guard == nil:
		meta.RemoveStatusCondition(&b.Status.Conditions, v1alpha1.ConditionGuardReady)
	case ready.Reason != "":
		isFailing := ready.Status == statusFalse || ready.Reason == v1alpha1.ReasonGuardUpdateStalled
		isStarting := ready.Reason == v1alpha1.ReasonGuardUnavailable && (was == nil || was.Status != statusTrue)
		if isFailing && !isStarting && (was == nil || was.Reason != ready.Reason) {
			b.Events = append(b.Events, Event{Warning: true, Reason: ready.Reason, Note: ready.Message})
		}
		b.set(v1alpha1.ConditionGuardReady, state{ready.Status, ready.Reason, ready.Message})
	case was == nil:
		b.set(v1alpha1.ConditionGuardReady, state{statusUnknown, v1alpha1.ReasonPending, "The guard is being set up."})
	}
}
