package export

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// conflictError is about an object that exists, and is not the backend's.
type conflictError struct {
	wantedBy *v1alpha1.MCPBackend
	existing *unstructured.Unstructured
}

func isConflict(err error) bool {
	_, ok := errors.AsType[*conflictError](err)
	return ok
}

// Error never advises deleting the object, which would open or break its owner's gateway.
func (e *conflictError) Error() string {
	advice := "Choose another name."
	if name, prefix := e.existing.GetName(), prefixOf(e.wantedBy); !strings.HasPrefix(name, prefix) {
		advice = "Choose another name, such as " + safetext.Bound(prefix+name, 120) + "."
	}
	if owner := e.existing.GetAnnotations()[gateway.OwnerAnnotation]; owner != "" {
		return fmt.Sprintf("The object belongs to the MCPBackend %s, so it is left alone. %s",
			safetext.Quote(owner), advice)
	}
	return fmt.Sprintf("The object was written by %s and belongs to no MCPBackend, so it is left alone. "+
		"%s Its owner can hand it over with the annotation %s=%s.",
		writerOf(e.existing), advice, gateway.OwnerAnnotation, gateway.Owner(e.wantedBy))
}

// writerOf names the field manager that has set the spec, such as helm.
func writerOf(object *unstructured.Unstructured) string {
	for _, entry := range object.GetManagedFields() {
		if entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:spec"`) {
			return safetext.Quote(entry.Manager)
		}
	}
	return "someone else"
}
