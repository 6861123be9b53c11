package backend

import (
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/rule"
)

// lossWindow is how long a loss must last. A server that is starting may list half its tools, and a stray reply may make it look old.
func lossWindow(p *policy.Policy) time.Duration { return min(30*time.Second, p.Interval) }

type lossKind int

const (
	listedTool lossKind = iota
	hiddenTool
	protocol
)

// loss is something that the catalog's verdict had, and the last listing lacks.
type loss struct {
	kind lossKind
	name string
}

var modernProtocol = loss{kind: protocol}

type absence struct {
	confirmAt time.Time
	confirmed bool
}

// absences is never changed once made.
type absences map[loss]absence

// absencesAfter confirms the losses that an earlier listing showed too, once their time has come.
func (s *State) absencesAfter(p *policy.Policy, listed *check.Listing, now time.Time) absences {
	if s.Wanted.Catalog == nil || !s.ledger.IsAbout(listed.URL) {
		return nil // another server's tools are not expected back
	}
	next := absences{}
	note := func(lost loss) {
		found, wasAbsent := s.absences[lost]
		if !wasAbsent {
			found.confirmAt = now.Add(lossWindow(p))
		}
		found.confirmed = !now.Before(found.confirmAt)
		next[lost] = found
	}

	if s.Report.Server.ProtocolVersion == mcpclient.ModernVersion && listed.Server.ProtocolVersion != mcpclient.ModernVersion {
		note(modernProtocol)
	}
	names, hiddenNames := check.Names(listed.Tools), check.Names(listed.Hidden)
	for _, tool := range s.Wanted.Catalog.Verdict.Tools {
		if tool.Name != "" && !names[tool.Name] {
			note(loss{listedTool, tool.Name})
		}
	}
	for _, tool := range s.Wanted.Catalog.Verdict.Hidden {
		if listed.HasReference && listed.ReferenceFailure == nil && !names[tool.Name] && !hiddenNames[tool.Name] {
			note(loss{hiddenTool, tool.Name})
		}
	}
	return next
}

func (a absences) isPending(lost loss) bool {
	found, ok := a[lost]
	return ok && !found.confirmed
}

func (a absences) anyPending(kind lossKind) bool {
	for lost, found := range a {
		if lost.kind == kind && !found.confirmed {
			return true
		}
	}
	return false
}

// nextConfirmation returns when to list in order to confirm the losses, or zero. One
// listing serves them all, or a name that keeps changing would bring ever more listings.
func (a absences) nextConfirmation() time.Time {
	var last time.Time
	for _, found := range a {
		if !found.confirmed && found.confirmAt.After(last) {
			last = found.confirmAt
		}
	}
	return last
}

// withoutVanished keeps a tool that has only just left the list from being taken for a hidden one.
func (a absences) withoutVanished(listed *check.Listing) *check.Listing {
	trimmed := *listed
	trimmed.Hidden = slices.DeleteFunc(slices.Clone(listed.Hidden), func(tool *rule.Tool) bool { return a.isPending(loss{listedTool, tool.Name}) })
	return &trimmed
}

// vanished returns the entries of the catalog that stay although the listing lacks them.
func (s *State) vanished() (policy.Endpoint, bool) {
	referenceFailed := s.listing.ReferenceFailure != nil
	if s.Wanted.Catalog == nil || len(s.absences) == 0 && !referenceFailed {
		return policy.Endpoint{}, false
	}
	recalled := policy.Endpoint{Recalled: true}
	for _, tool := range s.Wanted.Catalog.Verdict.Tools {
		if s.absences.isPending(loss{listedTool, tool.Name}) {
			recalled.Tools = append(recalled.Tools, tool)
		}
	}
	present := check.Names(slices.Concat(s.listing.Tools, s.listing.Hidden))
	for _, tool := range s.Wanted.Catalog.Verdict.Hidden {
		// Failing to list must not give back what a hidden tool's finding withholds.
		if !present[tool.Name] && (referenceFailed || s.absences.isPending(loss{hiddenTool, tool.Name})) {
			recalled.Hidden = append(recalled.Hidden, tool)
		}
	}
	return recalled, true
}
