package store

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// BelongsTo reports whether a ConfigMap that is named after a backend is its own, or one that it may adopt. A restore
// from backup leaves the operator's label, and either no owner or an earlier object of the backend's name.
func BelongsTo(configMap metav1.Object, backend *v1alpha1.MCPBackend) bool {
	if metav1.IsControlledBy(configMap, backend) {
		return true
	}
	if configMap.GetLabels()[v1alpha1.ManagedByLabel] != v1alpha1.ManagedBy {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(configMap)
	if owner == nil {
		return true
	}
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	return kind.Group == v1alpha1.GroupVersion.Group && kind.Kind == v1alpha1.Kind && owner.Name == backend.Name
}

// ErrNotOurs is the error for a ConfigMap that does not belong to the backend that it is named after.
var ErrNotOurs = errors.New("the ConfigMap was not made for this backend")
