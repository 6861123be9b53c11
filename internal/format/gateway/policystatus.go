package gateway

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// policyObject is the part of a Gateway API policy in which its controller reports.
type policyObject struct {
	Status struct {
		Ancestors []struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"ancestors"`
	} `json:"status"`
}

func agentgatewayObjection(stored *unstructured.Unstructured) *Objection {
	condition, err := failedCondition(stored)
	if err != nil {
		return &Objection{v1alpha1.ReasonExportNotAccepted, "The status of the object cannot be read: " + err.Error()}
	}
	if condition == nil {
		return nil
	}
	report := fmt.Sprintf("The gateway reports %s=%s (%s): %s", condition.Type, condition.Status, condition.Reason,
		condition.Message)
	switch {
	case condition.ObservedGeneration != 0 && condition.ObservedGeneration < stored.GetGeneration():
		return &Objection{
			v1alpha1.ReasonPending,
			"The gateway refused an earlier version of the object, and has not reported on this one.",
		}
	case condition.Type == "Attached":
		return &Objection{
			v1alpha1.ReasonExportNotAttached,
			"The policy restricts nothing. Check backendName, and that a route uses that backend. " + report,
		}
	}
	return &Objection{
		v1alpha1.ReasonExportNotAccepted,
		"The policy may not be in force. Check that agentgateway is 1.1.0 or later. " + report,
	}
}

// failedCondition returns a condition in which the gateway says that a policy is not in force, or nil.
func failedCondition(object *unstructured.Unstructured) (*metav1.Condition, error) {
	var policy policyObject
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &policy); err != nil {
		return nil, err
	}
	for _, ancestor := range policy.Status.Ancestors {
		for _, condition := range ancestor.Conditions {
			if condition.Type != "Accepted" && condition.Type != "Attached" {
				continue
			}
			// The policy has one rule, so a part that is invalid is that rule.
			if condition.Status == metav1.ConditionFalse || condition.Reason == "PartiallyValid" {
				return &condition, nil
			}
		}
	}
	return nil, nil
}
