package backend

import (
	"bytes"
	"slices"
)

const (
	// maxSamples is how many more listings look for replicas. They miss one of two in 4 billion checks,
	// and one of ten in every thirtieth.
	maxSamples = 32
	maxLists   = 8
)

// sampling finds the replicas behind a URL, by listing it on new connections. Each distinct list is a replica.
type sampling struct {
	// others are the lists that the last check found, beside the URL's own.
	others []*list
	// count is how many lists the last check found. It outlasts a restart.
	count int
	// recount doubts a new count, since a rare replica may be missed, and an upgrade may fall into a check.
	recount doubt

	// found holds the lists of the check that is under way, the one that came last at the end.
	found []sample
	taken int
	// isExplained is true if a person or the server has said that the list may have changed.
	isExplained bool
}

type sample struct {
	*list
	// recurs is true if the list has come again after another one, or was known before this check.
	recurs bool
}

func (s *sampling) foundLists() (lists []*list) {
	for _, found := range s.found {
		lists = append(lists, found.list)
	}
	return lists
}

// listsBehindURL has a steady order. The URL must have a list.
func (f *facts) listsBehindURL() []*list {
	lists := append(slices.Clone(f.sampling.others), f.url.list)
	slices.SortFunc(lists, func(a, b *list) int { return bytes.Compare(a.hash[:], b.hash[:]) })
	return lists
}

// sample takes in a listing of the URL, and reports whether the check needs another.
func (o *observation) sample(fresh *list, isAnnounced bool) (goesOn bool) {
	s := &o.sampling
	if isAnnounced {
		s.found, s.isExplained = nil, true
	}
	known := o.served // after a restart, that is the catalog
	if o.url.list != nil {
		known = o.listsBehindURL()
	}
	isFresh := func(l *list) bool { return l.hash == fresh.hash }
	next := sample{fresh, slices.ContainsFunc(known, isFresh)}
	s.found = slices.Clone(s.found)
	if i := slices.IndexFunc(s.foundLists(), isFresh); i >= 0 {
		next.recurs = s.found[i].recurs || i < len(s.found)-1
		s.found = slices.Delete(s.found, i, i+1)
	}
	s.found = append(s.found, next)
	s.taken++

	isAsKnown := len(s.found) == max(len(known), s.count) && !slices.ContainsFunc(s.found, func(found sample) bool {
		return !slices.ContainsFunc(known, func(l *list) bool { return l.hash == found.hash })
	})
	// A first list has nothing to differ from, and a change that the server announces is no sign of replicas.
	isAlone := s.count < 2 && (known == nil || isAnnounced)
	isSettled := (isAsKnown || isAlone) && !s.recount.wasRaised()
	return !isSettled && s.taken <= maxSamples
}

// endSampling returns the list that came last, and keeps the others.
func (o *observation) endSampling(isCutShort bool) *list {
	s := &o.sampling
	last := s.found[len(s.found)-1].list
	var others []*list
	for i, found := range s.found[:len(s.found)-1] {
		// A list that never came back, and that a later one is like, held the time or has been replaced.
		isLike := func(later sample) bool { return later.IsLike(found.Listing) }
		if found.recurs || !slices.ContainsFunc(s.found[i+1:], isLike) {
			others = append(others, found.list)
		}
	}
	others = others[max(0, len(others)+1-maxLists):]
	count := len(others) + 1
	next := sampling{others: others, count: count}
	isUnsure := count < s.count && (isCutShort || !s.isExplained) || count > max(s.count, 1)
	switch {
	case isUnsure && !s.recount.wasRaised(), count < s.count && isCutShort:
		next.recount = newDoubt(o.policy, o.now)
	case s.recount.isOpen(o.now) && !s.isExplained:
		next.recount = s.recount
	}
	*s = next
	return last
}
