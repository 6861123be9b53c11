// Package v1alpha1 holds the MCPBackend and MCPPolicy APIs.
// +kubebuilder:object:generate=true
// +groupName=mcpadmit.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version.
var GroupVersion = schema.GroupVersion{Group: "mcpadmit.dev", Version: "v1alpha1"}

// Kind is the kind of an MCPBackend.
const Kind = "MCPBackend"

// PolicyKind is the kind of an MCPPolicy.
const PolicyKind = "MCPPolicy"

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &MCPBackend{}, &MCPBackendList{}, &MCPPolicy{}, &MCPPolicyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// Every object that the operator writes has this label. It watches no others.
const (
	ManagedByLabel = "app.kubernetes.io/managed-by"
	ManagedBy      = "mcpadmit"
)

// ApproveVerbLabel marks the ValidatingAdmissionPolicy that guards approvals, and its binding.
// It is "true" if they cover all namespaces.
const ApproveVerbLabel = "mcpadmit.dev/approve-verb"
