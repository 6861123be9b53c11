package backend

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Gate is what the readiness gate of one pod should say. It is never changed once made.
type Gate struct {
	Pod string
	// TargetID is that of the pod when it was checked.
	TargetID string

	Open            bool
	Reason, Message string

	// tools are the admitted ones that the pod would get excluded, faults first, and then its new ones that await approval.
	tools []policy.Tool
	// openSince is when it was first decided to open it.
	openSince time.Time
	// relistAt, unless zero, is when a second listing may open it.
	relistAt time.Time
}

// decideGates leaves a gate as it is while its pod is being checked.
func (s *State) decideGates(p *policy.Policy, now time.Time) {
	s.Wanted.Gates = nil
	faults := s.faultsOfCandidates(p)
	for r := range s.replicas() {
		if !r.pod.Gated || !r.pod.Running {
			r.gate = nil
			continue
		}
		if decided := s.gateOf(p, r, faults[r.pod.Revision], now); decided != nil {
			gate := *decided
			gate.Pod, gate.TargetID = r.pod.Name, r.target.ID
			if gate.Open {
				gate.openSince = now
			}
			if gate.Open && r.gate != nil {
				gate.openSince = Earliest(r.gate.openSince, now)
			}
			r.gate = &gate
		} else if r.gate != nil && r.gate.Open {
			r.gate = nil // it was not written, and its reason may no longer hold
		}
		if r.gate != nil {
			s.Wanted.Gates = append(s.Wanted.Gates, *r.gate)
		}
	}
}

// maxWriteTime is how long an open gate may take to show on its pod.
const maxWriteTime = 10 * time.Second

// whyHeld returns why the pod is not let in, or "". g may be nil.
func (g *Gate) whyHeld(now time.Time) string {
	switch {
	case g == nil, g.Open && now.Sub(g.openSince) < maxWriteTime:
		return ""
	case g.Open:
		return "The pod may get traffic, but the manager has not been able to set its readiness gate. Set the chart value readinessGates.enabled to true, and see the pod's Events."
	}
	return g.Message
}

func open(reason, message string) *Gate { return &Gate{Open: true, Reason: reason, Message: message} }

// gateOf returns nil until the pod's check has ended. fault is what holds back its revision, or nil.
func (s *State) gateOf(p *policy.Policy, r *replica, fault *Gate, now time.Time) *Gate {
	switch {
	case p.Suspend:
		return open(v1alpha1.ReasonSuspended, "The backend is suspended, so the pod is let in without a check.")
	case r.isPending(p):
		return nil
	case r.role == serving:
		return s.gateOfExempt(p, r, now)
	case s.Report.Request != p.Request, r.failure != nil && s.awaitsListings(p):
		return nil // the catalog to compare with is not known yet, or whether other pods answer
	case r.failure != nil && s.usesURL() && s.url.failure == nil:
		return open(v1alpha1.ReasonPodsUnreachable, "No pod answers at its own address, so pods cannot be checked before they get traffic.")
	case r.failure != nil:
		return &Gate{Reason: string(r.failure.Reason), Message: "The pod's tools cannot be listed. " + r.failure.Message}
	case fault != nil:
		return fault
	}
	return s.gateOfCandidate(p, r)
}

// gateOfExempt opens once the catalog reflects the pod. Holding it back any longer would cause an outage, or prevent none.
func (s *State) gateOfExempt(p *policy.Policy, r *replica, now time.Time) *Gate {
	if now.Before(r.gateDeadline(p)) {
		c := s.cohorts[r.cohort]
		if !s.heldSince.IsZero() || !c.bridgedUntil.IsZero() && c.ledger.InProgress() {
			return nil
		}
	}
	if s.find(func(other *replica) bool { return other.pod.Ready && other.pod.Revision == r.pod.Revision }) != nil {
		return open(v1alpha1.ReasonGateRevisionServes, "Pods of the same revision already get traffic, so this one is let in too.")
	}
	return open(v1alpha1.ReasonGateNoOtherPod, "No other pod was ready, so this one is let in whatever its check shows.")
}

// gateDeadline is when an exempt pod stops waiting for the catalog, or zero.
func (r *replica) gateDeadline(p *policy.Policy) time.Time {
	if !r.pod.Gated || r.role != serving || !r.answers() {
		return time.Time{}
	}
	return r.polls.lastListed.Add(p.Timeout)
}

// faultsOfCandidates returns, by revision, the gate of a pod that would get an admitted tool excluded.
// It holds for all pods of that revision, since the first to be let in would bring in the rest.
func (s *State) faultsOfCandidates(p *policy.Policy) map[string]*Gate {
	faults, judged := map[string]*Gate{}, map[*list]bool{}
	for _, r := range s.pods {
		if r.role != candidate || !r.pod.Gated || !r.answers() || r.isPending(p) || judged[r.list] || faults[r.pod.Revision] != nil {
			continue
		}
		judged[r.list] = true
		lost, unapproved := s.judgeCandidate(p, &r)
		if len(lost) == 0 {
			continue
		}
		cause := lost[0].Cause()
		message := fmt.Sprintf("If the pod got traffic, the admitted tool %s would be excluded by %s. %s", lost[0].Label(), cause.Rule, cause.Message())
		if len(lost) > 1 {
			message += fmt.Sprintf(" In all, %d tools would be excluded.", len(lost))
		}
		faults[r.pod.Revision] = &Gate{Reason: cause.Rule, Message: message, tools: slices.Concat(lost, unapproved)}
	}
	return faults
}

// protectedNames returns the tools that are admitted, or that will be once an outage is over.
func (s *State) protectedNames() map[string]bool {
	names := map[string]bool{}
	for _, tool := range s.inForce().Tools {
		if tool.Admitted || tool.Cause().Rule == rule.CatalogExpired.Name {
			names[tool.Name] = true
		}
	}
	return names
}

// judgeCandidate returns the admitted tools that a pod's own verdict excludes, faults first, and its other
// tools that await approval. One whose probe is yet to come is not lost.
func (s *State) judgeCandidate(p *policy.Policy, r *replica) (lost, unapproved []policy.Tool) {
	ledger := s.cohorts[r.cohort].ledger
	protected, isProbing := s.protectedNames(), ledger.InProgress()
	var faulty, held []policy.Tool
	for _, tool := range policy.Decide(p, policy.Observation{Endpoints: []policy.Endpoint{r.list.Facts(ledger)}}).Tools {
		switch {
		case !protected[tool.Name] && tool.Held():
			unapproved = append(unapproved, tool)
		case tool.Admitted, !protected[tool.Name], isProbing && tool.MerelyUnproven():
		case tool.Faulty():
			faulty = append(faulty, tool)
		default:
			held = append(held, tool)
		}
	}
	return slices.Concat(faulty, held), unapproved
}

// gateOfCandidate takes a pod against which nothing speaks so far.
func (s *State) gateOfCandidate(p *policy.Policy, r *replica) *Gate {
	if s.cohorts[r.cohort].ledger.InProgress() {
		return nil
	}
	// A server that is starting may not have registered the very tools that would fail.
	missing := s.protectedNames()
	for _, tool := range r.list.Tools {
		delete(missing, tool.Name)
	}
	if len(missing) == 0 {
		return open(v1alpha1.ReasonGatePassed, "Every admitted tool also passes on this pod.")
	}
	lacks := fmt.Sprintf("The pod does not list %d of the admitted tools, such as %s.", len(missing), safetext.Quote(slices.Min(slices.Collect(maps.Keys(missing)))))
	confirmAt := r.firstListed.Add(lossWindow(p))
	if !r.polls.lastListed.Before(confirmAt) {
		return open(v1alpha1.ReasonGatePassed, lacks+" A second listing confirmed that, so they are treated as removed on purpose. Every other admitted tool passes on this pod.")
	}
	_, unapproved := s.judgeCandidate(p, r)
	message := fmt.Sprintf("%s It may still be starting, so it is listed again after %s.", lacks, lossWindow(p))
	return &Gate{Reason: v1alpha1.ReasonChecking, Message: message, tools: unapproved, relistAt: confirmAt}
}

// gatedTools returns each definition for which a pod is held back, with the oldest such pod.
func (s *State) gatedTools() []GatedTool {
	var tools []GatedTool
	known := map[string]bool{}
	for _, gate := range s.Wanted.Gates {
		for _, tool := range gate.tools {
			if !known[tool.Digest] && len(tools) < v1alpha1.MaxStatusEntries {
				tools, known[tool.Digest] = append(tools, GatedTool{tool, gate.Pod}), true
			}
		}
	}
	return tools
}

// GatedTool is a tool as a gated pod serves it.
type GatedTool struct {
	policy.Tool
	Pod string
}
