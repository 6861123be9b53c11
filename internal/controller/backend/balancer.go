package backend

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// balancer finds replicas behind a URL. They show as a definition that goes and comes back.
// Every list that was seen lately then counts as a replica. Its methods change nothing in place.
type balancer struct {
	// last is the last list that was not empty. An empty one is taken for a server that is starting.
	last *list
	// flips holds the definitions that came or went lately, by a hash of their digest.
	flips map[uint64]flip

	// seen has two lists or more while replicas show, and is otherwise empty. since is when they began to.
	seen  []sighting
	since time.Time
}

type flip struct {
	count uint8
	// age counts the listings since the last flip.
	age uint8
}

type sighting struct {
	// list is nil for a replica that was known before a restart, and has not shown since.
	*list
	// missed counts the listings in a row that gave another list.
	missed int
	// recurs holds once the very same list has come again.
	recurs bool
	// awaited holds until the current poll has met it.
	awaited bool
}

const (
	flipMemory = 16
	// One replica in ten is missed that often about once in a thousand polls.
	missesToForget = 64
	maxSightings   = 8
)

// searchPause is the time between the listings that look for a replica. They take about a minute to give it up.
func searchPause(p *policy.Policy) time.Duration { return 2 * lossWindow(p) / missesToForget }

// afterRestart is the balancer of a backend whose status said that its replicas differ.
func afterRestart() balancer { return balancer{seen: []sighting{{awaited: true}}} }

// after takes in a listing. isExplained holds if an edit or an announcement accounts for any change in it.
func (b balancer) after(fresh *list, isExplained bool, now time.Time) balancer {
	switch {
	case len(b.seen) > 0:
		b.seen = b.sighted(fresh)
	case len(fresh.Tools) == 0:
	case b.last == nil || isExplained:
		b.flips = nil
	default:
		var cameBack bool
		b.flips, cameBack = b.flipped(fresh)
		if cameBack {
			b.seen = []sighting{{list: b.last, missed: 1, awaited: true}, {list: fresh}}
			b.flips = nil
		}
	}
	if len(fresh.Tools) > 0 {
		b.last = fresh
	}
	if len(b.seen) == 0 || b.since.IsZero() {
		b.since = now
	}
	return b
}

var flipSeed = maphash.MakeSeed()

// flipped counts the definitions that came or went. A list that merely lacked tools may be a server that was starting, so it must show twice.
func (b balancer) flipped(fresh *list) (flips map[uint64]flip, cameBack bool) {
	if len(b.flips) == 0 && fresh.content == b.last.content {
		return nil, false
	}
	flips = map[uint64]flip{}
	for key, f := range b.flips {
		if f.age < flipMemory {
			flips[key] = flip{f.count, f.age + 1}
		}
	}
	came, went := digestsOf(fresh.Tools), digestsOf(b.last.Tools)
	for key := range came {
		if went[key] {
			delete(came, key)
			delete(went, key)
		}
	}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(came)), slices.Collect(maps.Keys(went))) {
		count := flips[key].count + 1
		flips[key] = flip{count: count}
		isBackInPlaceOfOthers := count == 2 && came[key] && len(went) > 0
		cameBack = cameBack || isBackInPlaceOfOthers || count > 2
	}
	return flips, cameBack
}

func digestsOf(tools []*rule.Tool) map[uint64]bool {
	digests := make(map[uint64]bool, len(tools))
	for _, tool := range tools {
		digests[maphash.String(flipSeed, tool.Digest)] = true
	}
	return digests
}

// sighted returns the replicas after one more listing, or none if only one is left.
func (b balancer) sighted(fresh *list) []sighting {
	seen, isNewPoll := slices.Clone(b.seen), !b.isSearching()
	for i := range seen {
		seen[i].missed++
		seen[i].awaited = seen[i].awaited || isNewPoll
	}
	same := slices.IndexFunc(seen, func(s sighting) bool { return s.list != nil && s.content == fresh.content })
	// A description may hold a timestamp, so that no list of that replica ever comes twice.
	alike := slices.IndexFunc(seen, func(s sighting) bool { return s.list != nil && !s.recurs && haveSameFaults(s.list, fresh) })
	switch {
	case len(fresh.Tools) == 0:
	case same >= 0:
		seen[same] = sighting{list: fresh, recurs: true}
	case alike >= 0:
		seen[alike] = sighting{list: fresh}
	case len(seen) == 2 && b.lacksReplica(): // this is the one that was being looked for
		seen = []sighting{seen[1], {list: fresh}}
	default:
		seen = append(seen[max(0, len(seen)+1-maxSightings):], sighting{list: fresh})
	}
	seen = slices.DeleteFunc(seen, func(s sighting) bool { return s.missed >= missesToForget })
	if len(seen) < 2 && !(balancer{seen: seen}).lacksReplica() {
		return nil
	}
	return seen
}

// haveSameFaults reports whether two lists have the same names, and break the same static rules.
func haveSameFaults(a, b *list) bool {
	return slices.EqualFunc(a.Tools, b.Tools, func(x, y *rule.Tool) bool {
		return x.Name == y.Name && slices.EqualFunc(x.Findings, y.Findings, func(f, g rule.Finding) bool { return f.Rule == g.Rule })
	})
}

// isSearching reports whether the poll must go on, since it has not met every replica.
func (b balancer) isSearching() bool {
	return slices.ContainsFunc(b.seen, func(s sighting) bool { return s.awaited })
}

// lacksReplica reports whether a replica is known to exist, but not what it lists.
func (b balancer) lacksReplica() bool { return len(b.seen) > 0 && b.seen[0].list == nil }

// listsBeside returns the lists of all replicas, in a steady order. current is among them.
func (b balancer) listsBeside(current *list) []*list {
	var lists []*list
	for _, s := range b.seen {
		if s.list != nil {
			lists = append(lists, s.list)
		}
	}
	if !slices.Contains(lists, current) {
		lists = append(lists, current)
	}
	return lists
}
