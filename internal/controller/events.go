package controller

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// notice is an Event that waits for its change to be published.
type notice struct {
	warning      bool
	reason, note string
	// tool keeps the recorder from merging the Events of different tools into one series.
	tool string
}

const (
	maxNoteBytes      = 1024
	maxPendingNotices = 100
)

func (n notice) record(recorder events.EventRecorder, backend *v1alpha1.MCPBackend) {
	regarding := &corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind,
		Namespace: backend.Namespace, Name: backend.Name, UID: backend.UID, ResourceVersion: backend.ResourceVersion,
	}
	if n.tool != "" {
		regarding.FieldPath = "tools{" + n.tool + "}"
	}
	eventType := corev1.EventTypeNormal
	if n.warning {
		eventType = corev1.EventTypeWarning
	}
	recorder.Eventf(regarding, nil, eventType, n.reason, "Check", "%s", safetext.Line(n.note, maxNoteBytes))
}

func changeNotices(changes []v1alpha1.ToolChange, v policy.Verdict) []notice {
	tools := v.ByLabel()
	var notices []notice
	for _, change := range changes[:min(len(changes), v1alpha1.MaxRecentChanges)] {
		n := notice{reason: "Tool" + string(change.Change), tool: change.Name}
		switch change.Change {
		case v1alpha1.ToolAdded:
			n.note = fmt.Sprintf("Tool %s is new in the listing, as %s.", change.Name, change.Digest)
		case v1alpha1.ToolChanged:
			n.note = fmt.Sprintf("Tool %s has a new definition, %s.", change.Name, change.Digest)
		case v1alpha1.ToolExcluded:
			n.warning = change.Reason != rule.FilteredByPolicy.Name
			n.note = fmt.Sprintf("Tool %s is excluded by %s. %s", change.Name, change.Reason, tools[change.Name].Cause().Message())
		case v1alpha1.ToolReadmitted:
			n.note = fmt.Sprintf("Tool %s is admitted.", change.Name)
		case v1alpha1.ToolRemoved:
			n.note = fmt.Sprintf("Tool %s has vanished from the listing.", change.Name)
		}
		notices = append(notices, n)
	}
	if more := len(changes) - len(notices); more > 0 {
		notices = append(notices, notice{reason: "ToolsChanged", note: fmt.Sprintf("%d more changes have no Event of their own. See kubectl mcpadmit why.", more)})
	}
	return notices
}

func haltNotice(halt *v1alpha1.ProbeHalt) notice {
	return notice{warning: true, reason: v1alpha1.ReasonProbeMayHaveRun, tool: halt.Name, note: "A probe of " + halt.Name +
		" got a result, so the tool may have run once, with placeholder arguments. Nothing is probed until the spec or the annotation " +
		v1alpha1.RequestedAtAnnotation + " changes."}
}

// readinessNotices tells of a new way to fail, and of recovery.
func readinessNotices(was *metav1.Condition, is state) []notice {
	if was.Reason == is.reason || is.status == unknown || is.status == holds && was.Status != fails {
		return nil
	}
	return []notice{{warning: is.status == fails && is.reason != v1alpha1.ReasonSuspended, reason: is.reason, note: is.message}}
}
