package review

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// The bounds of one backend's history.
const (
	maxEventsPerTopic = 10
	maxEvents         = 1000
	maxVanishedTools  = 100
	// maxPackedHistoryBytes is also what it takes of the operator's memory.
	maxPackedHistoryBytes     = 96 << 10
	maxHistoryDefinitionBytes = 1 << 20
)

// Each topic has its own bound, so that a verdict that flaps does not push out the tool's definitions or approvers.
type topic int

const (
	aboutDefinition topic = iota
	aboutApproval
	aboutVerdict
)

func (e Event) topic() topic {
	switch e.Change {
	case DigestApproved, DigestWithdrawn:
		return aboutApproval
	case v1alpha1.ToolExcluded, v1alpha1.ToolGuarded, v1alpha1.ToolReadmitted:
		return aboutVerdict
	}
	return aboutDefinition
}

// pack returns as much of the history as fits. Definitions go before events do.
func (h History) pack() []byte {
	h = h.withoutOldVanishedTools()
	for events, budget := maxEvents, maxHistoryDefinitionBytes; ; {
		kept := h.withinEvents(events)
		size := kept.takeDefinitions(h, budget)
		packed := store.Pack(kept)
		if len(packed) <= maxPackedHistoryBytes {
			return packed
		}
		if size > 0 {
			budget = size / 2
		} else {
			events, budget = events/2, 0
		}
	}
}

// withoutOldVanishedTools keeps a tool that is renamed again and again from pushing out the others.
func (h History) withoutOldVanishedTools() History {
	var vanished []rule.Item
	for item, tool := range h.Tools {
		if tool.lastSeen().Change == v1alpha1.ToolRemoved {
			vanished = append(vanished, item)
		}
	}
	slices.SortFunc(vanished, func(a, b rule.Item) int {
		return cmp.Or(h.Tools[b].lastSeen().Time.Compare(h.Tools[a].lastSeen().Time.Time), rule.CompareItems(a, b))
	})
	h.Tools = maps.Clone(h.Tools)
	for _, item := range vanished[min(len(vanished), maxVanishedTools):] {
		delete(h.Tools, item)
	}
	return h
}

// withinEvents returns the events alone. Every tool keeps its newest before any tool keeps a second.
func (h History) withinEvents(limit int) History {
	type place struct {
		Event
		item rule.Item
		// newer counts the tool's later events on the same topic.
		index, newer int
	}
	var places []place
	for item, tool := range h.Tools {
		newer := map[topic]int{}
		for i, event := range slices.Backward(tool.Events) {
			if newer[event.topic()] < maxEventsPerTopic {
				places = append(places, place{event, item, i, newer[event.topic()]})
			}
			newer[event.topic()]++
		}
	}
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(a.newer-b.newer, cmp.Compare(a.topic(), b.topic()), b.Time.Compare(a.Time.Time),
			rule.CompareItems(a.item, b.item))
	})
	places = places[:min(len(places), limit)]
	slices.SortFunc(places, func(a, b place) int { return a.index - b.index })

	kept := History{Format: historyFormat, Tools: map[rule.Item]ToolHistory{}}
	for _, p := range places {
		kept.Tools[p.item] = ToolHistory{
			Events: append(kept.Tools[p.item].Events, p.Event), Definitions: map[string]string{},
		}
	}
	return kept
}

// takeDefinitions copies those that the events need, and returns their size.
// Each tool gets an equal share of the budget, newest first.
func (h History) takeDefinitions(from History, budget int) (size int) {
	type claim struct {
		item   rule.Item
		digest string
		// share is the size of this definition and of the tool's newer ones.
		share int
	}
	var claims []claim
	for item, tool := range h.Tools {
		share, claimed := 0, map[string]bool{}
		for _, event := range slices.Backward(tool.Events) {
			for _, digest := range event.neededDigests() {
				if definition := from.Tools[item].Definitions[digest]; definition != "" && !claimed[digest] {
					share += len(definition)
					claimed[digest] = true
					claims = append(claims, claim{item, digest, share})
				}
			}
		}
	}
	slices.SortFunc(claims, func(a, b claim) int { return cmp.Or(a.share-b.share, rule.CompareItems(a.item, b.item)) })
	for _, c := range claims {
		definition := from.Tools[c.item].Definitions[c.digest]
		if size+len(definition) <= budget {
			h.Tools[c.item].Definitions[c.digest] = definition
			size += len(definition)
		}
	}
	return size
}
