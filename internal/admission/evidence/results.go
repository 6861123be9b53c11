package evidence

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Results says which listed tools have passed or failed their probes, and on which replica that was seen.
// The replica is "" for evidence from before a restart.
type Results struct {
	Passed, Failed map[rule.Item]string
	// Probeable holds the tools that a new round would probe.
	Probeable sets.Set[rule.Item]
}

// ForReplica returns the ledger with the name under which to file what the next probes show.
func (l Ledger) ForReplica(name string) Ledger {
	l.replica = name
	return l
}

// Results leaves out evidence that has expired, since that speaks against no replica.
func (l Ledger) Results() Results {
	results := Results{Passed: map[rule.Item]string{}, Failed: map[rule.Item]string{}, Probeable: sets.New[rule.Item]()}
	for _, target := range l.subject.targets {
		if target.Hidden || !l.canProbe() || l.runs.quarantineOf(target) != nil {
			continue
		}
		item := target.Item()
		results.Probeable.Insert(item)
		known, isKnown := l.evidence[target.key()]
		needsOrphanCheck := slices.ContainsFunc(target.Headers, func(header rule.Header) bool {
			return !header.Required
		})
		switch {
		case !isKnown:
		case len(known.Passed) > 0, known.HonestRejected, known.Unverified != "" && known.replica != "":
			results.Failed[item] = known.replica
		case known.Unverified != "":
		case needsOrphanCheck && (l.traits.Orphan == Accepted || l.traits.Orphan == Unclear && l.orphanReplica != ""):
			results.Failed[item] = l.orphanReplica
		case !needsOrphanCheck || l.traits.Orphan == Refused && l.orphanReplica == known.replica:
			results.Passed[item] = known.replica
		}
	}
	return results
}
