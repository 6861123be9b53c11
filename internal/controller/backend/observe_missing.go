package backend

import (
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
)

// listed is an item, as a server lists or hides it.
type listed struct {
	rule.Item
	hidden bool
}

// absence is about an item that some replica has stopped listing. It ends when that is believed.
type absence struct {
	// doubt is raised by the next listing that could have shown the item.
	doubt
	tool *rule.Tool
	// everywhere is true if no replica that counts lists the item, and byRollout if it went with its revision.
	everywhere, byRollout bool
}

// namesLackingIn returns the tools of a list, which may be nil, that another list lacks.
func (l *list) namesLackingIn(other *list) []*rule.Tool {
	if l == nil || l.hash == other.hash {
		return nil
	}
	names := check.Names(other.Tools)
	return slices.DeleteFunc(slices.Clone(l.Tools), func(tool *rule.Tool) bool {
		return tool.Name == "" || names[tool.Name]
	})
}

// noteDropped takes the tools that one pod has stopped listing. It may only be starting.
func (o *observation) noteDropped(tools []*rule.Tool) {
	for _, tool := range tools {
		o.missing[listed{Item: tool.Item()}] = absence{doubt: newDoubt(o.policy, o.now), tool: tool}
	}
}

// noteMissing compares the lists that count with those that counted last.
func (o *observation) noteMissing() {
	views, before := o.views(), o.served
	isSameList := func(v view, l *list) bool { return v.list == l }
	if len(views) == 0 || slices.EqualFunc(views, before, isSameList) {
		return
	}
	o.served = nil
	for _, v := range views {
		o.served = append(o.served, v.list)
	}
	if len(before) == 0 || !o.stored.IsAbout(views[0].URL) {
		clear(o.missing) // another server's tools are not expected back
		return
	}

	// listers counts the views that have each item. A hidden tool that is listed now has not gone.
	listers := map[listed]int{}
	for _, v := range views {
		for _, tool := range v.Tools {
			listers[listed{Item: tool.Item()}]++
		}
		for _, tool := range slices.Concat(v.Tools, v.Hidden) {
			listers[listed{tool.Item(), true}] = len(views)
		}
	}
	byRollout := o.servedBy != o.servingRevisions()
	note := func(item listed, tool *rule.Tool) {
		if tool.Name != "" && listers[item] == 0 && !o.missing[item].everywhere {
			o.missing[item] = absence{newDoubt(o.policy, o.now), tool, true, byRollout}
		}
	}
	for _, l := range before {
		for _, tool := range l.Tools {
			note(listed{Item: tool.Item()}, tool)
		}
		for _, tool := range l.Hidden {
			note(listed{tool.Item(), true}, tool)
		}
	}
	// Without hiddenTools.referenceAuth, only an edit takes a hidden tool away.
	hasReference := views[0].HasReference || referenceFailure(views) != nil
	maps.DeleteFunc(o.missing, func(item listed, found absence) bool {
		isBack := listers[item] >= len(views) || found.everywhere && listers[item] > 0
		return isBack || item.hidden && !hasReference
	})
}

// confirmMissing ends the absences that every cohort has shown again after the window.
func (o *observation) confirmMissing() {
	if len(o.missing) == 0 {
		return
	}
	lastListed := map[string]time.Time{}
	for r := range o.replicas() {
		if r.role == serving && r.answers() {
			lastListed[r.cohort] = latest(lastListed[r.cohort], r.polls.lastListed)
		}
	}
	allListedAt := Earliest(slices.Collect(maps.Values(lastListed))...)
	cannotListHidden := referenceFailure(o.views()) != nil
	for item, found := range o.missing {
		switch {
		case item.hidden && cannotListHidden: // a failure must not give back what a hidden tool's finding withholds
			found.doubt = doubt{}
		case !found.wasRaised():
			found.doubt = newDoubt(o.policy, o.now)
		case !found.isOpen(allListedAt):
			delete(o.missing, item)
			continue
		}
		o.missing[item] = found
	}
}

// isMissing reports whether any listed item, or any hidden one, may be back in a moment.
func (f *facts) isMissing(hidden bool) bool {
	for item := range f.missing {
		if item.hidden == hidden {
			return true
		}
	}
	return false
}

func (f *facts) isMissingTool() bool {
	for item := range f.missing {
		if !item.hidden && !item.IsContent() {
			return true
		}
	}
	return false
}

// lastAbsence returns the doubt that ends last. One listing serves all,
// or a name that keeps changing would bring ever more listings.
func (f *facts) lastAbsence() (last doubt) {
	for _, found := range f.missing {
		last.until = latest(last.until, found.until)
	}
	return last
}

// withoutMissing keeps a tool that has only just left the list from being taken for a hidden one.
func (o *observation) withoutMissing(listing *check.Listing) *check.Listing {
	if len(listing.Hidden) == 0 {
		return listing
	}
	trimmed := *listing
	trimmed.Hidden = slices.DeleteFunc(slices.Clone(listing.Hidden), func(tool *rule.Tool) bool {
		return o.missing[listed{Item: tool.Item()}].everywhere
	})
	return &trimmed
}
