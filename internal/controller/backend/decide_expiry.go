package backend

import (
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// expire empties a catalog that is too old, for its backend or for a cluster policy.
func (d *decision) expire() {
	p := d.policy
	if isDue(d.staleAt(p), d.now) {
		d.empty(rule.CatalogExpired.At("", "Checks have failed for longer than spec.staleAfter (%s).", p.StaleAfter))
	}
	if limit, ok := p.MaxCatalogAge(); ok && isDue(d.outdatedAt(p, limit), d.now) {
		d.empty(limit.Finding())
	}
	if p.HasValidations() && !p.Known.Unfinished && isDue(d.graceEnd(p), d.now) {
		d.withholdUnevaluated()
	}
}

func (d *decision) empty(why rule.Finding) {
	d.next.expired = true
	d.next.Verdict = policy.Withhold(d.policy, d.next.Verdict, policy.Withholding{Finding: why})
}

// withholdUnevaluated takes away the tools that a policy could not judge,
// since no listing has brought their definitions.
func (d *decision) withholdUnevaluated() {
	why := policy.Withholding{Spared: d.next.AdmittedDigests()}
	for _, tool := range d.next.Tools {
		if finding, ok := d.policy.Unevaluated(tool.Served()); ok && tool.Admitted {
			why.Finding = finding
			delete(why.Spared, tool.Digest)
		}
	}
	if why.Finding.Rule != "" {
		d.next.Verdict = policy.Withhold(d.policy, d.next.Verdict, why)
	}
}

// staleAt is when spec.staleAfter empties the catalog, or zero. It counts only a failure
// that this process has seen: the backend may have recovered while the manager was down.
func (f *facts) staleAt(p *policy.Policy) time.Time {
	isFailing := f.ended.failure != nil && f.ended.request.Revision == p.Revision && !f.ended.outageSince.IsZero()
	if !isFailing || p.StaleAfter == 0 {
		return time.Time{}
	}
	return f.ended.outageSince.Add(p.StaleAfter)
}

func (f *facts) isUnchecked(p *policy.Policy) bool { return p.Suspend || f.ended.failure != nil }

// graceEnd is when the cluster policies stop waiting for a check. An edit of the backend does not put it off.
func (f *facts) graceEnd(p *policy.Policy) time.Time {
	if f.isUnchecked(p) {
		return f.governedSince
	}
	return f.governedSince.Add(checkGrace)
}

// outdatedAt is when the catalog is past a limit, or zero if it has never had a good check.
func (f *facts) outdatedAt(p *policy.Policy, limit policy.AgeLimit) time.Time {
	if f.ended.lastSuccess.IsZero() {
		return time.Time{}
	}
	return latest(f.ended.lastSuccess.Add(limit.Age), f.graceEnd(p))
}

// outdatedAudits names the policies in Audit mode whose maxCatalogAge has passed.
// Enforce mode would have a healthy backend listed in time, however long its interval is.
func (f *facts) outdatedAudits(p *policy.Policy, now time.Time) (names []string) {
	for _, limit := range p.AuditedAgeLimits() {
		if f.isUnchecked(p) && isDue(f.outdatedAt(p, limit), now) {
			names = append(names, limit.Policy)
		}
	}
	return names
}

// firstCatalogAt is when a governed backend gets an empty catalog although its first check has not ended, or zero.
func (f *facts) firstCatalogAt(p *policy.Policy) time.Time {
	if !p.IsEnforced() {
		return time.Time{}
	}
	return f.governedSince.Add(firstCatalogWait)
}
