package verify

import (
	"iter"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/backend"
	"github.com/mcpadmit/mcpadmit/internal/policy"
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
}

// cleanListingsToForget is more than one, because the next listing may reach another replica of the gateway.
const cleanListingsToForget = 5

// eachTool yields how the gateway could differ on each tool, and whether its last listing does.
// A name that the backend does not have may be another backend's, and is no difference.
func (g *gateway) eachTool(verdict policy.Verdict) iter.Seq2[difference, bool] {
	return func(yield func(difference, bool) bool) {
		for _, tool := range slices.Concat(verdict.Tools, verdict.Hidden) {
			if !yield(difference{tool.Label(), !tool.Admitted}, g.served[tool.Name] != tool.Admitted) {
				return
			}
		}
	}
}

// noteDifferences takes in the catalog, and the last listing if isFresh.
func (g *gateway) noteDifferences(s backend.State, isFresh bool, now time.Time) {
	if g.served == nil {
		return
	}
	next := map[difference]history{}
	for d, differs := range g.eachTool(s.Wanted.Catalog.Verdict) {
		h := g.differences[d]
		switch {
		case !d.isServed && s.Report.Failure != nil:
			continue // the gateway is not to blame for lacking the tools of a server that is down
		case differs && isFresh:
			h = history{since: backend.Earliest(h.since, now), lastSeen: now}
		case differs:
			h.since = backend.Earliest(h.since, now)
		case isFresh:
			h.cleanListings++
		}
		if differs || !h.lastSeen.IsZero() && h.cleanListings < cleanListingsToForget {
			next[d] = h
		}
	}
	g.differences = next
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
