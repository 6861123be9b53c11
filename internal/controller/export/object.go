package export

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
)

// read returns nil if the object does not exist, and a *conflictError if it is not the backend's.
func (e *Exporter) read(
	ctx context.Context, object *v1alpha1.MCPBackend, ref gateway.Ref,
) (*unstructured.Unstructured, error) {
	current := &unstructured.Unstructured{}
	current.SetGroupVersionKind(ref.Gateway().Kind)
	if err := e.Live.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, current); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if current.GetAnnotations()[gateway.OwnerAnnotation] != gateway.Owner(object) {
		return nil, &conflictError{wantedBy: object, existing: current}
	}
	return current, nil
}

// chooser returns the names to allow, given those that are allowed now, or false to write nothing.
type chooser func(allowedNow []string) ([]string, bool)

// write replaces the whole spec. Applying would merge the list with what others have added.
// It also returns the object as the API server has it, which is nil if there is none.
func (e *Exporter) write(
	ctx context.Context, object *v1alpha1.MCPBackend, entry v1alpha1.Gateway, choose chooser,
) (export gateway.Export, stored *unstructured.Unstructured, err error) {
	ref := gateway.RefOf(object, entry)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		stored, err = e.read(ctx, object, ref)
		if err != nil {
			return err
		}
		names, ok := choose(gateway.Allowed(entry, stored))
		if !ok {
			return nil
		}
		export = gateway.Render(object, entry, names, stored)
		if stored == nil {
			stored = export.Object.DeepCopy()
			return e.Writer.Create(ctx, stored)
		}
		return e.update(ctx, stored, export.Object)
	})
	if err != nil {
		return gateway.Export{}, nil, err
	}
	return export, stored, e.Watches.Start(ref.Gateway())
}

// update gives the stored object the rendered spec and labels, unless it has them.
func (e *Exporter) update(ctx context.Context, stored, rendered *unstructured.Unstructured) error {
	merged := labels.Merge(stored.GetLabels(), rendered.GetLabels())
	if equality.Semantic.DeepEqual(stored.Object["spec"], rendered.Object["spec"]) &&
		maps.Equal(merged, stored.GetLabels()) {
		return nil
	}
	stored.Object["spec"] = rendered.Object["spec"]
	stored.SetLabels(merged)
	return e.Writer.Update(ctx, stored)
}

func (e *Exporter) delete(ctx context.Context, object *v1alpha1.MCPBackend, ref gateway.Ref) error {
	current, err := e.read(ctx, object, ref)
	if current != nil {
		err = e.Writer.Delete(ctx, current, client.Preconditions{UID: new(current.GetUID())})
	}
	if isConflict(err) || meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func explain(ref gateway.Ref, err error) result {
	switch {
	case isConflict(err):
		return result{v1alpha1.ReasonExportConflict, err.Error()}
	case isCRDMissing(err):
		return result{
			v1alpha1.ReasonCRDMissing, fmt.Sprintf("The cluster does not serve %s in %s. Install the gateway's CRDs.",
				ref.Kind, ref.Gateway().Kind.GroupVersion()),
		}
	case apierrors.IsForbidden(err):
		return result{
			v1alpha1.ReasonExportForbidden,
			fmt.Sprintf("The manager may not write the object. Install the chart with gateways.%s.enabled=true. "+
				"The API server said: %v", ref.Gateway().ChartValue, err),
		}
	}
	return result{v1alpha1.ReasonWriteFailed, "The object could not be written. The API server said: " + err.Error()}
}

// isCRDMissing also recognises a CRD that was removed, or is being removed, after the client learned of it.
func isCRDMissing(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return meta.IsNoMatchError(err)
	}
	// A missing namespace or object is named in the details, and a missing resource is not.
	details := status.ErrStatus.Details
	isUnserved := apierrors.IsNotFound(err) && (details == nil || details.Name == "")
	return isUnserved || strings.Contains(status.ErrStatus.Message, "custom resource definition is terminating")
}
