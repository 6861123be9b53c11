package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/gateway"
)

// exportFinalizer is on a backend only while it has an export with the deletion policy Delete.
const exportFinalizer = "mcpadmit.dev/delete-exports"

// maxLeftovers keeps the status within its bound while deletions fail.
const maxLeftovers = 48

func (r *Reconciler) deletesAnExport(backend *v1alpha1.MCPBackend) bool {
	return slices.ContainsFunc(backend.Spec.Gateways, func(entry v1alpha1.Gateway) bool {
		return entry.DeletionPolicy == v1alpha1.Delete && r.mayExport(backend, gateway.RefOf(backend, entry))
	})
}

func (r *Reconciler) syncFinalizer(ctx context.Context, backend *v1alpha1.MCPBackend, needed bool) error {
	if controllerutil.ContainsFinalizer(backend, exportFinalizer) == needed {
		return nil
	}
	patched := backend.DeepCopy()
	if controllerutil.RemoveFinalizer(patched, exportFinalizer); needed {
		controllerutil.AddFinalizer(patched, exportFinalizer)
	}
	if err := r.cached.Patch(ctx, patched, client.MergeFromWithOptions(backend, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	*backend = *patched
	return nil
}

// removeExports applies the deletion policy of the objects that no entry names any more, and returns those that resisted.
func (r *Reconciler) removeExports(ctx context.Context, backend *v1alpha1.MCPBackend, exported []v1alpha1.GatewayStatus, wanted []v1alpha1.Gateway) []v1alpha1.GatewayStatus {
	var leftovers []v1alpha1.GatewayStatus
	for _, s := range exported {
		ref := refOf(s)
		stays := slices.ContainsFunc(wanted, func(entry v1alpha1.Gateway) bool { return gateway.RefOf(backend, entry) == ref })
		if stays || s.DeletionPolicy != v1alpha1.Delete || !r.mayExport(backend, ref) {
			continue
		}
		// What the operator never had the right to write needs no deleting.
		if err := r.deleteExport(ctx, backend, ref); err != nil && (s.Written || !apierrors.IsForbidden(err)) && len(leftovers) < maxLeftovers {
			reason, message := explainExport(ref, err)
			leftover := gatewayStatus(ref, s.DeletionPolicy, reason, "It could not be deleted. "+message)
			leftover.Written = s.Written
			leftovers = append(leftovers, leftover)
		}
	}
	return leftovers
}

func wasWritten(exported []v1alpha1.GatewayStatus, ref gateway.Ref) bool {
	return slices.ContainsFunc(exported, func(s v1alpha1.GatewayStatus) bool { return s.Written && refOf(s) == ref })
}

func (r *Reconciler) deleteExport(ctx context.Context, backend *v1alpha1.MCPBackend, ref gateway.Ref) error {
	object, err := r.readExport(ctx, backend, ref)
	if object != nil {
		err = r.cached.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())})
	}
	if errors.Is(err, errNotOurExport) || meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// finalize deletes the exports that must not outlive a deleted backend. The garbage collector takes its ConfigMaps.
func (r *Reconciler) finalize(ctx context.Context, backend *v1alpha1.MCPBackend) error {
	if !controllerutil.ContainsFinalizer(backend, exportFinalizer) {
		return nil
	}
	// The spec's policy is newer than the status's.
	leftovers := r.removeExports(ctx, backend, backend.Status.Gateways, backend.Spec.Gateways)
	var current []v1alpha1.GatewayStatus
	for _, entry := range backend.Spec.Gateways {
		s := gatewayStatus(gateway.RefOf(backend, entry), entry.DeletionPolicy, "", "")
		s.Written = wasWritten(backend.Status.Gateways, refOf(s))
		current = append(current, s)
	}
	if leftovers = append(leftovers, r.removeExports(ctx, backend, current, nil)...); len(leftovers) > 0 {
		first := leftovers[0]
		notice{warning: true, reason: first.Reason, note: refOf(first).String() + ": " + first.Message}.record(r.events, backend)
		return fmt.Errorf("%s: %s", refOf(first), first.Message)
	}
	return r.syncFinalizer(ctx, backend, false)
}
