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
	"github.com/mcpadmit/mcpadmit/internal/gateway"
)

var errNotOurs = errors.New("the object belongs to someone else")

// read returns nil if the object does not exist, and errNotOurs if it is not the backend's.
func (e *Exporter) read(ctx context.Context, object *v1alpha1.MCPBackend, ref gateway.Ref) (*unstructured.Unstructured, error) {
	current := &unstructured.Unstructured{}
	current.SetGroupVersionKind(ref.Gateway().Kind)
	if err := e.Live.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, current); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if current.GetAnnotations()[gateway.OwnerAnnotation] != gateway.Owner(object) {
		return nil, errNotOurs
	}
	return current, nil
}

// chooser returns the names to allow, given those that are allowed now, or false to write nothing.
type chooser func(allowedNow []string) ([]string, bool)

// write replaces the whole spec. Applying would merge the list with what others have added.
// The export that it returns holds the object as the API server has it.
func (e *Exporter) write(ctx context.Context, object *v1alpha1.MCPBackend, entry v1alpha1.Gateway, choose chooser) (gateway.Export, error) {
	ref := gateway.RefOf(object, entry)
	var export gateway.Export
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := e.read(ctx, object, ref)
		if err != nil {
			return err
		}
		names, ok := choose(gateway.Allowed(entry, current))
		if !ok {
			return nil
		}
		export = gateway.Render(object, entry, names, current)
		if current == nil {
			return e.Writer.Create(ctx, export.Object)
		}
		rendered := export.Object
		export.Object = current
		merged := labels.Merge(current.GetLabels(), rendered.GetLabels())
		if equality.Semantic.DeepEqual(current.Object["spec"], rendered.Object["spec"]) && maps.Equal(merged, current.GetLabels()) {
			return nil
		}
		current.Object["spec"] = rendered.Object["spec"]
		current.SetLabels(merged)
		return e.Writer.Update(ctx, current)
	})
	if err != nil {
		return export, err
	}
	return export, e.Watch(ref.Gateway())
}

func (e *Exporter) delete(ctx context.Context, object *v1alpha1.MCPBackend, ref gateway.Ref) error {
	current, err := e.read(ctx, object, ref)
	if current != nil {
		err = e.Writer.Delete(ctx, current, client.Preconditions{UID: new(current.GetUID())})
	}
	if errors.Is(err, errNotOurs) || meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func explain(ref gateway.Ref, err error) result {
	switch {
	case errors.Is(err, errNotOurs):
		return result{v1alpha1.ReasonExportConflict, "The object exists and was not written for this backend, so it is left alone. Delete it, or choose another name."}
	case isCRDMissing(err):
		return result{v1alpha1.ReasonCRDMissing, fmt.Sprintf("The cluster does not serve %s in %s. Install the gateway's CRDs.", ref.Kind, ref.Gateway().Kind.GroupVersion())}
	case apierrors.IsForbidden(err):
		return result{v1alpha1.ReasonExportForbidden, fmt.Sprintf("Install the chart with gateways.%s.enabled=true. The API server said: %v", ref.Gateway().ChartValue, err)}
	}
	return result{v1alpha1.ReasonWriteFailed, "The API server said: " + err.Error()}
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

// gatewayObjection returns nil unless the gateway itself reports that the object is not in force.
func gatewayObjection(stored *unstructured.Unstructured) *result {
	condition, err := gateway.Objection(stored)
	if err != nil {
		return &result{v1alpha1.ReasonExportNotAccepted, "The status of the object cannot be read: " + err.Error()}
	}
	if condition == nil {
		return nil
	}
	report := fmt.Sprintf("The gateway reports %s=%s (%s): %s", condition.Type, condition.Status, condition.Reason, condition.Message)
	switch {
	case condition.ObservedGeneration != 0 && condition.ObservedGeneration < stored.GetGeneration():
		return &result{v1alpha1.ReasonPending, "The gateway refused an earlier version of the object, and has not reported on this one."}
	case condition.Type == "Attached":
		return &result{v1alpha1.ReasonExportNotAttached, "The policy restricts nothing. Check backendName, and that a route uses that backend. " + report}
	}
	return &result{v1alpha1.ReasonExportNotAccepted, "The policy may not be in force. Check that agentgateway is 1.1.0 or later. " + report}
}
