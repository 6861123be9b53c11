package export

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
)

// finalizer is on a backend only while it has an export with the deletion policy Delete.
const finalizer = "mcpadmit.dev/delete-exports"

// maxLeftovers keeps the status within its bound while deletions fail.
const maxLeftovers = 48

func (e *Exporter) deletesAnExport(object *v1alpha1.MCPBackend) bool {
	return slices.ContainsFunc(object.Spec.Gateways, func(entry v1alpha1.Gateway) bool {
		return entry.DeletionPolicy == v1alpha1.Delete && e.reaches(object, gateway.RefOf(object, entry))
	})
}

func (e *Exporter) syncFinalizer(ctx context.Context, object *v1alpha1.MCPBackend, needed bool) error {
	if controllerutil.ContainsFinalizer(object, finalizer) == needed {
		return nil
	}
	patched := object.DeepCopy()
	if needed {
		controllerutil.AddFinalizer(patched, finalizer)
	} else {
		controllerutil.RemoveFinalizer(patched, finalizer)
	}
	if err := e.Writer.Patch(ctx, patched,
		client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	*object = *patched
	return nil
}

// remove applies the deletion policy of the objects that no entry names any more,
// and returns those that could not be deleted.
func (e *Exporter) remove(
	ctx context.Context, object *v1alpha1.MCPBackend, exported []v1alpha1.GatewayStatus, wanted []v1alpha1.Gateway,
) []v1alpha1.GatewayStatus {
	var leftovers []v1alpha1.GatewayStatus
	for _, s := range exported {
		ref := gateway.RefIn(s)
		stays := slices.ContainsFunc(wanted, func(entry v1alpha1.Gateway) bool {
			return gateway.RefOf(object, entry) == ref
		})
		if stays || s.DeletionPolicy != v1alpha1.Delete || !e.reaches(object, ref) || ref.Gateway() == nil {
			continue
		}
		err := e.delete(ctx, object, ref)
		// What the operator never had the right to write needs no deleting.
		if err != nil && (s.Written || !apierrors.IsForbidden(err)) && len(leftovers) < maxLeftovers {
			r := explain(ref, err)
			leftover := statusOf(ref, s.DeletionPolicy, result{r.reason, "It could not be deleted. " + r.message})
			leftover.Written = s.Written
			leftovers = append(leftovers, leftover)
		}
	}
	return leftovers
}

func wasWritten(exported []v1alpha1.GatewayStatus, ref gateway.Ref) bool {
	return slices.ContainsFunc(exported, func(s v1alpha1.GatewayStatus) bool {
		return s.Written && gateway.RefIn(s) == ref
	})
}

// Finalize deletes the exports that must not outlive a deleted backend, and returns those that could not be deleted.
// If there are none, it removes the finalizer. The garbage collector takes its ConfigMaps.
func (e *Exporter) Finalize(ctx context.Context, object *v1alpha1.MCPBackend) ([]v1alpha1.GatewayStatus, error) {
	if !controllerutil.ContainsFinalizer(object, finalizer) {
		return nil, nil
	}
	// The spec's policy is newer than the status's.
	var current []v1alpha1.GatewayStatus
	for _, entry := range object.Spec.Gateways {
		ref := gateway.RefOf(object, entry)
		s := statusOf(ref, entry.DeletionPolicy, result{})
		s.Written = wasWritten(object.Status.Gateways, ref)
		current = append(current, s)
	}
	leftovers := slices.Concat(e.remove(ctx, object, object.Status.Gateways, object.Spec.Gateways),
		e.remove(ctx, object, current, nil))
	if len(leftovers) > 0 {
		return leftovers, nil
	}
	return nil, e.syncFinalizer(ctx, object, false)
}
