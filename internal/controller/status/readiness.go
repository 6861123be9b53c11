package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// readiness is Ready, with the reasons of the two conditions that kstatus reads; empty for absent.
type readiness struct {
	state
	reconciling, stalled string
}

func stalled(reason, message string) readiness {
	return readiness{state: state{statusFalse, reason, message}, stalled: reason}
}

func inProgress(reason, message string) readiness {
	return readiness{state: state{statusUnknown, reason, message}, reconciling: reason}
}

func writeFailed(cause error) readiness {
	message := "The catalog could not be written, so it is out of date: " + cause.Error() +
		". Check quotas, admission policies and the manager's RBAC."
	return readiness{
		state: state{statusFalse, v1alpha1.ReasonWriteFailed, message}, reconciling: v1alpha1.ReasonRetrying,
	}
}

// setReadiness also adds an Event when the backend fails for a new reason, is suspended, or recovers.
func (b *builder) setReadiness(r readiness) {
	was := b.condition(v1alpha1.ConditionReady)
	isOutOfService := func(status metav1.ConditionStatus, reason string) bool {
		return status == statusFalse || reason == v1alpha1.ReasonSuspended
	}
	if was != nil && was.Reason != r.reason {
		hasRecovered := r.status == statusTrue && isOutOfService(was.Status, was.Reason)
		if hasRecovered || isOutOfService(r.status, r.reason) {
			b.Events = append(b.Events, Event{Warning: r.status == statusFalse, Reason: r.reason, Note: r.message})
		}
	}
	b.set(v1alpha1.ConditionReady, r.state)
	b.setAbnormal(v1alpha1.ConditionReconciling, r.reconciling, r.message)
	b.setAbnormal(v1alpha1.ConditionStalled, r.stalled, r.message)
	b.Status.ObservedGeneration = b.policy.Revision.Generation
}

// readiness returns false if the stored conditions should stay as they are.
func (b *builder) readiness(conflict bool) (readiness, bool) {
	report, c := b.state.Report, b.state.Wanted.Catalog
	counts, tools := c.Verdict.Counts(), c.Verdict.OnlyTools().Tools
	switch {
	case conflict:
		return stalled(v1alpha1.ReasonCatalogConflict, fmt.Sprintf(
			"ConfigMap %s exists and was not made for this MCPBackend, so it is left alone. "+
				"Delete it, or rename the backend.", catalog.ConfigMapName(c.Backend.Name))), true
	case b.policy.CallRulesErr() != nil:
		return stalled(v1alpha1.ReasonInvalidCallRule, "spec.calls does not compile: "+
			strings.ReplaceAll(b.policy.CallRulesErr().Error(), "\n", "; ")+
			". Until it is fixed, any earlier version stays in force, and no new or changed tool under it is admitted."), true
	case b.policy.Suspend:
		// kstatus, and so Flux, would wait for ever on a Ready that is not True.
		return readiness{state: state{statusTrue, suspended.reason, suspended.message + " " + describeCatalog(counts)}},
			true
	case report.Request.Revision != b.policy.Revision:
		return b.awaitingCheck()
	case report.Failure != nil:
		return failedReadiness(report.Failure, counts), true
	case b.state.Wanted.Unconfirmed:
		message := "The catalog was restored from a backup. " +
			"Until the server has been listed and probed again, tools can be removed from it but not added."
		if c.Memory.SuspectedRuns != nil {
			message += " A tool may have run, so probes wait for a person. See the condition HeadersEnforced."
		}
		return inProgress(v1alpha1.ReasonChecking, message), true
	case slices.ContainsFunc(tools, func(tool policy.Tool) bool { return tool.Has(rule.CatalogTooLarge) }):
		return stalled(v1alpha1.ReasonCatalogTooLarge,
			"The tools that pass do not fit in a ConfigMap. "+
				"Tools that were already in the catalog stay, and no others are added. "+rule.CatalogTooLarge.Fix), true
	case report.Probing && (report.Settled != b.policy.Revision || counts.InService() == 0):
		return inProgress(v1alpha1.ReasonProbing, "The tools are being probed, and are admitted as they pass."), true
	case counts.InService() == 0 &&
		slices.ContainsFunc(tools, func(tool policy.Tool) bool { return tool.Waiting() }):
		return inProgress(v1alpha1.ReasonChecking, "New tools wait for other replicas. See status.excludedTools."), true
	case counts.Listed > 0 && counts.InService() == 0:
		return stalled(v1alpha1.ReasonNoToolsAdmitted, "Every listed tool is excluded. See status.excludedTools."), true
	}
	ready := readiness{
		state: state{
			statusTrue, v1alpha1.ReasonPublished,
			fmt.Sprintf("Admitted %d of %d listed tools.", counts.Admitted, counts.Listed),
		},
	}
	if counts.Guarded > 0 {
		ready.message += fmt.Sprintf(" Guarded tools, which only the guard serves: %d.", counts.Guarded)
	}
	if content := c.Verdict.ContentCounts(); content.Excluded > 0 {
		ready.message += fmt.Sprintf(
			" Content that is held or excluded: %d. See status.excludedContent.",
			content.Excluded,
		)
	}
	if report.Probing {
		ready.reconciling = v1alpha1.ReasonProbing
	}
	return ready, true
}

// patience is how long Ready may describe the last generation, so that a quick check does not make it flap.
const patience = time.Second

func (b *builder) awaitingCheck() (readiness, bool) {
	was := b.condition(v1alpha1.ConditionReady)
	if b.state.Report.FirstSuccess.IsZero() && (was == nil || was.Status != statusFalse) {
		return inProgress(v1alpha1.ReasonChecking, "No check has confirmed the catalog yet."), true
	}
	if b.Status.ObservedGeneration == b.policy.Revision.Generation {
		return readiness{}, false
	}
	if until := b.state.Report.Asked.Add(patience); b.now.Before(until) {
		b.RebuildAt = until
		return readiness{}, false
	}
	return inProgress(v1alpha1.ReasonChecking, "The spec has changed, and its check has not finished."), true
}

func describeCatalog(counts v1alpha1.ToolCounts) string {
	if counts.InService() == 0 {
		return "The catalog is empty."
	}
	return "The last catalog stays in use."
}

func failedReadiness(cause *failure.Error, counts v1alpha1.ToolCounts) readiness {
	message := describeCatalog(counts) + " " + cause.Message
	if failure.Is(cause, failure.AddressDenied, failure.SecretRefused, failure.InvalidCredential) {
		return stalled(string(cause.Reason), message)
	}
	return readiness{state: state{statusFalse, string(cause.Reason), message}, reconciling: v1alpha1.ReasonRetrying}
}
