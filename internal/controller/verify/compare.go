package verify

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
)

// difference is one tool on which a gateway and the catalog disagree.
type difference struct {
	label string
	// isServed holds for a tool that is served and not admitted. Otherwise it is admitted and not served.
	isServed bool
}

// history is how long a difference has stood.
type history struct {
	since time.Time
	// lastSeen is zero for one that only follows from a new catalog and an older listing.
	lastSeen time.Time
	// cleanListings counts the listings in a row that did not show it.
	cleanListings int
	// recurs is true once it has come back after such a listing, as it does when the gateway's replicas differ.
	recurs bool
}

// isOver asks for several clean listings, because each may reach another replica of the gateway.
func (h history) isOver() bool {
	if h.recurs {
		return h.cleanListings >= 30
	}
	return h.lastSeen.IsZero() || h.cleanListings >= 5
}

// leakMemory is for how many intervals an excluded tool that is served again gets no new grace.
const leakMemory = 24

// eachTool yields how the gateway could differ on each tool, and whether its last listing does.
// A name that the backend does not have may be another backend's, and is no difference.
func (g *gateway) eachTool(verdict policy.Verdict) iter.Seq2[difference, bool] {
	return func(yield func(difference, bool) bool) {
		for _, tool := range slices.Concat(verdict.OnlyTools().Tools, verdict.Hidden) {
			// A gateway behind the guard serves a guarded tool, and one that follows an export does not.
			if tool.Waiting() || tool.Guarded() || g.foreign[tool.Name] != 0 {
				continue
			}
			_, isServed := g.lookUp(&tool)
			if !yield(difference{tool.Label(), !tool.Admitted}, isServed != tool.Admitted) {
				return
			}
		}
	}
}

// noteDifferences takes in the catalog, and the last listing if isFresh.
func (g *gateway) noteDifferences(s backend.State, p *policy.Policy, isFresh bool, now time.Time) {
	if g.served == nil {
		return
	}
	standing, pastLeaks := map[difference]history{}, map[difference]history{}
	for d, differs := range g.eachTool(s.Wanted.Catalog.Verdict) {
		h := cmp.Or(g.differences[d], g.pastLeaks[d])
		switch {
		case !d.isServed && s.Report.Failure != nil:
			continue // the gateway is not to blame for lacking the tools of a server that is down
		case differs && isFresh:
			h = history{
				since: backend.Earliest(h.since, now), lastSeen: g.listedAt, recurs: h.recurs || h.cleanListings > 0,
			}
		case differs:
			h.since = backend.Earliest(h.since, now)
		case isFresh:
			h.cleanListings++
		}
		if differs || !h.isOver() {
			standing[d] = h
		} else if d.isServed && now.Sub(h.lastSeen) < leakMemory*p.Interval {
			pastLeaks[d] = h
		}
	}
	g.differences, g.pastLeaks = standing, pastLeaks
}

// lastingDifferences returns those that a stored status has reported, as long past their grace.
func lastingDifferences(stored v1alpha1.VerificationStatus) map[difference]history {
	if !stored.HasFailed() || stored.Served == nil {
		return nil
	}
	isServed, labels := true, stored.Served.ExcludedNames
	if stored.Reason == v1alpha1.ReasonAdmittedToolMissing {
		isServed, labels = false, stored.Served.MissingNames
	}
	longAgo, differences := time.Unix(0, 0), map[difference]history{}
	for _, label := range labels {
		differences[difference{label, isServed}] = history{since: longAgo, lastSeen: longAgo.Add(time.Hour)}
	}
	return differences
}

// lasting returns the tools that listings have shown to differ in one way for longer than the grace.
func (g *gateway) lasting(isServed bool, p *policy.Policy) (labels []string) {
	for d, h := range g.differences {
		if d.isServed == isServed && h.lastSeen.Sub(h.since) >= grace(p) {
			labels = append(labels, d.label)
		}
	}
	slices.Sort(labels)
	return labels
}
