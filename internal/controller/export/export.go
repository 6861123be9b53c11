// Package export keeps gateways' objects in line with a backend's catalog.
package export

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Exporter writes the gateway objects of all backends.
type Exporter struct {
	Writer client.Writer
	Live   client.Reader
	Grants []Grant
	// Settle is how long to wait before new tools are added to a gateway object.
	Settle  time.Duration
	Watches Watches
}

// Watches are on the objects of gateways, so that hand edits are repaired at once.
type Watches interface {
	// Start is called once an object of a gateway is known to exist.
	Start(*gateway.Gateway) error
	HasSynced(*gateway.Gateway) bool
}

// Exports is what is known of one backend's objects.
type Exports struct {
	Statuses []v1alpha1.GatewayStatus
	// NeedsRetry is true if another Sync may help, and SettlesAt, unless zero, is when additions are due.
	NeedsRetry bool
	SettlesAt  time.Time

	settlers map[gateway.Ref]*settler
}

// Sync brings each object in line with what is allowed. It may change the finalizers of object.
func (e *Exporter) Sync(
	ctx context.Context, object *v1alpha1.MCPBackend, previous Exports, allowed backend.Allowance, now time.Time,
) Exports {
	next := Exports{
		Statuses: e.remove(ctx, object, previous.Statuses, object.Spec.Gateways), settlers: map[gateway.Ref]*settler{},
	}
	// The finalizer comes before any object that it must delete.
	finalizerErr := e.syncFinalizer(ctx, object, len(next.Statuses) > 0 || e.deletesAnExport(object))

	for _, entry := range object.Spec.Gateways {
		ref := gateway.RefOf(object, entry)
		if next.settlers[ref] != nil {
			next.Statuses = append(next.Statuses, statusOf(ref, v1alpha1.Retain, result{
				v1alpha1.ReasonExportConflict, "An earlier entry names the same object. Give this one another name.",
			}))
			continue
		}
		settling := previous.settlers[ref]
		if settling == nil {
			settling = &settler{}
		}
		next.settlers[ref] = settling

		var r result
		wasWatched := e.Watches.HasSynced(ref.Gateway())
		isExported := wasWritten(previous.Statuses, ref)
		switch refusal := e.refusal(object, entry); {
		case refusal != "":
			var isOwn bool
			r, isOwn = e.withoutGrant(ctx, object, ref, allowed, refusal, isExported)
			isExported = isExported || isOwn
		case !allowed.Confirmed:
			r = e.tighten(ctx, object, entry, allowed.Refuses)
		default:
			settling.exempt(allowed.Settled)
			names, due := settling.next(allowed.Names, now, e.Settle)
			r = e.export(ctx, object, entry, settling, names, due.IsZero())
			if !isWriteFailure(r.reason) {
				next.SettlesAt = backend.Earliest(next.SettlesAt, due)
			}
		}
		if isExported && r.reason == v1alpha1.ReasonExportForbidden {
			r.message = frozen + r.message
		}
		if finalizerErr != nil && entry.DeletionPolicy == v1alpha1.Delete && r.reason == v1alpha1.ReasonExported &&
			!apierrors.IsConflict(finalizerErr) {
			r = explain(ref, finalizerErr)
		}
		// An object that is deleted before its watch has synced causes no event.
		next.NeedsRetry = next.NeedsRetry || settling.written && !wasWatched
		status := statusOf(ref, entry.DeletionPolicy, r)
		status.Written = settling.written || isExported
		next.Statuses = append(next.Statuses, status)
	}
	hasFailed := func(s v1alpha1.GatewayStatus) bool { return isWriteFailure(s.Reason) }
	next.NeedsRetry = next.NeedsRetry || finalizerErr != nil || slices.ContainsFunc(next.Statuses, hasFailed)
	return next
}

func isWriteFailure(reason string) bool {
	return slices.Contains([]string{
		v1alpha1.ReasonCRDMissing, v1alpha1.ReasonExportForbidden, v1alpha1.ReasonExportFrozen,
		v1alpha1.ReasonExportConflict, v1alpha1.ReasonWriteFailed,
	}, reason)
}

// result is how one object fared.
type result struct{ reason, message string }

func statusOf(ref gateway.Ref, policy v1alpha1.DeletionPolicy, r result) v1alpha1.GatewayStatus {
	return v1alpha1.GatewayStatus{
		Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, DeletionPolicy: policy,
		Reason: r.reason, Message: safetext.Line(r.message, rule.MaxMessageBytes),
	}
}

func (e *Exporter) export(
	ctx context.Context, object *v1alpha1.MCPBackend, entry v1alpha1.Gateway, settling *settler,
	names []string, allOfThem bool,
) result {
	export, stored, err := e.write(ctx, object, entry, func([]string) ([]string, bool) { return names, true })
	if err != nil {
		return explain(gateway.RefOf(object, entry), err)
	}
	settling.wrote(names, allOfThem)
	objection := gateway.ObjectionTo(entry, stored)
	switch {
	case objection != nil:
		return result{objection.Reason, objection.Message}
	case len(export.Denied) > 0:
		return result{
			v1alpha1.ReasonExportIncomplete, fmt.Sprintf("The object denies %d of the admitted tools, such as %s. %s",
				len(export.Denied), safetext.Quote(export.Denied[0]), export.Why),
		}
	case !allOfThem:
		return result{
			v1alpha1.ReasonSettling, "Excluded tools are already denied. New tools are added after a short delay " +
				"(--export-settle), so that the gateway gets them in one update.",
		}
	}
	return result{reason: v1alpha1.ReasonExported}
}

// tighten takes names from an object that exists already, and otherwise leaves it as it is.
func (e *Exporter) tighten(
	ctx context.Context, object *v1alpha1.MCPBackend, entry v1alpha1.Gateway, refuses func(string) bool,
) result {
	_, stored, err := e.write(ctx, object, entry, func(allowedNow []string) ([]string, bool) {
		return slices.DeleteFunc(slices.Clone(allowedNow), refuses), slices.ContainsFunc(allowedNow, refuses)
	})
	if err != nil {
		return explain(gateway.RefOf(object, entry), err)
	}
	if objection := gateway.ObjectionTo(entry, stored); objection != nil {
		return result{objection.Reason, objection.Message}
	}
	return result{
		v1alpha1.ReasonPending, "No check has succeeded yet. Until one does, the object is not created. " +
			"If it already exists, tools can be removed from it but not added.",
	}
}
