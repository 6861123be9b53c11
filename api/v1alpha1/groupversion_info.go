// Package v1alpha1 holds the MCPBackend API.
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

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &MCPBackend{}, &MCPBackendList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// Every object that the operator writes has this label. It watches no others.
const (
	ManagedByLabel = "app.kubernetes.io/managed-by"
	ManagedBy      = "mcpadmit"
)
