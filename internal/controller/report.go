package controller

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
	"github.com/mcpadmit/mcpadmit/internal/controller/status"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// writeStatus reports the changes of tools, writes the status if it differs,
// and records the Events that follow from it.
func (r *Reconciler) writeStatus(
	ctx context.Context, object *v1alpha1.MCPBackend, e *entry, p *policy.Policy, built status.Result,
) error {
	if built.ReportedNews {
		r.reportChanges(ctx, object, e.state.News.Changes, built.ChangeEvents)
		e.state.News.Changes = nil
	}
	if status.NeedsWrite(object.Status, built.Status, p) {
		updated := object.DeepCopy()
		built.Status.DeepCopyInto(&updated.Status)
		if err := r.cached.Status().Update(ctx, updated); err != nil {
			return err
		}
		*object = *updated
	}
	for _, event := range built.Events {
		r.record(object, event)
	}
	if built.ReportedNews {
		e.state.News = backend.News{}
	}
	return nil
}

// reportChanges creates the Events before the status is written, under names that follow from the changes.
// If the manager stops in between, the next one finds the status behind, and creates those that are missing.
func (r *Reconciler) reportChanges(
	ctx context.Context, object *v1alpha1.MCPBackend, changes []v1alpha1.ToolChange, events []status.Event,
) {
	logger := log.FromContext(ctx)
	for _, change := range changes {
		logger.Info("A verdict changed",
			"tool", change.Name, "change", change.Change, "rule", change.Reason, "digest", change.Digest)
	}
	for _, event := range events {
		id := sha256.Sum256([]byte(string(object.UID) + event.ID))
		created := &eventsv1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: fmt.Sprintf("%s.%x", object.Name, id[:8])},
			EventTime:  metav1.NowMicro(), ReportingController: v1alpha1.ManagedBy, ReportingInstance: r.instance,
			Regarding: *regarding(object, event), Type: typeOf(event), Action: eventAction,
			Reason: event.Reason, Note: safetext.Line(event.Note, maxNoteBytes),
		}
		if err := r.cached.Create(ctx, created); client.IgnoreAlreadyExists(err) != nil {
			logger.Error(err, "The Events for changed tools could not be created")
			return
		}
	}
}

const maxNoteBytes, eventAction = 1024, "Check"

func (r *Reconciler) record(object *v1alpha1.MCPBackend, event status.Event) {
	note := safetext.Line(event.Note, maxNoteBytes)
	r.events.Eventf(regarding(object, event), nil, typeOf(event), event.Reason, eventAction, "%s", note)
}

func regarding(object *v1alpha1.MCPBackend, event status.Event) *corev1.ObjectReference {
	reference := &corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind,
		Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion,
	}
	switch {
	case rule.ItemLabelled(event.Tool).IsContent():
		reference.FieldPath = "content{" + event.Tool + "}"
	case event.Tool != "":
		reference.FieldPath = "tools{" + event.Tool + "}"
	}
	return reference
}

func typeOf(event status.Event) string {
	if event.Warning {
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}

// finalize deletes a backend's exports, and records an Event if one of them blocks the backend's deletion.
func (r *Reconciler) finalize(ctx context.Context, object *v1alpha1.MCPBackend) error {
	leftovers, err := r.exporter.Finalize(ctx, object)
	if len(leftovers) == 0 {
		return err
	}
	err = fmt.Errorf("%s: %s", gateway.RefIn(leftovers[0]), leftovers[0].Message)
	r.record(object, status.Event{Warning: true, Reason: leftovers[0].Reason, Note: err.Error()})
	return err
}

func (r *Reconciler) exportMetrics(object *v1alpha1.MCPBackend, s backend.State, current v1alpha1.MCPBackendStatus) {
	snapshot := metrics.Backend{
		Suspended: object.Spec.Suspend, LastSuccess: s.Report.LastSuccess, Exports: current.Gateways,
		Halted: current.Probe.Halt != nil || len(current.Probe.Quarantined) > 0,
	}
	if ready := meta.FindStatusCondition(current.Conditions, v1alpha1.ConditionReady); ready != nil {
		snapshot.Ready, snapshot.Reason = v1alpha1.IsPublished(ready), ready.Reason
	}
	if verified := meta.FindStatusCondition(current.Conditions, v1alpha1.ConditionGatewayVerified); verified != nil {
		snapshot.Verification = verified.Reason
	}
	if ready := meta.FindStatusCondition(current.Conditions, v1alpha1.ConditionGuardReady); ready != nil {
		snapshot.GuardReady, snapshot.GuardReason = ready.Status == metav1.ConditionTrue, ready.Reason
	}
	if current.Replicas != nil {
		snapshot.GatedPods = int(current.Replicas.Gated)
	}
	if c := s.Wanted.Catalog; c != nil {
		snapshot.Counts, snapshot.Exclusions = c.Verdict.Counts(), map[string]int{}
		snapshot.Content = c.Verdict.ContentCounts()
		for _, tool := range c.Verdict.OnlyTools().Tools {
			if cause := tool.Cause(); cause != nil {
				snapshot.Exclusions[cause.Rule]++
			}
		}
	}
	r.metrics.Set(client.ObjectKeyFromObject(object), snapshot)
}
