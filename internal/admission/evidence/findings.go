package evidence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Obstruction says why there is no verdict. Without a fix, the rule's own applies.
type Obstruction struct{ Why, Fix string }

const (
	// RetryFix is the fix for a failure that may pass.
	RetryFix = "Check the server's logs and rate limits. " +
		"The operator retries by itself; with the CLI, run the check again."
	waitFix = "Wait for the probes to finish."
)

// Judge turns what is known of a target into findings, and the enforcement of each of its headers.
func (l Ledger) Judge(target Target) ([]rule.Finding, []catalog.Enforcement) {
	findings, enforcement := l.judgeHeaders(target)
	if target.Hidden && l.subject.policy.enabled && slices.Contains(enforcement, catalog.Unverified) &&
		!slices.Contains(enforcement, catalog.NotEnforced) {
		findings = append(findings, rule.HiddenToolUnchecked.Presume(
			"No probe could show that the server checks the headers of the hidden tool %s.", target.Label()))
	}
	return findings, enforcement
}

func (l Ledger) judgeHeaders(target Target) ([]rule.Finding, []catalog.Enforcement) {
	enforcement := slices.Repeat([]catalog.Enforcement{catalog.Unverified}, len(target.Headers))
	first := target.Headers[0]
	known, ok := l.evidence[target.key()]
	switch {
	case !ok:
		return []rule.Finding{unverified(first, l.obstructionOf(target))}, enforcement
	case known.HonestRejected && len(known.Passed) == 0:
		return []rule.Finding{
			rule.HonestHeaderRejected.At(first.Pointer(),
				"The server reported a header mismatch (error -32020) for a call whose headers match its body."),
		}, enforcement
	}

	var findings []rule.Finding
	for i, header := range target.Headers {
		var finding *rule.Finding
		enforcement[i], finding = l.judgeHeader(target, header, known.Outcome)
		if finding != nil {
			findings = append(findings, *finding)
		}
		if header.Unbounded && enforcement[i] == catalog.Enforced && !l.isRefused(UnsafeIntegerTask) {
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
		case outcome.Live:
			return catalog.NotEnforced, new(rule.HiddenToolUnchecked.At(at, "%s", passed).
				WithFix("Make the server check the headers of tools that it hides, or refuse calls to them."))
		}
		return catalog.NotEnforced, new(rule.HiddenToolUnchecked.At(at,
			"%s The tool may be unprotected. "+
				"The probe would see the same if the tool did not exist, or if the server refused the call later.",
			passed))
	}
	if !outcome.isConclusive() {
		return catalog.Unverified, new(unverified(header, Obstruction{
			cmp.Or(outcome.Unverified,
				"the server reported a header mismatch (error -32020) for a call whose headers match its body"),
			outcome.Fix,
		}))
	}

	switch orphan := cmp.Or(outcome.Orphan, l.traits.Orphan); {
	case orphan == Accepted && header.Required:
		return catalog.Enforced, new(rule.RequiredOrphanHeaderAccepted.At(at,
			"The server accepts a header whose argument is absent. "+
				"The argument of %s is required, so only schema validation stops such a call.", name))
	case orphan == Accepted:
		return catalog.NotEnforced, new(rule.OrphanHeaderAccepted.At(at,
			"The server accepts a header whose argument is absent, and the argument of %s is optional.", name))
	case orphan == Refused || header.Required:
		return catalog.Enforced, nil
	case orphan == Unclear:
		return catalog.Unverified, new(unverified(header, Obstruction{
			Why: "its argument is optional, and no probe could show what the server does with a header " +
				"that has no argument",
		}))
	}
	return catalog.Unverified, new(unverified(header, l.obstructionOf(target)))
}

func (l Ledger) unsafeIntegerFinding(header rule.Header) rule.Finding {
	if l.isAccepted(UnsafeIntegerTask) {
		return rule.UnsafeIntegerAccepted.At(header.Pointer(),
			"The server does not notice a differing header if the integer is past 2^53, "+
				"and the schema of %s allows such values.", quoteHeader(header))
	}
	return rule.UnsafeIntegerAccepted.Presume("No probe could show that the server checks %s for integers past 2^53.",
		quoteHeader(header))
}

func quoteHeader(header rule.Header) string {
	return safetext.Quote(wire.ParamHeaderPrefix + header.Name)
}

func unverified(header rule.Header, e Obstruction) rule.Finding {
	return rule.HeaderUnverified.At(header.Pointer(),
		"The header %s is unverified: %s.", quoteHeader(header), e.Why).WithFix(e.Fix)
}

func (l Ledger) obstructionOf(target Target) Obstruction {
	failing := cmp.Or(l.failureOf(target), l.work.stall)
	switch {
	case !l.subject.policy.enabled:
		return Obstruction{
			"probes are disabled", "Set spec.probes.enabled to true (in the CLI, drop --no-probes), " +
				"or set HeaderUnverified to Warn in spec.rules.",
		}
	case l.subject.olderProtocol != "":
		return Obstruction{
			"the server speaks only protocol " + l.subject.olderProtocol + ", which never checks headers",
			"Serve protocol " + wire.ModernVersion + " (with go-sdk, set StreamableHTTPOptions.Stateless to true; in " +
				"TypeScript and Python, use SDK 2), or remove the annotation.",
		}
	case failing != nil:
		return failing.cause
	}
	return Obstruction{"it has not been probed yet", waitFix}
}

func (l Ledger) standardPassed() string {
	passed := []string{l.server[MethodLie].passed, l.server[NameLie].passed}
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
		findings = append(findings,
			rule.StandardHeadersNotEnforced.At("", "The server does not check the standard headers: %s.", passed))
	} else if l.server[MethodLie].round == 0 || l.server[NameLie].round == 0 {
		findings = append(findings,
			rule.StandardHeadersNotEnforced.Presume("No probe could show that the server checks the standard headers."))
	}
	if l.traits.RepeatedAccepted {
		findings = append(findings, rule.RepeatedHeaderAccepted.At("",
			"A call with the same Mcp-Param header twice, with different values, got past the server's check."))
	} else if declaresHeaders && !l.isRefused(RepeatedTask) {
		findings = append(findings,
			rule.RepeatedHeaderAccepted.Presume("No probe could show that the server refuses a repeated header."))
	}
	if version := l.server[LegacyLie].passed; version != "" {
		findings = append(findings,
			rule.LegacyProtocolAccepted.At("",
				"Tools declare headers, but the server also accepts protocol %s, on which headers are never checked.",
				version))
	} else if declaresHeaders && l.server[LegacyLie].round == 0 {
		findings = append(findings, rule.LegacyProtocolAccepted.Presume(
			"Tools declare headers, and no probe could show that the server refuses older protocols."))
	}
	return findings
}

func olderServerFindings(version string, declaresHeaders bool) []rule.Finding {
	const problem = "The server speaks only protocol %s, which never checks headers."
	const fix = "Serve protocol " + wire.ModernVersion + ", or relax this rule in spec.rules."
	findings := []rule.Finding{rule.StandardHeadersNotEnforced.Presume(problem, version).WithFix(fix)}
	if declaresHeaders {
		findings = append(findings,
			rule.RepeatedHeaderAccepted.Presume(problem, version).WithFix(fix),
			rule.LegacyProtocolAccepted.Presume(problem, version).WithFix(fix))
	}
	return findings
}
