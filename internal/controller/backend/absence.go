package backend

import (
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// lossWindow is how long a loss must last. A server that is starting may list half its tools, and a stray reply may make it look old.
func lossWindow(p *policy.Policy) time.Duration { return min(30*time.Second, p.Interval) }

type lossKind int

const (
	listedTool lossKind = iota
	hiddenTool
)

// loss is something that the catalog's verdict had, and every list now lacks.
type loss struct {
	kind lossKind
	name string
}

type absence struct {
	confirmAt time.Time
	confirmed bool
	// byRollout holds for an admitted tool that went with its revision.
	byRollout bool
}

// absences is never changed once made.
type absences map[loss]absence

// absencesAfter notes what every list lacks. A fresh listing confirms the losses whose time has come.
func (s *State) absencesAfter(p *policy.Policy, isFresh bool, now time.Time) absences {
	views := s.views()
	if s.Wanted.Catalog == nil || len(views) == 0 || !s.ledger.IsAbout(views[0].URL) {
		return nil // another server's tools are not expected back
	}
	next := absences{}
	note := func(lost loss, wasAdmitted bool) {
		found, wasAbsent := s.absences[lost]
		if !wasAbsent {
			found = absence{confirmAt: now.Add(lossWindow(p)), byRollout: wasAdmitted && s.concludedOn != s.servingRevisions()}
		}
		found.confirmed = found.confirmed || isFresh && !now.Before(found.confirmAt)
		next[lost] = found
	}

	names, hiddenNames := namesIn(views)
	for _, tool := range s.Wanted.Catalog.Verdict.Tools {
		if tool.Name != "" && !names[tool.Name] {
			note(loss{listedTool, tool.Name}, tool.Admitted)
		}
	}
	for _, tool := range s.Wanted.Catalog.Verdict.Hidden {
		if views[0].HasReference && referenceFailure(views) == nil && !names[tool.Name] && !hiddenNames[tool.Name] {
			note(loss{hiddenTool, tool.Name}, false)
		}
	}
	return next
}

func namesIn(views []view) (listed, hidden map[string]bool) {
	listed, hidden = check.Names(views[0].Tools), check.Names(views[0].Hidden)
	for _, v := range views[1:] {
		maps.Copy(listed, check.Names(v.Tools))
		maps.Copy(hidden, check.Names(v.Hidden))
	}
	return listed, hidden
}

func referenceFailure(views []view) *failure.Error {
	for _, v := range views {
		if v.ReferenceFailure != nil {
			return v.ReferenceFailure
		}
	}
	return nil
}

// anyByRollout reports whether a rollout's losses await confirmation. Its new tools wait too, so that gateways get both in one write.
func (a absences) anyByRollout() bool {
	for _, found := range a {
		if found.byRollout && !found.confirmed {
			return true
		}
	}
	return false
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

// vanished returns the entries of the catalog that stay although every list lacks them.
func (s *State) vanished(views []view) (policy.Endpoint, bool) {
	referenceFailed := referenceFailure(views) != nil
	if s.Wanted.Catalog == nil || len(s.absences) == 0 && !referenceFailed {
		return policy.Endpoint{}, false
	}
	recalled := policy.Endpoint{Recalled: true}
	for _, tool := range s.Wanted.Catalog.Verdict.Tools {
		if s.absences.isPending(loss{listedTool, tool.Name}) {
			recalled.Tools = append(recalled.Tools, tool)
		}
	}
	names, hiddenNames := namesIn(views)
	for _, tool := range s.Wanted.Catalog.Verdict.Hidden {
		// Failing to list must not give back what a hidden tool's finding withholds.
		if !names[tool.Name] && !hiddenNames[tool.Name] && (referenceFailed || s.absences.isPending(loss{hiddenTool, tool.Name})) {
			recalled.Hidden = append(recalled.Hidden, tool)
		}
	}
	return recalled, true
}
