package backend

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Report is the source of the status. What it says of checks changes when one ends, and not while one is under way.
type Report struct {
	// Asked is when the current request was first seen.
	Asked time.Time
	// Request is that of the last check that ended in this process, and Failure is how it failed, if it did.
	Request policy.Request
	Failure *failure.Error
	// Probing is true while a round is under way. Settled is the last spec under which one got as far as it could.
	Probing bool
	Settled policy.Revision

	Server           wire.Server
	ReferenceFailure *failure.Error
	Probe            v1alpha1.ProbeStatus
	Renewal          evidence.Renewal

	// Policies follows the catalog, and not the checks.
	Policies []v1alpha1.AppliedPolicy
	// countedUnder is the revision of the cluster policies under which Policies was counted.
	countedUnder string

	Agreement Agreement
	// Replicas and GatedTools are known if HasReplicas. Replicas is nil for a URL that shows no replicas.
	HasReplicas bool
	Replicas    *v1alpha1.ReplicasStatus
	GatedTools  []GatedTool

	FirstSuccess, LastSuccess, LastProbe time.Time
	HandledRequestedAt                   string
	RecentChanges                        []v1alpha1.ToolChange
}

// GatedTool is a tool as a gated pod serves it.
type GatedTool struct {
	policy.Tool
	Pod string
}

func (r *rendering) renderReport(previous *store.Catalog) {
	f, p, report := &r.facts, r.policy, &r.Report
	report.Asked = f.requestedAt
	report.Request, report.Failure = f.ended.request, f.ended.failure
	report.FirstSuccess = r.verdicts.firstSuccess
	report.LastSuccess, report.LastProbe = f.ended.lastSuccess, f.ended.lastProbe
	if f.phase != checking || r.hasProbes {
		report.Probe = f.stored.Status()
	}
	if f.ended.request.RequestedAt != "" {
		report.HandledRequestedAt = safetext.Bound(f.ended.request.RequestedAt, 256)
	}
	if f.phase == complete {
		views := f.views()
		report.Server, report.ReferenceFailure = views[0].Server, referenceFailure(views)
		report.Renewal = f.renewal(p, r.now)
		report.Agreement = f.agreement(p, views, r.now)
		report.Probing = r.verdicts.probing
	}
	if f.phase == complete && !report.Probing {
		report.Settled = p.Revision
	}
	if c := r.Wanted.Catalog; c != nil && (c != previous || report.countedUnder != p.ClusterRevision) {
		report.Policies, report.countedUnder = p.Applied(c.Verdict), p.ClusterRevision
	}

	// After a restart, the stored status knows more of a held pod until that has been checked again.
	awaitsGates := !report.HasReplicas && f.has(func(pod *replica) bool {
		return pod.role == candidate && pod.pod.Gated && r.gateOf(pod) == nil
	})
	// Waiting until no listing is owed makes fifty new pods cost a few writes of the status, and not fifty.
	if p.Suspend || report.Request == p.Request && !f.awaitsListings(p) && !awaitsGates {
		report.Replicas, report.GatedTools = r.countReplicas(), r.gatedTools()
		report.HasReplicas = true
	}
}

// gateOf returns nil if the replica has no gate that is decided.
func (r *rendering) gateOf(pod *replica) *Gate {
	if i := slices.IndexFunc(r.verdicts.gates, func(g Gate) bool { return g.TargetID == pod.target.ID }); i >= 0 {
		return &r.verdicts.gates[i]
	}
	return nil
}

// whyHeld returns why the pod is not let in, or "". g may be nil.
func (g *Gate) whyHeld(now time.Time) string {
	switch {
	case g == nil, g.Open && now.Sub(g.openSince) < gateWriteTime:
		return ""
	case g.Open:
		return "The pod may get traffic, but the manager has not been able to set its readiness gate. " +
			"Set the chart value readinessGates.enabled to true, and see the pod's Events."
	}
	return g.Message
}

// gatedTools returns each definition for which a pod is held back, with the oldest such pod.
func (r *rendering) gatedTools() []GatedTool {
	var tools []GatedTool
	known := map[string]bool{}
	for _, gate := range r.verdicts.gates {
		for _, tool := range slices.Concat(gate.lost, gate.unapproved) {
			if !known[tool.Digest] && len(tools) < v1alpha1.MaxStatusEntries {
				tools = append(tools, GatedTool{tool, gate.Pod})
				known[tool.Digest] = true
			}
		}
	}
	return tools
}

func (r *rendering) countReplicas() *v1alpha1.ReplicasStatus {
	f := &r.facts
	contents := map[[sha256.Size]byte]bool{}
	for _, v := range f.views() {
		contents[v.hash] = true
	}
	lists := max(len(contents), f.sampling.count)
	if !f.hasService && lists < 2 {
		return nil
	}
	counts := &v1alpha1.ReplicasStatus{CheckedBy: v1alpha1.CheckedByPods}
	counts.Lists = int32(lists) //nolint:gosec // one for each pod at most
	if !f.hasService || f.usesURL() && f.url.failure == nil {
		counts.CheckedBy = v1alpha1.CheckedByURL
	}
	for pod := range f.replicas() {
		whyHeld := r.gateOf(pod).whyHeld(r.now)
		if !pod.pod.Ready && whyHeld == "" {
			continue
		}
		name := pod.pod.Revision
		i := slices.IndexFunc(counts.Revisions, func(known v1alpha1.RevisionStatus) bool { return known.Name == name })
		if i < 0 {
			i = len(counts.Revisions)
			counts.Revisions = append(counts.Revisions, v1alpha1.RevisionStatus{Name: name, Pod: pod.pod.Name})
		}
		revision := &counts.Revisions[i]
		revision.ProbedPod = cmp.Or(revision.ProbedPod, f.cohorts[pod.cohort].probedPod)
		if whyHeld != "" {
			counts.Gated++
			revision.Gated++
			revision.Message = cmp.Or(revision.Message, safetext.Line(whyHeld, 2*rule.MaxMessageBytes))
			continue
		}
		counts.Ready++
		revision.Ready++
		revision.Probed = revision.Probed || f.cohorts[pod.cohort].isProbed
		if pod.answers() {
			counts.Listed++
		}
	}
	counts.Revisions = counts.Revisions[:min(len(counts.Revisions), v1alpha1.MaxRevisions)]
	return counts
}
