// Package policy holds what users ask of a backend, and decides which tools that admits. It does no I/O.
package policy

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Policy is everything that governs one backend. Nothing that judges reads the spec itself.
type Policy struct {
	Request
	Governance

	Rules   []v1alpha1.RuleOverride
	Tools   v1alpha1.ToolFilter
	Content v1alpha1.ContentFilter
	// Approval has the digests of content among its Digests too.
	Approval v1alpha1.Approval
	// ApprovedBy is the value of the annotation mcpadmit.dev/approved-by.
	ApprovedBy string
	calls      callRules

	// Authenticates is true if the backend is listed with credentials.
	Authenticates bool
	// HasGuard is true with spec.guard, and GuardAudits if that guard is to refuse nothing.
	HasGuard, GuardAudits bool
	// hasExports is true with spec.gateways, and isGuardDown while a guard that the operator runs does not serve.
	hasExports, isGuardDown bool
	holdsEveryChange        bool

	Suspend, Probes                  bool
	Interval, Timeout, ProbeInterval time.Duration
	// StaleAfter is zero if the catalog outlasts any outage.
	StaleAfter time.Duration
}

// Revision changes with the backend's spec.
type Revision struct {
	Generation int64
}

// Request is what a check is asked for. A new one brings a check at once.
type Request struct {
	Revision    Revision
	RequestedAt string
}

// RequestOf returns what a backend asks for.
func RequestOf(backend *v1alpha1.MCPBackend) Request {
	return Request{
		Revision:    Revision{Generation: backend.Generation},
		RequestedAt: backend.Annotations[v1alpha1.RequestedAtAnnotation],
	}
}

// For returns what a backend in the cluster asks for. Under adds the cluster's policies.
func For(backend *v1alpha1.MCPBackend) *Policy {
	p := FromSpec(&backend.Spec)
	p.Request = RequestOf(backend)
	p.ApprovedBy = backend.Annotations[v1alpha1.ApprovedByAnnotation]
	p.isGuardDown = backend.Spec.Guard.IsManaged() &&
		!meta.IsStatusConditionTrue(backend.Status.Conditions, v1alpha1.ConditionGuardReady)
	return p
}

// FromSpec returns the policy of a spec that has its defaults.
func FromSpec(spec *v1alpha1.MCPBackendSpec) *Policy {
	p := &Policy{
		Rules: spec.Rules, Tools: spec.Tools, Approval: spec.Approval, Suspend: spec.Suspend,
		Probes:   *spec.Probes.Enabled,
		Interval: spec.Interval.Duration, Timeout: spec.Timeout.Duration, ProbeInterval: spec.Probes.Interval.Duration,
	}
	p.Content = spec.Content
	p.calls = compileCalls(spec.Calls)
	p.Approval.Digests = Approvals(spec.Approval.Digests, spec.Approval.Content)
	p.Authenticates = spec.Auth != nil || spec.TLS != nil && spec.TLS.ClientCertificate != nil
	p.HasGuard = spec.Guard != nil
	p.GuardAudits = p.HasGuard && spec.Guard.Audit
	p.hasExports = len(spec.Gateways) > 0
	if spec.StaleAfter != nil {
		p.StaleAfter = spec.StaleAfter.Duration
	}
	return p
}

// GuardGap says why a tool that becomes guarded would not stay both safe and in service, or is "".
func (p *Policy) GuardGap() string {
	switch {
	case !p.HasGuard:
		return ""
	case p.hasExports:
		return "the exports of spec.gateways would lose the tool"
	case p.GuardAudits:
		return "it only audits"
	case p.isGuardDown:
		return "GuardReady is not True"
	}
	return ""
}

// WithoutGuard returns the policy for those who do not go through the guard.
func (p *Policy) WithoutGuard() *Policy {
	unguarded := *p
	unguarded.HasGuard = false
	return &unguarded
}

// withActions returns a copy of the findings with the policy's actions. For the backend itself, tool is "".
func (p *Policy) withActions(tool string, findings []rule.Finding) []rule.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		finding := &findings[i]
		r := rule.Named(finding.Rule)
		if r == nil {
			continue // stored by a later release
		}
		if r.Kind == rule.Policy {
			continue // locked, and it may name its MCPPolicy
		}
		finding.Action, finding.Policy = p.action(r, tool)
		isRemedied := r == rule.DispatcherTool && finding.Policy == "" && p.limitsProperty(tool, finding.Pointer)
		if finding.Action == rule.Warn && (finding.Presumed || isRemedied) {
			finding.Action = rule.Ignore
		}
	}
	return findings
}

// action also returns the MCPPolicy that demands it, or "".
func (p *Policy) action(r *rule.Rule, tool string) (action rule.Action, policy string) {
	action = r.Default
	if r.Guardable && p.HasGuard {
		action = rule.Guard
	}
	if r == rule.UnverifiableSkill && p.RequiresApproval() {
		action = rule.Exclude
	}
	if r == rule.DuplicateToolName && rule.KindOf(tool) == wire.Template && !p.closes(wire.Template) {
		action = rule.Warn
	}
	for _, override := range p.Rules {
		if string(override.Name) == r.Name && !r.Locked &&
			(len(override.Tools) == 0 || firstMatch(override.Tools, tool) != "") {
			action = rule.Action(override.Action)
		}
	}
	if floor, demandedBy := p.floorOf(r.Name, tool); strictness[floor] >= strictness[action] {
		return floor, demandedBy
	}
	return action, ""
}

// RequiresApproval reports whether a tool is held until its digest is approved.
func (p *Policy) RequiresApproval() bool { return p.Approval.Required || p.approvalPolicy() != "" }

// RefusesName reports whether no definition could be admitted under this name.
func (p *Policy) RefusesName(name string) bool {
	return p.Filters(name) || p.RequiresApproval() && len(p.Approval.Digests[name]) == 0
}

// Filters reports whether spec.tools or spec.content keeps a name out.
func (p *Policy) Filters(name string) bool { return len(p.filter(name)) > 0 }

func (p *Policy) filter(name string) []rule.Finding {
	if rule.IsContent(name) {
		return p.filterContent(name)
	}
	if pattern := firstMatch(p.Tools.Exclude, name); pattern != "" {
		return []rule.Finding{
			rule.FilteredByPolicy.At("/name",
				"The name matches %s in spec.tools.exclude.", safetext.Quote(string(pattern))),
		}
	}
	if firstMatch(p.Tools.Include, name) == "" {
		return []rule.Finding{rule.FilteredByPolicy.At("/name", "The name matches nothing in spec.tools.include.")}
	}
	return nil
}

// Refuses reports whether the filter, a validation or the want of approval or of a guard keeps this very definition out.
func (p *Policy) Refuses(tool *rule.Tool) bool { return len(p.findings(tool)) > 0 }

// findings returns those that exclude: of the filter, of validations, of call rules and of approval.
func (p *Policy) findings(tool *rule.Tool) []rule.Finding {
	if filtered := p.filter(tool.Name); len(filtered) > 0 {
		return filtered
	}
	var unguarded []rule.Finding
	if !p.HasGuard {
		unguarded = p.callFindings(tool.Name)
	}
	return slices.Concat(p.violations(tool), unguarded, p.unapproved(tool))
}
