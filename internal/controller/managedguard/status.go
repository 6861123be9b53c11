package managedguard

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/guardobjects"
)

func notReady(reason, format string, args ...any) metav1.Condition {
	return metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func notEnabled() metav1.Condition {
	return notReady(v1alpha1.ReasonGuardNotEnabled, "The operator may not run guards. "+
		"Set the chart value guard.enabled to true, which passes --guard-image, "+
		"or run the guard yourself and set spec.guard.mode to External.")
}

func conflict(object client.Object) metav1.Condition {
	return notReady(
		v1alpha1.ReasonGuardConflict,
		"%s exists and was not made for this MCPBackend, so it is left alone. If it belongs to a guard that you run, "+
			"set spec.guard.mode to External, or hand it over as the manual says. Otherwise delete it.",
		describe(object),
	)
}

func writeFailed(err error) metav1.Condition {
	return notReady(v1alpha1.ReasonWriteFailed,
		"The guard is not as it should be: %v. "+
			"Check spec.guard, quotas, admission policies and the manager's RBAC.", err)
}

// conditionOf says whether a Deployment serves. It names no count, so that a rollout costs few writes of the status.
func conditionOf(deployment *appsv1.Deployment, guard guardobjects.Guard) metav1.Condition {
	status := deployment.Status
	obstacle := obstacleOf(status)
	advice := fmt.Sprintf("%sSee kubectl get pods -n %s -l %s", obstacle, deployment.Namespace,
		metav1.FormatLabelSelector(deployment.Spec.Selector))
	isObserved := status.ObservedGeneration >= deployment.Generation
	isUpdated := isObserved && status.UpdatedReplicas == status.Replicas

	ready := metav1.Condition{Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonGuardServing}
	ready.Message = "The guard enforces the catalog."
	if guard.Spec.Audit {
		ready.Message = "The guard only audits, and refuses nothing."
	}
	switch {
	case status.AvailableReplicas == 0:
		return notReady(v1alpha1.ReasonGuardUnavailable, "No pod of the guard is available. %s", advice)
	case isObserved && obstacle != "":
		ready.Reason = v1alpha1.ReasonGuardUpdateStalled
		ready.Message = "The guard's older pods serve, and new ones do not start. " + advice
	case !isUpdated:
		ready.Reason = v1alpha1.ReasonGuardUpdating
		ready.Message = "The guard serves, and its pods are being replaced."
	case len(guard.Spec.Callers) == 0:
		ready.Message += " Callers can still go around it, unless you set spec.guard.callers or have a NetworkPolicy."
	case len(guard.Upstream.PodSelector) == 0:
		ready.Message += " The server is not a Service of this namespace, so close the way around the guard yourself."
	}
	return ready
}

// obstacleOf returns what the Deployment says keeps its pods from starting, or "".
func obstacleOf(status appsv1.DeploymentStatus) (obstacle string) {
	for _, c := range status.Conditions {
		cannotCreate := c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue
		isOverdue := c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse
		if cannotCreate || isOverdue {
			obstacle += strings.TrimSuffix(c.Message, ".") + ". "
		}
	}
	return obstacle
}
