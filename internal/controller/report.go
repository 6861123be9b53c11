package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
	"github.com/mcpadmit/mcpadmit/internal/controller/status"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// writeStatus writes the status if it differs, and then the Events and the log lines that waited for it.
func (r *Reconciler) writeStatus(ctx context.Context, object *v1alpha1.MCPBackend, e *entry, p *policy.Policy, built status.Result) error {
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
		for _, change := range e.state.News.Changes {
			log.FromContext(ctx).Info("A verdict changed", "tool", change.Name, "change", change.Change, "rule", change.Reason, "digest", change.Digest)
		}
		e.state.News = backend.News{}
	}
	return nil
}

const maxNoteBytes = 1024

func (r *Reconciler) record(object *v1alpha1.MCPBackend, event status.Event) {
	regarding := &corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind,
		Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion,
	}
	if event.Tool != "" {
		regarding.FieldPath = "tools{" + event.Tool + "}"
	}
	eventType := corev1.EventTypeNormal
	if event.Warning {
		eventType = corev1.EventTypeWarning
	}
	r.events.Eventf(regarding, nil, eventType, event.Reason, "Check", "%s", safetext.Line(event.Note, maxNoteBytes))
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
	if current.Replicas != nil {
		snapshot.GatedPods = int(current.Replicas.Gated)
	}
	if c := s.Wanted.Catalog; c != nil {
		snapshot.Counts, snapshot.Exclusions = c.Verdict.Counts(), map[string]int{}
		for _, tool := range c.Verdict.Tools {
			if cause := tool.Cause(); cause != nil {
				snapshot.Exclusions[cause.Rule]++
			}
		}
	}
	r.metrics.Set(client.ObjectKeyFromObject(object), snapshot)
}
