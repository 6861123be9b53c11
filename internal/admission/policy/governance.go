package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Governance is what the MCPPolicies add to a backend's own policy. Its zero value adds nothing.
type Governance struct {
	// ClusterRevision changes with the policies, and when an exception expires. Unlike Revision, it asks for no check.
	ClusterRevision string
	// RevisedAt is when the next exception expires, or zero.
	RevisedAt time.Time
	// Warnings tell of policies that do not compile, and of the settings of the backend that a policy overrules.
	Warnings []v1alpha1.ToolFinding
	// Known is what the policies need to know beyond an observation. Whoever holds the backend's state fills it in.
	Known Knowledge

	backend           expression.Backend
	enforced, audited []applied
}

// Knowledge is what has been learned from the definitions of a backend's tools, for approval and its cluster policies.
type Knowledge struct {
	Evaluations Evaluations
	Reviews     Reviews
	// Unfinished is true while a costly policy has definitions left to evaluate.
	Unfinished bool
	// Admitted holds the digests in the catalog. They stay while a policy cannot judge them.
	Admitted map[string]bool
	// Outdated names the audited policies whose maxCatalogAge the catalog is past.
	Outdated []string
}

// BackendOf returns what expressions see of a backend.
func BackendOf(object *v1alpha1.MCPBackend) expression.Backend {
	return expression.Backend{Namespace: object.Namespace, Name: object.Name, URL: string(object.Spec.URL)}
}

// usualProbeInterval is the default of probes.interval.
// A short maxCatalogAge does not cut it further, since probes are costly.
const usualProbeInterval = 6 * time.Hour

// Under returns the policy of a backend that these cluster policies govern. They are sorted by name.
func (p *Policy) Under(policies []*Cluster, backend expression.Backend, now time.Time) *Policy {
	governed := *p
	governed.Governance = Governance{backend: backend}
	var waivers []v1alpha1.Exception
	for _, c := range policies {
		a := c.appliedTo(backend, now)
		waivers = append(waivers, a.waivers...)
		governed.ClusterRevision += fmt.Sprint(c.Name, " ", c.revision, " ", len(a.waivers), ";")
		if c.Err != nil {
			governed.warn(v1alpha1.ReasonInvalidPolicy, c.Name, "The policy does not compile. "+c.EffectOfError(),
				"Ask its owner to fix what its Ready condition reports.")
		}
		if c.IsEnforced() {
			governed.enforced = append(governed.enforced, a)
		} else {
			governed.audited = append(governed.audited, a)
		}
	}
	governed.RevisedAt = NextExpiry(waivers, now)

	if limit, ok := governed.MaxCatalogAge(); ok {
		governed.Interval = governed.capped("spec.interval", p.Interval, limit.Age/2, limit.Policy)
		governed.ProbeInterval = governed.capped("spec.probes.interval", p.ProbeInterval,
			max(limit.Age, usualProbeInterval), limit.Policy)
	}
	governed.noteOverruledRules()
	if p.GuardAudits && governed.IsEnforced() {
		governed.GuardAudits = false
		governed.warn(v1alpha1.ReasonOverrideOverruled, governed.enforced[0].Name,
			"spec.guard.audit is true, and the policy has the guard enforce the catalog.", "Remove the field.")
	}
	return &governed
}

func (p *Policy) capped(field string, asked, limit time.Duration, policy string) time.Duration {
	if asked > limit {
		problem := fmt.Sprintf("The policy's maxCatalogAge lowers %s from %s to %s.", field, asked, limit)
		p.warn(v1alpha1.ReasonOverrideOverruled, policy, problem, fmt.Sprintf("Set the field to %s or less.", limit))
	}
	return min(asked, limit)
}

// noteOverruledRules says nothing of an override for the very tools that an exception names.
func (p *Policy) noteOverruledRules() {
	for i, override := range p.Rules {
		patterns := override.Tools
		if len(patterns) == 0 {
			patterns = []v1alpha1.Pattern{"*"}
		}
		for _, pattern := range patterns {
			floor, policy := p.floorOf(string(override.Name), string(pattern))
			if strictness[floor] > strictness[rule.Action(override.Action)] {
				problem := fmt.Sprintf("spec.rules[%d] sets %s to %s, and the policy keeps it at %s.",
					i, override.Name, override.Action, floor)
				p.warn(v1alpha1.ReasonOverrideOverruled, policy, problem,
					"Remove the override, or ask the owner of the policy for an exception.")
				break
			}
		}
	}
}

func (p *Policy) warn(reason, policy, problem, fix string) {
	warning := v1alpha1.ToolFinding{Reason: reason, Policy: policy}
	warning.Message, warning.Fix = rule.Describe("MCPPolicy "+policy+": "+problem, fix)
	p.Warnings = append(p.Warnings, warning)
}

// IsEnforced reports whether a policy in Enforce mode governs the backend.
func (g *Governance) IsEnforced() bool { return len(g.enforced) > 0 }

// IsBroken reports whether an enforced policy, or one of the backend's call rules, does not compile.
func (p *Policy) IsBroken() bool {
	return p.calls.err != nil || slices.ContainsFunc(p.enforced, func(a applied) bool { return a.Err != nil })
}

// AgeLimit is the maxCatalogAge of one policy.
type AgeLimit struct {
	Policy string
	Age    time.Duration
}

// Finding is the one that empties a catalog that is past the limit.
func (l AgeLimit) Finding() rule.Finding {
	finding := rule.CatalogExpired.At("", "The last successful check is older than maxCatalogAge (%s).", l.Age)
	finding.Policy = l.Policy
	return finding.WithFix(
		"Resume the backend, or fix what its Reachable condition reports. The next successful check readmits the tool.")
}

func ageLimits(policies []applied) []AgeLimit {
	var limits []AgeLimit
	for _, a := range policies {
		if a.maxCatalogAge > 0 {
			limits = append(limits, AgeLimit{a.Name, a.maxCatalogAge})
		}
	}
	return limits
}

// MaxCatalogAge returns the strictest limit that is enforced, if any is.
func (g *Governance) MaxCatalogAge() (strictest AgeLimit, ok bool) {
	for _, limit := range ageLimits(g.enforced) {
		if !ok || limit.Age < strictest.Age {
			strictest, ok = limit, true
		}
	}
	return strictest, ok
}

// AuditedAgeLimits returns the limits of the policies in Audit mode.
func (g *Governance) AuditedAgeLimits() []AgeLimit { return ageLimits(g.audited) }

// floorOf returns the strictest floor of a rule on a tool, and the policy that sets it, or "".
func (g *Governance) floorOf(ruleName, tool string) (strictest rule.Action, policy string) {
	for _, a := range g.enforced {
		if floor := a.floorOf(ruleName, tool); strictness[floor] > strictness[strictest] {
			strictest, policy = floor, a.Name
		}
	}
	return strictest, policy
}

// approvalPolicy names an enforced policy that requires approval, or is "".
func (g *Governance) approvalPolicy() string {
	if i := slices.IndexFunc(g.enforced, func(a applied) bool { return a.requireApproval }); i >= 0 {
		return g.enforced[i].Name
	}
	return ""
}

// violations returns a finding for each validation that a tool fails. Where a policy has
// yet to evaluate the definition, as after a restart, its earlier findings stand.
func (g *Governance) violations(tool *rule.Tool) []rule.Finding {
	var findings []rule.Finding
	for _, a := range g.enforced {
		failed, isComplete := g.validate(a, tool)
		if !isComplete && len(failed) == 0 {
			failed = findingsOf(tool.Findings, rule.PolicyViolation, a.Name)
		}
		findings = append(findings, failed...)
	}
	return findings
}

func findingsOf(findings []rule.Finding, r *rule.Rule, policy string) []rule.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f rule.Finding) bool {
		return f.Rule != r.Name || f.Policy != policy
	})
}

func (g *Governance) validate(a applied, tool *rule.Tool) (failed []rule.Finding, isComplete bool) {
	isComplete = true
	for _, v := range a.validations {
		if !a.asks(v, tool.Name) {
			continue
		}
		found, isKnown := g.Known.Evaluations.results[v.program.Source][tool.Digest]
		isComplete = isComplete && isKnown
		if found.failure != nil {
			failed = append(failed, v.finding(a.Name, found.failure))
		}
	}
	return failed, isComplete
}

// notReady returns a finding if some policy cannot judge a definition that is not in the catalog yet,
// or that may be there only by an exception that has expired.
func (p *Policy) notReady(tool *rule.Tool) []rule.Finding {
	for _, a := range p.enforced {
		if name := a.lapsedWaiver(tool.Name); name != "" {
			const problem = "The tool's exception from %s has expired, and that does not compile."
			finding := rule.PolicyNotReady.At("", problem, name)
			finding.Policy = a.Name
			return []rule.Finding{finding}
		}
	}
	if p.Known.Admitted[tool.Digest] {
		return nil
	}
	for _, a := range p.enforced {
		if a.isBrokenFor(tool.Name) {
			finding := rule.PolicyNotReady.At("", "The policy does not compile, so it admits no new definition.")
			finding.Policy = a.Name
			return []rule.Finding{finding}
		}
	}
	if finding, ok := p.Unevaluated(tool); ok {
		return []rule.Finding{finding}
	}
	return p.brokenCallRule(tool.Name)
}

// Unevaluated returns a finding if an enforced policy has yet to evaluate a definition.
func (g *Governance) Unevaluated(tool *rule.Tool) (rule.Finding, bool) {
	for _, a := range g.enforced {
		if _, isComplete := g.validate(a, tool); !isComplete {
			finding := rule.PolicyNotReady.At("",
				"The policy needs the tool's definition, and the catalog does not hold it.")
			finding.Policy = a.Name
			return finding.WithFix("Resume the backend, or fix what its Reachable condition reports. " +
				"The next successful check evaluates the tool."), true
		}
	}
	return rule.Finding{}, false
}
