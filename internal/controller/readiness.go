package controller

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// readiness is Ready, with the reasons of the two conditions that kstatus reads; empty for absent.
type readiness struct {
	state
	reconciling, stalled string
}

func stalled(reason, message string) readiness {
	return readiness{state: state{fails, reason, message}, stalled: reason}
}

func (c conditions) setReadiness(r readiness) {
	c.set(v1alpha1.ConditionReady, r.state)
	c.setAbnormal(v1alpha1.ConditionReconciling, r.reconciling, r.message)
	c.setAbnormal(v1alpha1.ConditionStalled, r.stalled, r.message)
}

// patience is how long Ready may describe the last generation, so that a quick check does not make it flap.
const patience = time.Second

// readiness returns false while there is nothing to say that the stored conditions do not.
func (t *tracked) readiness(backend *v1alpha1.MCPBackend, met setbacks, next *alarm) (readiness, bool) {
	v := t.catalog.Verdict
	counts := v.Counts()
	switch {
	case met.catalogConflict:
		return stalled(v1alpha1.ReasonCatalogConflict, fmt.Sprintf(
			"ConfigMap %s exists and is not owned by this MCPBackend, so it is left alone. Delete it, or rename the backend.", catalog.ConfigMapName(backend.Name))), true
	case backend.Spec.Suspend:
		return readiness{state: state{fails, suspended.reason, suspended.message + " The last catalog stays."}}, true
	case t.checked.generation != backend.Generation:
		if t.status.ObservedGeneration == backend.Generation {
			return readiness{}, false
		}
		if t.running != nil && next.now.Sub(t.running.started) < patience {
			next.set(t.running.started.Add(patience))
			return readiness{}, false
		}
		return readiness{state: state{unknown, v1alpha1.ReasonChecking, "The spec has changed, and its check has not finished."}, reconciling: v1alpha1.ReasonChecking}, true
	case t.failure != nil:
		return failedReadiness(t.failure, counts), true
	case slices.ContainsFunc(v.Tools, func(tool policy.Tool) bool { return tool.Has(rule.CatalogTooLarge) }):
		return stalled(v1alpha1.ReasonCatalogTooLarge,
			"The tools that pass do not fit a ConfigMap, so only those that were there before stay. "+rule.CatalogTooLarge.Fix), true
	case t.unfinished && t.finishedGeneration != backend.Generation:
		return readiness{state: state{unknown, v1alpha1.ReasonProbing, "A round of probes is under way. Tools are admitted as they pass."}, reconciling: v1alpha1.ReasonProbing}, true
	case counts.Listed > 0 && counts.Admitted == 0:
		return stalled(v1alpha1.ReasonNoToolsAdmitted, "Every listed tool is excluded. See status.excludedTools."), true
	}
	ready := readiness{state: state{holds, v1alpha1.ReasonPublished, fmt.Sprintf("Admitted %d of %d listed.", counts.Admitted, counts.Listed)}}
	if t.unfinished {
		ready.reconciling = v1alpha1.ReasonProbing
	}
	return ready, true
}

func failedReadiness(cause *failure.Error, counts v1alpha1.ToolCounts) readiness {
	message := "The last catalog stays. " + cause.Message
	if counts.Admitted == 0 {
		message = "The catalog is empty. " + cause.Message
	}
	if failure.Is(cause, failure.AddressDenied, failure.SecretRefused, failure.InvalidCredential) {
		return stalled(string(cause.Reason), message)
	}
	return readiness{state: state{fails, string(cause.Reason), message}, reconciling: v1alpha1.ReasonRetrying}
}
