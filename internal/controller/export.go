package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/gateway"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// ExportGrant lets the backends of one namespace write gateway objects in another.
type ExportGrant struct{ From, To string }

// ParseExportGrant reads "FROM=TO". FROM may be "*".
func ParseExportGrant(text string) (ExportGrant, error) {
	from, to, _ := strings.Cut(text, "=")
	if from == "" || to == "" || to == "*" {
		return ExportGrant{}, fmt.Errorf("%q is not FROM=TO, such as shop=mcp-gateway or *=mcp-gateway", text)
	}
	return ExportGrant{From: from, To: to}, nil
}

func (r *Reconciler) mayExport(backend *v1alpha1.MCPBackend, ref gateway.Ref) bool {
	return ref.Namespace == backend.Namespace || slices.ContainsFunc(r.options.ExportGrants, func(grant ExportGrant) bool {
		return (grant.From == "*" || grant.From == backend.Namespace) && grant.To == ref.Namespace
	})
}

var errNotOurExport = errors.New("the object belongs to someone else")

// export brings each gateway's object in line with the catalog. It returns false if a retry is needed.
func (r *Reconciler) export(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked, next *alarm) bool {
	statuses := r.removeExports(ctx, backend, t.status.Gateways, backend.Spec.Gateways)
	// The finalizer comes before any object that it must delete.
	finalizerErr := r.syncFinalizer(ctx, backend, len(statuses) > 0 || r.deletesAnExport(backend))

	states := map[gateway.Ref]*exportState{}
	for _, entry := range backend.Spec.Gateways {
		ref := gateway.RefOf(backend, entry)
		if states[ref] != nil {
			statuses = append(statuses, gatewayStatus(ref, v1alpha1.Retain, v1alpha1.ReasonExportConflict, "An earlier entry names the same object. Give this one another name."))
			continue
		}
		if states[ref] = t.exports[ref]; states[ref] == nil {
			states[ref] = &exportState{}
		}
		var reason, message string
		switch {
		case !r.mayExport(backend, ref):
			reason, message = v1alpha1.ReasonExportNotAllowed, fmt.Sprintf("Ask the administrator for --allow-export %s=%s (chart value allowExports).", backend.Namespace, ref.Namespace)
		case t.status.FirstSuccessTime == nil:
			reason, message = v1alpha1.ReasonPending, "Nothing is written before the first good check."
		default:
			reason, message = r.exportOne(ctx, backend, t, entry, states[ref], next)
			if finalizerErr != nil && entry.DeletionPolicy == v1alpha1.Delete && reason == v1alpha1.ReasonExported && !apierrors.IsConflict(finalizerErr) {
				reason, message = explainExport(ref, finalizerErr)
			}
		}
		status := gatewayStatus(ref, entry.DeletionPolicy, reason, message)
		status.Written = states[ref].written || wasWritten(t.status.Gateways, ref)
		statuses = append(statuses, status)
	}
	t.exports, t.status.Gateways = states, statuses
	t.notices = append(t.notices, conditionsOf(backend, &t.status).setExported(statuses)...)

	return finalizerErr == nil && !slices.ContainsFunc(statuses, func(s v1alpha1.GatewayStatus) bool {
		return slices.Contains([]string{v1alpha1.ReasonCRDMissing, v1alpha1.ReasonExportForbidden, v1alpha1.ReasonExportConflict, v1alpha1.ReasonWriteFailed}, s.Reason)
	})
}

func gatewayStatus(ref gateway.Ref, policy v1alpha1.DeletionPolicy, reason, message string) v1alpha1.GatewayStatus {
	return v1alpha1.GatewayStatus{
		Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, DeletionPolicy: policy,
		Reason: reason, Message: safetext.Line(message, rule.MaxMessageBytes),
	}
}

func (r *Reconciler) exportOne(ctx context.Context, backend *v1alpha1.MCPBackend, t *tracked, entry v1alpha1.Gateway, state *exportState, next *alarm) (reason, message string) {
	names, due := state.next(t.catalog.Verdict.AdmittedNames(), next.now, r.options.ExportSettle)
	export, err := r.writeExport(ctx, backend, entry, names)
	if err != nil {
		return explainExport(gateway.RefOf(backend, entry), err)
	}
	if state.wrote(names, due.IsZero()); !due.IsZero() {
		next.set(due)
	}
	switch {
	case len(export.Denied) > 0:
		return v1alpha1.ReasonExportIncomplete, fmt.Sprintf("The object denies %d of the admitted tools, first %s. %s", len(export.Denied), safetext.Quote(export.Denied[0]), export.Why)
	case !due.IsZero():
		return v1alpha1.ReasonSettling, "Exclusions are in force. New tools follow once they have settled."
	}
	return v1alpha1.ReasonExported, ""
}

// readExport returns nil if the object does not exist, and errNotOurExport if it is not the backend's.
func (r *Reconciler) readExport(ctx context.Context, backend *v1alpha1.MCPBackend, ref gateway.Ref) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(gateway.KindNamed(ref.Kind))
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if object.GetAnnotations()[gateway.OwnerAnnotation] != gateway.Owner(backend) {
		return nil, errNotOurExport
	}
	return object, nil
}

// writeExport replaces the whole spec. Applying would merge the list with what others have added.
func (r *Reconciler) writeExport(ctx context.Context, backend *v1alpha1.MCPBackend, entry v1alpha1.Gateway, names []string) (export gateway.Export, err error) {
	ref := gateway.RefOf(backend, entry)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := r.readExport(ctx, backend, ref)
		if err != nil {
			return err
		}
		if export = gateway.Render(backend, entry, names, current); current == nil {
			return r.cached.Create(ctx, export.Object)
		}
		merged := labels.Merge(current.GetLabels(), export.Object.GetLabels())
		if equality.Semantic.DeepEqual(current.Object["spec"], export.Object.Object["spec"]) && maps.Equal(merged, current.GetLabels()) {
			return nil
		}
		current.Object["spec"] = export.Object.Object["spec"]
		current.SetLabels(merged)
		return r.cached.Update(ctx, current)
	})
	if err != nil {
		return export, err
	}
	return export, r.watchExports(ref.Kind)
}

// watchExports starts to watch a kind once it is known to exist, so that hand edits are repaired at once.
func (r *Reconciler) watchExports(kind string) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.watched[kind] {
		return nil
	}
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(gateway.KindNamed(kind))
	owner := func(_ context.Context, changed client.Object) []reconcile.Request {
		namespace, name, _ := strings.Cut(changed.GetAnnotations()[gateway.OwnerAnnotation], "/")
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}}
	}
	err := r.controller.Watch(source.Kind[client.Object](r.cache, object, handler.EnqueueRequestsFromMapFunc(owner)))
	r.watched[kind] = err == nil
	return err
}

func explainExport(ref gateway.Ref, err error) (reason, message string) {
	switch {
	case errors.Is(err, errNotOurExport):
		return v1alpha1.ReasonExportConflict, "The object exists and was not written for this backend, so it is left alone. Delete it, or choose another name."
	case meta.IsNoMatchError(err):
		return v1alpha1.ReasonCRDMissing, fmt.Sprintf("The cluster does not serve %s in %s. Install the gateway's CRDs.", ref.Kind, gateway.KindNamed(ref.Kind).GroupVersion())
	case apierrors.IsForbidden(err):
		value := "agentgateway"
		if ref.Kind == gateway.ToolHiveKind.Kind {
			value = "toolhive"
		}
		return v1alpha1.ReasonExportForbidden, fmt.Sprintf("Install the chart with gateways.%s.enabled=true. The API server said: %v", value, err)
	}
	return v1alpha1.ReasonWriteFailed, "The API server said: " + err.Error()
}

// setExported reports the worst entry. If that fails in a new way, it returns an Event.
func (c conditions) setExported(exports []v1alpha1.GatewayStatus) (notices []notice) {
	if len(exports) == 0 {
		meta.RemoveStatusCondition(c.list, v1alpha1.ConditionExported)
		return nil
	}
	worst := state{holds, v1alpha1.ReasonExported, "Every gateway object allows the admitted tools."}
	for _, s := range exports {
		entry := state{fails, s.Reason, refOf(s).String() + ": " + s.Message}
		if s.Reason == v1alpha1.ReasonPending || s.Reason == v1alpha1.ReasonSettling {
			entry.status = unknown
		}
		if s.Reason != v1alpha1.ReasonExported && worst.status != fails {
			worst = entry
		}
	}
	if was := meta.FindStatusCondition(*c.list, v1alpha1.ConditionExported); worst.status == fails && (was == nil || was.Reason != worst.reason) {
		notices = []notice{{warning: true, reason: worst.reason, note: worst.message}}
	}
	c.set(v1alpha1.ConditionExported, worst)
	return notices
}

func refOf(s v1alpha1.GatewayStatus) gateway.Ref {
	return gateway.Ref{Kind: s.Kind, Namespace: s.Namespace, Name: s.Name}
}
