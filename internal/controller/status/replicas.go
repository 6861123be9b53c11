package status

import (
	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
)

// setReplicas leaves the stored ones until this process has checked them.
func (b *builder) setReplicas() {
	report := b.state.Report
	if !report.HasReplicas {
		return
	}
	b.Status.Replicas = report.Replicas.DeepCopy()
	for _, gated := range report.GatedTools {
		entry := v1alpha1.GatedTool{ToolFinding: entryFor(&gated.Tool, *gated.Cause()), Pod: gated.Pod}
		b.Status.Replicas.GatedTools = append(b.Status.Replicas.GatedTools, entry)
	}
}

func replicasAgree(agreement backend.Agreement) state {
	switch agreement.Reason {
	case v1alpha1.ReasonAllAgree:
		return state{statusTrue, agreement.Reason, agreement.Message}
	case v1alpha1.ReasonListsDiffer, v1alpha1.ReasonVerdictsDiffer:
		return state{statusFalse, agreement.Reason, agreement.Message}
	}
	return state{statusUnknown, agreement.Reason, agreement.Message}
}
