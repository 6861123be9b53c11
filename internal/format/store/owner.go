package store

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// BelongsTo reports whether an object that is named after a backend is its own, or one that it may adopt. A restore
// from backup leaves the operator's label, and either no owner or an earlier object of the backend's name.
func BelongsTo(object metav1.Object, backend *v1alpha1.MCPBackend) bool {
	if metav1.IsControlledBy(object, backend) {
		return true
	}
	if object.GetLabels()[v1alpha1.ManagedByLabel] != v1alpha1.ManagedBy {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return true
	}
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	return kind.Group == v1alpha1.GroupVersion.Group && kind.Kind == v1alpha1.Kind && owner.Name == backend.Name
}

// ErrNotOurs is the error for a ConfigMap that does not belong to the backend that it is named after.
var ErrNotOurs = errors.New("the ConfigMap was not made for this backend")

// SetOwner makes a backend the controller of an object, in place of any other.
func SetOwner(object metav1.Object, backend *v1alpha1.MCPBackend) {
	if metav1.IsControlledBy(object, backend) {
		return
	}
	others := slices.DeleteFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.Kind == v1alpha1.Kind && owner.Name == backend.Name || ptr.Deref(owner.Controller, false)
	})
	object.SetOwnerReferences(append(others, metav1.OwnerReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind, Name: backend.Name, UID: backend.UID,
		Controller: new(true),
	}))
}
