package backend

import (
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// observation is one run of the first stage. It works on its own copy of the facts.
type observation struct {
	facts
	policy      *policy.Policy
	definitions store.Definitions
	now         time.Time
}

// observe returns the facts with what has happened since the last step. service may be nil.
func observe(
	before facts, p *policy.Policy, service *Service, outcomes []*Outcome, definitions store.Definitions, now time.Time,
) facts {
	o := &observation{facts: before, policy: p, definitions: definitions, now: now}
	o.step++
	o.cohorts = maps.Collect(maps.All(before.cohorts))
	o.missing = maps.Collect(maps.All(before.missing))

	o.notePolicy()
	o.notePods(service)
	hasProbed := false
	for _, outcome := range outcomes {
		if outcome.Probes != nil { // whatever it was for, since it may show that a tool ran
			o.noteProbes(outcome)
			hasProbed = true
		}
	}
	for _, outcome := range outcomes {
		r := o.find(func(r *replica) bool { return r.isChecked() && r.target.ID == outcome.Target.ID })
		if outcome.Probes == nil && r != nil && outcome.Request == p.Request {
			o.noteOutcome(r, outcome)
		}
		// An outcome that had to wait has lost its definitions, and approval may need them.
		if outcome.Listing != nil && outcome.Definitions == nil &&
			slices.ContainsFunc(outcome.Listing.Tools, p.Known.Reviews.IsUnread) {
			o.relist(func(other *replica) bool { return other == r })
		}
	}
	// A pod that was listed at its gate may end an outage just by getting traffic.
	if !o.ended.outageSince.IsZero() && o.has(func(r *replica) bool { return r.role == serving && r.answers() }) {
		o.noteService()
	}
	o.reviewListsUnderPolicies()
	o.followBlame()
	o.notePhase()
	if views := o.views(); len(views) > 0 && (hasProbed || o.phase == complete) {
		o.stored = o.cohorts[views[0].cohort].ledger
	}
	return o.facts
}

func (o *observation) notePolicy() {
	p := o.policy
	if o.policies != p.ClusterRevision {
		o.policies, o.governedSince = p.ClusterRevision, o.now
		o.needsPolicyReview = true
	}
	if o.request == p.Request {
		return
	}
	o.sampling.found, o.sampling.taken = nil, 0
	o.sampling.isExplained = o.ended.hasListed && o.request.RequestedAt != p.RequestedAt
	o.request, o.requestedAt = p.Request, o.now
	if p.Suspend {
		o.ended.outageSince = time.Time{}
		o.ended.paused = true
	}
}

// reviewListsUnderPolicies asks for listings if changed cluster policies may admit a tool that has not been probed,
// or whose definition they lack. A policy that only takes tools away sends no request.
func (o *observation) reviewListsUnderPolicies() {
	p := o.policy
	if p.Known.Unfinished || !o.needsPolicyReview {
		o.needsPolicyReview = p.Known.Unfinished
		return
	}
	o.needsPolicyReview = false
	reviewed := map[*list]bool{}
	for r := range o.replicas() {
		if r.list == nil || reviewed[r.list] {
			continue
		}
		reviewed[r.list] = true
		if slices.ContainsFunc(
			p.ContentToList(),
			func(k *wire.Kind) bool { return slices.Contains(r.list.SkippedContent, k) },
		) {
			o.relist(func(*replica) bool { return true })
			return
		}
		targets := o.cohorts[r.cohort].ledger.Targets()
		for _, tool := range r.list.StaticVerdict(p).Tools {
			isTarget := func(target evidence.Target) bool { return target.Name == tool.Name }
			needsProbes := tool.Admitted && len(tool.Headers) > 0 && !slices.ContainsFunc(targets, isTarget)
			_, isUnevaluated := p.Unevaluated(&tool.Tool)
			if needsProbes || isUnevaluated && (tool.Admitted || tool.Has(rule.PolicyNotReady)) {
				o.relist(func(*replica) bool { return true })
				return
			}
		}
	}
}

// relist asks for a listing of each replica that matches.
func (o *observation) relist(matches func(*replica) bool) {
	for r := range o.replicas() {
		if r.isChecked() && matches(r) {
			r.polls.askedIn = o.step
		}
	}
}

func (o *observation) notePhase() {
	if !o.awaitsListings(o.policy) && o.isAnswering() {
		o.endWaitsForProbes()
	}
	switch {
	case o.awaitsListings(o.policy):
		o.phase = checking
	case !o.isAnswering():
		o.phase = failed
		o.ended.request, o.ended.failure = o.request, o.outageCause()
		o.ended.outageSince = Earliest(o.ended.outageSince, o.now)
		o.ended.paused = true
		if !o.has((*replica).answers) {
			o.allSilentSince = Earliest(o.allSilentSince, o.now)
		}
	// Without the first probes, a new tool would be excluded only to be admitted a moment later.
	case o.awaitsFirstProbes(), o.policy.Known.Unfinished:
		o.phase = checking
	default:
		o.phase = complete
		o.ended.request, o.ended.failure = o.request, nil
		o.ended.lastSuccess = o.ended.lastListed
		o.servedBy = o.servingRevisions()
	}
}

func (o *observation) outageCause() *failure.Error {
	first := o.find(func(r *replica) bool { return r.role == serving })
	if failure.Is(first.failure, failure.MeshSidecar) {
		return o.url.failure
	}
	if !first.isURL() {
		return first.namedFailure()
	}
	isUnanswered := failure.Is(o.url.failure,
		failure.DNSFailed, failure.ConnectionRefused, failure.ConnectionFailed, failure.Timeout, failure.ServerError)
	if o.hasService && isUnanswered {
		return &failure.Error{Reason: failure.NoReadyPods, Message: "The Service has no ready pod. " +
			"Check its selector, and that its workload is running and not scaled to zero."}
	}
	return o.url.failure
}

// namedFailure names the pod, unless the check failed before the pod was asked anything.
func (r *replica) namedFailure() *failure.Error {
	if failure.Is(r.failure, failure.MeshSidecar,
		failure.SecretRefused, failure.InvalidCredential, failure.TokenRequestFailed, failure.LookupFailed) {
		return r.failure
	}
	return &failure.Error{Reason: r.failure.Reason, Message: "Pod " + r.pod.Name + ": " + r.failure.Message}
}
