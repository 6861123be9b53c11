package evidence

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Results says which listed tools have passed or failed their probes.
type Results struct {
	// Probeable holds the tools that need probes, even those that are quarantined.
	Probeable sets.Set[rule.Item]
	// Passed and Failed say on which replica each was seen. That is "" for evidence from before a restart.
	Passed, Failed map[rule.Item]string
	// Rules has the names of the rules that each failed tool breaks.
	Rules map[rule.Item][]string
}

// IsFailure reports whether probes give this rule's finding to a header that they could not show to be enforced.
func IsFailure(ruleName string) bool {
	switch rule.Named(ruleName) {
	case rule.HeaderNotEnforced, rule.OrphanHeaderAccepted, rule.HonestHeaderRejected, rule.HeaderUnverified:
		return true
	}
	return false
}

// ForReplica returns the ledger with the name under which to file what the next probes show.
func (l Ledger) ForReplica(name string) Ledger {
	l.replica = name
	return l
}

// Results leaves out evidence that is incomplete or has expired, since that speaks against no replica.
func (l Ledger) Results() Results {
	results := Results{
		Probeable: sets.New[rule.Item](), Passed: map[rule.Item]string{}, Failed: map[rule.Item]string{},
		Rules: map[rule.Item][]string{},
	}
	for _, target := range l.subject.targets {
		if target.Hidden || !l.canProbe() {
			continue
		}
		item := target.Item()
		results.Probeable.Insert(item)
		known, isKnown := l.evidence[target.key()]
		if !isKnown {
			continue
		}
		// If no lie about the tool itself has passed, the trait decides.
		replica := known.replica
		if known.enforced() && hasOptionalHeader(target) {
			replica = l.orphanReplica
		}
		rules := l.failedRules(target)
		isMerelyUnverified := slices.Equal(rules, []string{rule.HeaderUnverified.Name})
		switch {
		case len(rules) == 0 && replica == known.replica:
			results.Passed[item] = replica
		case len(rules) > 0 && (replica != "" || !isMerelyUnverified):
			results.Failed[item], results.Rules[item] = replica, rules
		}
	}
	return results
}

func (l Ledger) failedRules(target Target) (rules []string) {
	findings, _ := l.judgeHeaders(target)
	for _, finding := range findings {
		if IsFailure(finding.Rule) && !slices.Contains(rules, finding.Rule) {
			rules = append(rules, finding.Rule)
		}
	}
	return rules
}

func hasOptionalHeader(target Target) bool {
	return slices.ContainsFunc(target.Headers, func(header rule.Header) bool { return !header.Required })
}

// WithDue returns the ledger with some tools to be probed again in the current round.
func (l Ledger) WithDue(tools sets.Set[rule.Item]) Ledger {
	l = l.clone()
	l.round.isRepeat = true
	l.work.recalibrate() // what stops a call on one replica may not stop it on another
	for _, target := range l.subject.targets {
		known, isKnown := l.evidence[target.key()]
		if !isKnown || target.Hidden || !tools.Has(target.Item()) || l.runs.quarantineOf(target) != nil {
			continue
		}
		known.round = l.round.number - 1
		l.evidence[target.key()] = known
		if hasOptionalHeader(target) {
			l.setTraitRound(OrphanTask, l.round.number-1)
		}
	}
	return l
}
