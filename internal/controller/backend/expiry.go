package backend

import (
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

const (
	// checkGrace is how long a cluster policy waits for a check that has neither failed nor ended.
	// Without it, a restart of the manager or a new policy would empty the catalogs of healthy backends.
	checkGrace = 2 * time.Minute
	// firstCatalogWait is how long a governed backend may be without a catalog. Until it has one, a forged one could stand in its place.
	firstCatalogWait = 30 * time.Second
)

// expire empties a catalog that is too old, for its backend or for a cluster policy.
func (s *State) expire(p *policy.Policy, now time.Time) {
	if at := s.staleAt(p); isDue(at, now) {
		s.empty(p, rule.CatalogExpired.At("", "Checks have failed for longer than spec.staleAfter (%s).", p.StaleAfter), now)
	}
	if s.Wanted.Catalog == nil || p.ClusterRevision == "" {
		return
	}
	if limit, ok := p.MaxCatalogAge(); ok && !s.Wanted.expired && isDue(s.outdatedAt(p, limit), now) {
		s.empty(p, limit.Finding(), now)
	}
	if p.HasValidations() && !s.governance.isEvaluating && isDue(s.graceEnd(p), now) {
		s.withholdUnevaluated(p, now)
	}
	s.auditAge(p, now)
}

func isDue(at, now time.Time) bool { return !at.IsZero() && !now.Before(at) }

func (s *State) empty(p *policy.Policy, why rule.Finding, now time.Time) {
	s.Wanted.expired = true
	s.publishIfChanged(p, policy.Withhold(p, s.inForce(), policy.Withholding{Finding: why}), nil, now)
}

// staleAt is when spec.staleAfter empties the catalog, or zero. It counts only a failure
// that this process has seen: the backend may have recovered while the manager was down.
func (s *State) staleAt(p *policy.Policy) time.Time {
	isFailing := s.Report.Failure != nil && s.Report.Request.Revision == p.Revision && !s.outageSince.IsZero()
	if !isFailing || p.StaleAfter == 0 || s.Wanted.expired {
		return time.Time{}
	}
	return s.outageSince.Add(p.StaleAfter)
}

// graceEnd is when the cluster policies stop waiting for a check. An edit of the backend does not put it off.
func (s *State) graceEnd(p *policy.Policy) time.Time {
	if p.Suspend || s.Report.Failure != nil {
		return s.governance.since
	}
	return s.governance.since.Add(checkGrace)
}

// outdatedAt is when the catalog is past a limit, or zero if it has never had a good check.
func (s *State) outdatedAt(p *policy.Policy, limit policy.AgeLimit) time.Time {
	if s.Report.LastSuccess.IsZero() {
		return time.Time{}
	}
	return slices.MaxFunc([]time.Time{s.Report.LastSuccess.Add(limit.Age), s.graceEnd(p)}, time.Time.Compare)
}

// withholdUnevaluated takes away the tools that a policy could not judge, since no listing has brought their definitions.
func (s *State) withholdUnevaluated(p *policy.Policy, now time.Time) {
	unevaluated := s.unevaluated(p)
	if len(unevaluated) == 0 {
		return
	}
	why := policy.Withholding{Spared: admittedDigests(s.Wanted.Catalog)}
	for _, tool := range s.inForce().Tools {
		if finding, ok := unevaluated[tool.Digest]; ok {
			why.Finding, why.Spared[tool.Digest] = finding, false
		}
	}
	s.publishIfChanged(p, policy.Withhold(p, s.inForce(), why), nil, now)
}

func (s *State) auditAge(p *policy.Policy, now time.Time) {
	// Enforce mode would have a healthy backend listed in time, however long its interval is.
	isUnchecked := p.Suspend || s.Report.Failure != nil
	var outdated []string
	for _, limit := range p.AuditedAgeLimits() {
		if isUnchecked && isDue(s.outdatedAt(p, limit), now) {
			outdated = append(outdated, limit.Policy)
		}
	}
	if !slices.Equal(outdated, s.governance.outdated) {
		s.governance.outdated, p.Known.Outdated = outdated, outdated
		s.publishIfChanged(p, policy.Tighten(p, s.inForce()), nil, now)
	}
}

// firstCatalogAt is when a governed backend gets an empty catalog although its first check has not ended, or zero.
func (s *State) firstCatalogAt(p *policy.Policy) time.Time {
	if s.Wanted.Catalog != nil || !p.IsEnforced() {
		return time.Time{}
	}
	return s.governance.since.Add(firstCatalogWait)
}

// nextExpiry returns when the passing of time alone changes the catalog, or zero.
func (s *State) nextExpiry(p *policy.Policy, now time.Time) time.Time {
	if s.governance.isEvaluating {
		return now
	}
	times := []time.Time{s.staleAt(p), s.firstCatalogAt(p), p.RevisedAt}
	if limit, ok := p.MaxCatalogAge(); ok {
		times = append(times, s.outdatedAt(p, limit))
	}
	for _, limit := range p.AuditedAgeLimits() {
		times = append(times, s.outdatedAt(p, limit))
	}
	if p.IsEnforced() && (s.Report.FirstSuccess.IsZero() || len(s.unevaluated(p)) > 0) {
		times = append(times, s.graceEnd(p))
	}
	return Earliest(slices.DeleteFunc(times, func(at time.Time) bool { return !at.After(now) })...)
}
