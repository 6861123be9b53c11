package backend

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Gate is what the readiness gate of one pod should say.
type Gate struct {
	Pod string
	// TargetID is that of the pod when it was checked.
	TargetID string

	Open            bool
	Reason, Message string

	// lost are the tools that the pod would cost, faults first. unapproved are its new tools that await approval.
	lost, unapproved []policy.Tool
	// unlisted are the admitted tools that a pod which would cost some does not list at all.
	unlisted []rule.Item
	// openSince is when it was first decided to open it.
	openSince time.Time
}

// decideGates leaves a closed gate as it is while its pod is being checked.
func (d *decision) decideGates() {
	d.next.gates, d.next.heldFor = nil, map[string][]policy.Tool{}
	for revision := range d.held { // its next pod may be on the way
		d.next.heldFor[revision] = d.last.heldFor[revision]
	}
	if d.has(func(r *replica) bool { return r.pod.Gated }) {
		d.protected, d.lapsed = d.next.protectedTools(), d.lapsedTools()
	}
	faults := d.faultsByRevision()
	for i := range d.pods {
		r := &d.pods[i]
		if !r.pod.Gated {
			continue
		}
		d.next.heldFor[r.pod.Revision] = d.last.heldFor[r.pod.Revision]
		if lost := faults[r.pod.Revision].lost; len(lost) > 0 {
			d.next.heldFor[r.pod.Revision] = d.withProbeFaults(lost, r.pod.Revision)
		}
		if !r.pod.Running {
			continue
		}
		var last Gate
		if j := slices.IndexFunc(d.last.gates, func(g Gate) bool { return g.TargetID == r.target.ID }); j >= 0 {
			last = d.last.gates[j]
		}
		gate := d.gateOf(r, faults[r.pod.Revision])
		if gate.Reason == "" && !last.Open { // an open one was not written, and its reason may no longer hold
			gate = last
		}
		if gate.Reason == "" {
			continue
		}
		gate.Pod, gate.TargetID = r.pod.Name, r.target.ID
		if gate.Open {
			gate.openSince = Earliest(last.openSince, d.now)
		}
		d.next.gates = append(d.next.gates, gate)
	}
}

// withProbeFaults keeps what probes found of a revision's tools in place of a fault that has kept them from a new probe.
func (d *decision) withProbeFaults(lost []policy.Tool, revision string) []policy.Tool {
	heldFor := d.heldForRevision(revision)
	lost = slices.Clone(lost)
	for i, tool := range lost {
		earlier := heldFor[tool.Item()]
		if earlier != nil && earlier.Cause().IsProbed() && tool.Enforcement == nil {
			lost[i] = *earlier
		}
	}
	return lost
}

func open(reason, message string) Gate { return Gate{Open: true, Reason: reason, Message: message} }

// gateOf returns the zero value until the pod's check has ended. fault is what holds back its revision, if anything.
func (d *decision) gateOf(r *replica, fault Gate) Gate {
	p := d.policy
	switch {
	case p.Suspend:
		return open(v1alpha1.ReasonSuspended, "The backend is suspended, so the pod is let in without a check.")
	case r.isPending(p), p.Known.Unfinished:
		return Gate{}
	case r.role == serving:
		return d.gateOfExempt(r)
	case d.ended.request != p.Request, r.failure != nil && d.awaitsListings(p):
		return Gate{} // the catalog to compare with is not known yet, or whether other pods answer
	case r.failure != nil && r.failure.Reason == failure.MeshSidecar:
		return open(v1alpha1.ReasonPodsUnreachable, "The pod is let in without a check. "+r.failure.Message)
	case r.failure != nil && d.usesURL() && d.url.failure == nil:
		return open(v1alpha1.ReasonPodsUnreachable,
			"No pod answers at its own address, so pods cannot be checked before they get traffic.")
	case r.failure != nil:
		return Gate{Reason: string(r.failure.Reason), Message: "The pod's tools cannot be listed. " + r.failure.Message}
	case fault.Reason != "":
		return fault
	case d.cohorts[r.cohort].ledger.InProgress():
		return Gate{}
	}
	gate := d.gateOfCandidate(r)
	if gate.Open && d.awaitsHeldPod(r.pod.Revision) {
		return Gate{}
	}
	return gate
}

// awaitsHeldPod reports whether a revision was held for tools, and one of its pods cannot show its own just now.
// That pod may be the faulty one, and it would follow any sibling that is let in.
func (d *decision) awaitsHeldPod(revision string) bool {
	heldFor := d.last.heldFor[revision]
	for i := 0; i < len(d.pods) && len(heldFor) > 0; i++ {
		r := &d.pods[i]
		if r.pod.Revision != revision || !r.pod.Held || !r.mayServe(comebackTime, d.now) {
			continue
		}
		if !r.answers() || r.isPending(d.policy) || d.cohorts[r.cohort].ledger.InProgress() {
			return true
		}
		names := check.Names(r.list.Tools)
		lacksOne := slices.ContainsFunc(heldFor, func(tool policy.Tool) bool { return !names[tool.Name] })
		if lacksOne && r.settling.isOpen(r.polls.lastListed) {
			return true
		}
	}
	return false
}

// gateOfExempt opens once the catalog reflects the pod. To hold it any longer would cause an outage, or prevent none.
func (d *decision) gateOfExempt(r *replica) Gate {
	c := d.cohorts[r.cohort]
	isUnderWay := d.phase == checking || !c.keepVerdictsUntil.IsZero() && c.ledger.InProgress()
	switch {
	case isUnderWay && d.now.Before(r.gateDeadline(d.policy)):
		return Gate{}
	case d.has(func(other *replica) bool { return other.pod.Ready && other.pod.Revision == r.pod.Revision }):
		return open(v1alpha1.ReasonGateRevisionServes,
			"Pods of the same revision already get traffic, so this one is let in too.")
	}
	return open(v1alpha1.ReasonGateNoOtherPod,
		"No other pod was ready, so this one is let in whatever its check shows.")
}

// gateDeadline is when an exempt pod stops waiting for the catalog, or zero.
func (r *replica) gateDeadline(p *policy.Policy) time.Time {
	if !r.pod.Gated || r.role != serving || !r.answers() {
		return time.Time{}
	}
	return r.polls.lastListed.Add(p.Timeout)
}

// faultsByRevision returns the gate of each revision that has a pod which would cost a tool.
// It holds for all pods of that revision, since the first to be let in would bring in the rest.
func (d *decision) faultsByRevision() map[string]Gate {
	faults, judged := map[string]Gate{}, map[*list]bool{}
	for r := range d.replicas() {
		isJudged := judged[r.list] || faults[r.pod.Revision].Reason != ""
		if r.role != candidate || !r.pod.Gated || !r.answers() || r.isPending(d.policy) || isJudged {
			continue
		}
		judged[r.list] = true
		lost, unapproved := d.judgeCandidate(r)
		if len(lost) == 0 {
			continue
		}
		cause := lost[0].Cause()
		message := fmt.Sprintf("If the pod got traffic, the admitted %s %s would be excluded by %s. %s",
			lost[0].Noun(), lost[0].Label(), cause.Rule, cause.Message())
		if lost[0].Held() && d.policy.HasGuard {
			message = fmt.Sprintf("The pod has a definition of the %s %s that awaits approval. %s",
				lost[0].Noun(), lost[0].Label(), cause.Message())
		}
		if gap := d.policy.GuardGap(); gap != "" && lost[0].LacksGuard() {
			message += " The guard does not make up for that, since " + gap + "."
		}
		if cause.IsProbed() && d.policy.Filters(lost[0].Name) {
			message += " The tool is not probed again while spec.tools filters it out."
		}
		if len(lost) > 1 {
			message += fmt.Sprintf(" In all, %d %s hold the pod back.", len(lost), pluralFor(lost))
		}
		faults[r.pod.Revision] = Gate{
			Reason: cause.Rule, Message: message, lost: lost, unapproved: unapproved, unlisted: d.unlistedBy(r),
		}
	}
	return faults
}

func pluralFor[T interface{ IsContent() bool }](items []T) string {
	if slices.ContainsFunc(items, T.IsContent) {
		return "items"
	}
	return "tools"
}

func (d *decision) heldForRevision(revision string) map[rule.Item]*policy.Tool {
	held := policy.Verdict{Tools: d.last.heldFor[revision]}
	return held.ByItem()
}

// lapsedTools returns the tools that are excluded or guarded only because their probes have given no result of late.
// They are expected back, unless the server cannot be probed at all.
func (d *decision) lapsedTools() map[rule.Item]bool {
	items := map[rule.Item]bool{}
	for _, tool := range d.next.Tools {
		if tool.AwaitsEvidence() {
			items[tool.Item()] = true
		}
	}
	if len(items) == 0 || !d.stored.HasEvidence() {
		return nil
	}
	return items
}

// judgeCandidate returns the tools that a pod would cost, faults first, and its other tools that await approval.
// A tool for which it was held counts until the pod's own finding is gone, whatever has become of the tool elsewhere.
func (d *decision) judgeCandidate(r *replica) (lost, unapproved []policy.Tool) {
	ledger := d.cohorts[r.cohort].ledger
	heldFor := d.heldForRevision(r.pod.Revision)
	var faulty, refused []policy.Tool
	endpoint := d.endpointOf(r.list, r.cohort, func(rule.Item) bool { return false })
	current := d.next.ByItem()
	for _, tool := range judgeAlone(d.policy, endpoint).Tools {
		item := tool.Item()
		// No approval may last for instructions that hold the time, so leaving them out must end the wait.
		if tool.IsContent() && d.policy.Filters(tool.Name) {
			continue
		}
		// Its rollout waits for the review.
		if tool.Pinned() && (heldFor[item] != nil || !d.getsTraffic(&tool.Tool)) {
			tool = judgeUnfiltered(d.policy.WithoutPins(), tool)
		}
		if earlier := heldFor[item]; earlier != nil && d.policy.Filters(tool.Name) {
			tool = d.withoutFilter(tool, earlier)
		}
		if d.isLostToTheGuard(&tool, current[item], heldFor[item]) {
			tool = judgeUnfiltered(d.policy.WithoutGuard(), tool)
		}
		hasLapsed := d.lapsed[item] && !tool.MerelyUnproven()
		isAtStake := d.protected[item] || heldFor[item] != nil || hasLapsed
		switch {
		case !isAtStake && tool.Held():
			unapproved = append(unapproved, tool)
		case tool.Admitted, !isAtStake, ledger.InProgress() && tool.MerelyUnproven():
		case tool.Faulty():
			faulty = append(faulty, tool)
		default:
			refused = append(refused, tool)
		}
	}
	return slices.Concat(faulty, refused), unapproved
}

// getsTraffic reports whether this very definition is in a list that counts.
func (d *decision) getsTraffic(tool *rule.Tool) bool { return anyLists(d.views(), tool) }

func anyLists(views []view, tool *rule.Tool) bool {
	return slices.ContainsFunc(views, func(v view) bool {
		_, isListed := slices.BinarySearchFunc(v.Tools, tool, rule.Compare)
		return isListed
	})
}

// isLostToTheGuard reports whether a pod would make a tool need a guard that does not cover its callers.
func (d *decision) isLostToTheGuard(onPod, current, heldFor *policy.Tool) bool {
	if !onPod.NeedsGuard() || d.policy.GuardGap() == "" {
		return false
	}
	wasHeldForIt := heldFor != nil && heldFor.LacksGuard()
	wouldNotReturn := d.lapsed[onPod.Item()] && !onPod.AwaitsEvidence()
	return current != nil && current.Sound() || wasHeldForIt || wouldNotReturn
}

// withoutFilter judges a filtered tool as if it were not. It is not probed, so what earlier probes found stands.
func (d *decision) withoutFilter(tool policy.Tool, earlier *policy.Tool) policy.Tool {
	for _, finding := range earlier.Findings {
		if finding.IsProbed() && len(tool.Headers) > 0 && !tool.Has(rule.Named(finding.Rule)) {
			tool.Tool = *tool.With(finding)
		}
	}
	return judgeUnfiltered(d.policy, tool)
}

func judgeUnfiltered(p *policy.Policy, tool policy.Tool) policy.Tool {
	unfiltered := *p
	unfiltered.Tools = v1alpha1.ToolFilter{Include: []v1alpha1.Pattern{"*"}}
	return judgeAlone(&unfiltered, policy.Endpoint{Tools: []policy.Tool{tool}}).Tools[0]
}

func judgeAlone(p *policy.Policy, endpoint policy.Endpoint) policy.Verdict {
	return policy.Decide(p, policy.Observation{Endpoints: []policy.Endpoint{endpoint}})
}

// unlistedBy returns, in order, the tools at stake that a pod does not list.
func (d *decision) unlistedBy(r *replica) []rule.Item {
	missing := maps.Clone(d.protected)
	for item := range d.heldForRevision(r.pod.Revision) {
		missing[item] = true
	}
	for _, tool := range r.list.Tools {
		delete(missing, tool.Item())
	}
	maps.DeleteFunc(missing, func(item rule.Item, _ bool) bool { return !r.list.Covers(rule.ParseName(item.Label)) })
	return slices.SortedFunc(maps.Keys(missing), rule.CompareItems)
}

// gateOfCandidate takes a pod against which nothing speaks so far.
func (d *decision) gateOfCandidate(r *replica) Gate {
	// A server that is starting may not have registered the very tools that would fail.
	missing := d.unlistedBy(r)
	if len(missing) == 0 && d.policy.HasGuard {
		return open(v1alpha1.ReasonGatePassed, "Every admitted tool also passes on this pod, or is guarded there.")
	}
	if len(missing) == 0 {
		return open(v1alpha1.ReasonGatePassed, "Every admitted tool also passes on this pod.")
	}
	lacks := fmt.Sprintf("The pod does not list %d of the admitted %s, such as %s.",
		len(missing), pluralFor(missing), safetext.Quote(missing[0].Label))
	if !r.settling.isOpen(r.polls.lastListed) {
		return open(v1alpha1.ReasonGatePassed, lacks+" A second listing confirmed that, so they are treated as "+
			"removed on purpose. Every other admitted tool passes on this pod.")
	}
	_, unapproved := d.judgeCandidate(r)
	message := fmt.Sprintf("%s It may still be starting, so it is listed again after %s.", lacks, doubtWindow(d.policy))
	return Gate{Reason: v1alpha1.ReasonChecking, Message: message, unapproved: unapproved}
}
