package probe

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// excuse says why there is no verdict. Without a fix, the rule's own applies.
type excuse struct{ why, fix string }

const (
	retryFix = "Check the server's logs and rate limits, then check again. The operator does that by itself."
	waitFix  = "Wait for the round to finish."
)

// Judge turns what is known of a target into findings, and the enforcement of each of its headers.
func (l Ledger) Judge(target Target) ([]rule.Finding, []catalog.Enforcement) {
	findings, enforcement := l.judgeHeaders(target)
	if target.Hidden && l.subject.policy.enabled && slices.Contains(enforcement, catalog.Unverified) && !slices.Contains(enforcement, catalog.NotEnforced) {
		findings = append(findings, rule.HiddenToolUnchecked.Presume("Nothing shows that the server checks the headers of the hidden tool %s.", target.Label()))
	}
	return findings, enforcement
}

func (l Ledger) judgeHeaders(target Target) ([]rule.Finding, []catalog.Enforcement) {
	enforcement := slices.Repeat([]catalog.Enforcement{catalog.Unverified}, len(target.Headers))
	first := target.Headers[0]
	known, ok := l.evidence[target.key()]
	switch {
	case !ok:
		return []rule.Finding{unverified(first, l.excuseFor(target))}, enforcement
	case known.HonestRejected && len(known.Passed) == 0:
		return []rule.Finding{rule.HonestHeaderRejected.At(first.Pointer(), "A call whose headers match its body got -32020.")}, enforcement
	}

	var findings []rule.Finding
	for i, header := range target.Headers {
		var finding *rule.Finding
		enforcement[i], finding = l.judgeHeader(target, header, known.Outcome)
		if finding != nil {
			findings = append(findings, *finding)
		}
		if header.Unbounded && enforcement[i] == catalog.Enforced && !l.isRefused(unsafeIntegerTask) {
			findings = append(findings, l.unsafeIntegerFinding(header))
		}
	}
	return findings, enforcement
}

func (l Ledger) judgeHeader(target Target, header rule.Header, outcome Outcome) (catalog.Enforcement, *rule.Finding) {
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
	if !outcome.vouches() {
		return catalog.Unverified, new(unverified(header, excuse{cmp.Or(outcome.Unverified, "a call whose headers match its body got -32020"), outcome.Fix}))
	}

	switch orphan := cmp.Or(outcome.orphan, l.traits.Orphan); {
	case orphan == Accepted && header.Required:
		return catalog.Enforced, new(rule.RequiredOrphanHeaderAccepted.At(at,
			"The server accepts a header whose argument is absent. The argument of %s is required, so only schema validation stops such a call.", name))
	case orphan == Accepted:
		return catalog.NotEnforced, new(rule.OrphanHeaderAccepted.At(at,
			"The server accepts a header whose argument is absent, and the argument of %s is optional.", name))
	case orphan == Refused || header.Required:
		return catalog.Enforced, nil
	case orphan == Unclear:
		return catalog.Unverified, new(unverified(header, excuse{why: "its argument is optional, and no probe could show what the server does with a header that has no argument"}))
	}
	return catalog.Unverified, new(unverified(header, l.excuseFor(target)))
}

func (l Ledger) unsafeIntegerFinding(header rule.Header) rule.Finding {
	if l.isAccepted(unsafeIntegerTask) {
		return rule.UnsafeIntegerAccepted.At(header.Pointer(),
			"The server does not notice a differing header if the integer is past 2^53, and the schema of %s allows such values.", quoteHeader(header))
	}
	return rule.UnsafeIntegerAccepted.Presume("No probe could show that the server checks %s for integers past 2^53.", quoteHeader(header))
}

func quoteHeader(header rule.Header) string {
	return safetext.Quote(catalog.ParamHeaderPrefix + header.Name)
}

func unverified(header rule.Header, e excuse) rule.Finding {
	return rule.HeaderUnverified.At(header.Pointer(), "%s is unverified: %s.", quoteHeader(header), e.why).WithFix(e.fix)
}

func (l Ledger) excuseFor(target Target) excuse {
	failing := cmp.Or(l.failureOf(target), l.work.stall)
	switch {
	case !l.subject.policy.enabled:
		return excuse{"probes are disabled", "Allow probes (spec.probes.enabled; in the CLI, drop --no-probes), or set HeaderUnverified to Warn in spec.rules."}
	case l.subject.olderProtocol != "":
		return excuse{
			"the server speaks only protocol " + l.subject.olderProtocol + ", which never checks headers",
			"Serve protocol " + mcpclient.ModernVersion + " (with go-sdk, set StreamableHTTPOptions.Stateless to true; in TypeScript and Python, use SDK 2), or remove the annotation.",
		}
	case failing != nil:
		return failing.cause
	}
	return excuse{"it has not been probed yet", waitFix}
}

func (l Ledger) standardPassed() string {
	passed := []string{l.server[methodLie].passed, l.server[nameLie].passed}
	return strings.Join(slices.DeleteFunc(passed, func(lie string) bool { return lie == "" }), ", and ")
}

// ServerFindings returns the findings about the server as a whole. One that cannot be
// shown to pass a rule is presumed to break it, or a worse server would pass a stricter policy.
func (l Ledger) ServerFindings() []rule.Finding {
	declaresHeaders := len(l.subject.targets) > 0 || len(l.evidence) > 0
	if version := l.subject.olderProtocol; version != "" {
		return olderServerFindings(version, declaresHeaders)
	}
	if !l.subject.policy.enabled {
		return nil
	}

	var findings []rule.Finding
	if passed := l.standardPassed(); passed != "" {
		findings = append(findings, rule.StandardHeadersNotEnforced.At("", "The server does not check the standard headers: %s.", passed))
	} else if l.server[methodLie].round == 0 || l.server[nameLie].round == 0 {
		findings = append(findings, rule.StandardHeadersNotEnforced.Presume("No probe could show that the server checks the standard headers."))
	}
	if l.traits.RepeatedAccepted {
		findings = append(findings, rule.RepeatedHeaderAccepted.At("", "A call with two differing lines of one Mcp-Param header got past the server's check."))
	} else if declaresHeaders && !l.isRefused(repeatedTask) {
		findings = append(findings, rule.RepeatedHeaderAccepted.Presume("No probe could show that the server refuses a repeated header."))
	}
	if version := l.server[legacyLie].passed; version != "" {
		findings = append(findings, rule.LegacyProtocolAccepted.At("", "Tools declare headers, yet initialize opens protocol %s, which never checks them.", version))
	} else if declaresHeaders && l.server[legacyLie].round == 0 {
		findings = append(findings, rule.LegacyProtocolAccepted.Presume("Tools declare headers, and no probe could show that the server refuses older protocols."))
	}
	return findings
}

func olderServerFindings(version string, declaresHeaders bool) []rule.Finding {
	const problem = "The server speaks only protocol %s, which never checks headers."
	const fix = "Serve protocol " + mcpclient.ModernVersion + ", or relax this rule in spec.rules."
	findings := []rule.Finding{rule.StandardHeadersNotEnforced.Presume(problem, version).WithFix(fix)}
	if declaresHeaders {
		findings = append(findings,
			rule.RepeatedHeaderAccepted.Presume(problem, version).WithFix(fix), rule.LegacyProtocolAccepted.Presume(problem, version).WithFix(fix))
	}
	return findings
}
