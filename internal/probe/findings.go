package probe

import (
	"cmp"
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Judge turns what is known of a target into findings, and the enforcement of each of its headers.
func (r *Result) Judge(target Target) ([]rule.Finding, []catalog.Enforcement) {
	enforcement := slices.Repeat([]catalog.Enforcement{catalog.Unverified}, len(target.Headers))
	first := target.Headers[0]
	outcome, known := r.Memory.Outcomes[target.key()]
	switch {
	case !known:
		return []rule.Finding{unverified(first, r.excuseFor(target))}, enforcement
	case outcome.HonestRejected:
		return []rule.Finding{rule.HonestHeaderRejected.At(first.Pointer(), "A call whose headers match its body got -32020.")}, enforcement
	}

	var findings []rule.Finding
	for i, header := range target.Headers {
		var finding *rule.Finding
		if enforcement[i], finding = r.judgeHeader(target, header, outcome); finding != nil {
			findings = append(findings, *finding)
		}
	}
	return findings, enforcement
}

func (r *Result) judgeHeader(target Target, header rule.Header, outcome Outcome) (catalog.Enforcement, *rule.Finding) {
	at, name := header.Pointer(), quoteHeader(header)
	if i := slices.IndexFunc(outcome.Passed, func(p PassedLie) bool { return p.Header == header.Name }); i >= 0 {
		passed := "A call whose header " + name + " " + outcome.Passed[i].Lie + " got past the server's check."
		switch {
		case !target.Hidden:
			return catalog.NotEnforced, new(rule.HeaderNotEnforced.At(at, "%s", passed))
		case outcome.live:
			return catalog.NotEnforced, new(rule.HiddenToolUnchecked.At(at, "%s", passed).
				WithFix("Check headers against the server's whole registry, not the caller's list, or refuse calls to hidden tools."))
		}
		return catalog.NotEnforced, new(rule.HiddenToolUnchecked.At(at,
			"%s The tool is unchecked for this caller, or else absent or refused: an inert probe cannot tell which.", passed))
	}
	if outcome.Unverified != "" {
		return catalog.Unverified, new(unverified(header, excuse{why: outcome.Unverified}))
	}

	switch orphan := cmp.Or(outcome.orphan, r.Memory.Traits.Orphan); {
	case orphan == Accepted && header.Required:
		return catalog.Enforced, new(rule.RequiredOrphanHeaderAccepted.At(at,
			"The server accepts a header whose argument is absent. The argument of %s is required, so only schema validation stops such a call.", name))
	case orphan == Accepted:
		return catalog.NotEnforced, new(rule.OrphanHeaderAccepted.At(at,
			"The server accepts a header whose argument is absent, and the argument of %s is optional.", name))
	case orphan == Refused || header.Required:
		return catalog.Enforced, nil
	case orphan == Unclear:
		return catalog.Unverified, new(unverified(header, excuse{why: "its argument is optional, and the server's reply to a header without an argument was unclear"}))
	}
	return catalog.Unverified, new(unverified(header, r.excuseFor(target)))
}

func quoteHeader(header rule.Header) string {
	return safetext.Quote(catalog.ParamHeaderPrefix + header.Name)
}

func unverified(header rule.Header, e excuse) rule.Finding {
	return rule.HeaderUnverified.At(header.Pointer(), "%s is unverified: %s.", quoteHeader(header), e.why).WithFix(e.fix)
}

func (r *Result) excuseFor(target Target) excuse {
	if rest := r.rest(target); rest != nil {
		return excuse{
			"a probe got " + rest.Reply + ", which may mean that the tool ran, so it is left alone until probes.interval has passed",
			"Check the server's logs. To make the operator probe again now, change the annotation mcpadmit.dev/requested-at.",
		}
	}
	return r.pending
}

func (r *Result) rest(target Target) *v1alpha1.RestingTool {
	for i := range r.Status.Resting {
		if r.Status.Resting[i].Name == target.Label() {
			return &r.Status.Resting[i]
		}
	}
	return nil
}

// BackendFindings returns the findings about the server as a whole.
func (r *Result) BackendFindings() []rule.Finding {
	var findings []rule.Finding
	if passed := r.Memory.StandardPassed; passed != "" {
		findings = append(findings, rule.StandardHeadersNotEnforced.At("", "The server does not check the standard headers: %s.", passed))
	}
	if r.Memory.Traits.RepeatedAccepted {
		findings = append(findings, rule.RepeatedHeaderAccepted.At("", "A call with two differing lines of one Mcp-Param header got past the server's check."))
	}
	if version := r.Memory.LegacyVersion; version != "" {
		findings = append(findings, rule.LegacyProtocolAccepted.At("", "Tools declare headers, yet initialize opens protocol %s, which never checks them.", version))
	}
	return findings
}
