package gateway

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// policyObject is the part of a Gateway API policy in which its controller reports.
type policyObject struct {
	Status struct {
		Ancestors []struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"ancestors"`
	} `json:"status"`
}

// Objection returns a condition in which the gateway says that an exported policy is not in force, or nil.
// An object without such a status has none.
func Objection(object *unstructured.Unstructured) (*metav1.Condition, error) {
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
