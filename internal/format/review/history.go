package review

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// historyKey is beside the record's own key, so that releases without a history still read the record.
const (
	historyKey    = "history.json.gz"
	historyFormat = 1
)

// The changes that only the history has.
const (
	DigestApproved  v1alpha1.ChangeType = "Approved"
	DigestWithdrawn v1alpha1.ChangeType = "Withdrawn"
)

// History is a stored format. It holds what happened to each tool, by item.
type History struct {
	Format int                       `json:"format"`
	Tools  map[rule.Item]ToolHistory `json:"tools"`
}

// ToolHistory is that of one tool.
type ToolHistory struct {
	// Events are in order of time.
	Events []Event `json:"events"`
	// Definitions holds, by digest, those that the events need and the catalog lacks.
	Definitions map[string]string `json:"definitions,omitempty"`
}

// Event is one change of a tool's definition, verdict or approvals.
type Event struct {
	Time   metav1.Time         `json:"time"`
	Change v1alpha1.ChangeType `json:"change"`
	// Reason is the rule, for an exclusion.
	Reason string `json:"reason,omitempty"`
	// Classes names those of a changed definition.
	Classes string `json:"classes,omitempty"`
	Digest  string `json:"digest,omitempty"`
	// PreviousDigest is that of the definition that this one replaced.
	PreviousDigest string `json:"previousDigest,omitempty"`
	ApprovedBy     string `json:"approvedBy,omitempty"`
}

func eventOf(change v1alpha1.ToolChange) Event {
	return Event{
		Time: change.Time, Change: change.Change, Reason: change.Reason, Classes: change.Classes,
		Digest: string(change.Digest),
	}
}

func (e Event) isSameAs(other Event) bool {
	return e.Change == other.Change && e.Reason == other.Reason && e.Digest == other.Digest
}

// neededDigests returns those whose definitions are worth keeping for the event.
func (e Event) neededDigests() []string {
	switch r := rule.Named(e.Reason); {
	case e.PreviousDigest != "":
		return []string{e.Digest, e.PreviousDigest}
	case e.Change == v1alpha1.ToolChanged, e.Change == v1alpha1.ToolRemoved:
		return []string{e.Digest}
	case r != nil && r.Kind != rule.Policy: // a fault is often followed by a fix, to be compared with it
		return []string{e.Digest}
	}
	return nil
}

// Definition returns the definition with this digest, or nil. Others can edit the record, so the digest is checked.
func (t ToolHistory) Definition(digest string) []byte {
	return withDigest(digest, []byte(t.Definitions[digest]))
}

func withDigest(digest string, candidates ...[]byte) []byte {
	for _, definition := range candidates {
		if len(definition) > 0 && canonical.Digest(definition) == digest {
			return definition
		}
	}
	return nil
}

// lastSeen returns the last event that is about the tool itself, and not about its approvals.
func (t ToolHistory) lastSeen() Event {
	for _, event := range slices.Backward(t.Events) {
		if event.topic() != aboutApproval {
			return event
		}
	}
	return Event{}
}

// History unpacks the history. The operator keeps it packed, since it needs it only when a tool changes.
func (r Record) History() (History, error) {
	h, err := r.storedHistory()
	for item := range r.Changes {
		r.catchUp(h, item)
	}
	return h, err
}

// storedHistory returns an empty history with an error.
func (r Record) storedHistory() (History, error) {
	empty := History{Format: historyFormat, Tools: map[rule.Item]ToolHistory{}}
	if r.packedHistory == nil {
		return empty, nil
	}
	var stored History
	if err := store.Unpack(r.packedHistory, &stored); err != nil {
		return empty, fmt.Errorf("reading %s: %w", historyKey, err)
	}
	if stored.Format != historyFormat {
		return empty,
			fmt.Errorf("%s has format %d, and this release knows format %d", historyKey, stored.Format, historyFormat)
	}
	if stored.Tools == nil {
		return empty, nil
	}
	return stored, nil
}

// catchUp adds a last change that the history lacks: one from a first listing, or from a release without a history.
func (r Record) catchUp(h History, item rule.Item) {
	change, hasChanged := r.Changes[item]
	last, event := h.Tools[item].lastSeen(), eventOf(change)
	if hasChanged && !last.isSameAs(event) && !event.Time.Before(&last.Time) {
		h.add(item, event)
	}
}

func (h History) add(item rule.Item, event Event) {
	tool := h.Tools[item]
	tool.Events = append(tool.Events, event)
	slices.SortStableFunc(tool.Events, func(a, b Event) int { return a.Time.Compare(b.Time.Time) })
	h.Tools[item] = tool
}

// Publication is one catalog replacing another.
type Publication struct {
	Previous, Next *store.Catalog
	Changes        []v1alpha1.ToolChange
	// Definitions returns those of both catalogs, and of the listing.
	Definitions store.Definitions
}

// WithHistory returns the record with more changes in its history.
// Call it before After, which drops pending definitions.
func (r Record) WithHistory(published Publication) Record {
	if len(published.Changes) == 0 {
		return r
	}
	h, _ := r.storedHistory() // one that cannot be read is replaced
	before, after := published.Previous.Verdict.Judged(), published.Next.Verdict.Judged()
	changed := map[rule.Item]bool{}
	for _, change := range published.Changes {
		item, event := rule.ItemLabelled(change.Name), eventOf(change)
		if !changed[item] {
			r.catchUp(h, item)
		}
		switch last := h.Tools[item].lastSeen(); {
		case change.Change == v1alpha1.ToolChanged:
			event.PreviousDigest = before[item].Digest
		// It vanished, and has come back changed.
		case change.Change == v1alpha1.ToolAdded && last.Digest != event.Digest:
			event.PreviousDigest = last.Digest
		}
		h.add(item, event)
		changed[item] = true
	}

	for item := range changed {
		inCatalog := ""
		if tool := after[item]; tool != nil && tool.Admitted && !published.Next.LacksDefinitions() {
			inCatalog = tool.Served().Digest
		}
		h.Tools[item] = h.Tools[item].withDefinitions(inCatalog, func(digest string) []byte {
			for _, tool := range []*policy.Tool{before[item], after[item]} {
				if tool != nil && tool.Digest == digest {
					return withDigest(digest, published.Definitions(&tool.Tool), r.PendingOf(&tool.Tool),
						r.LastAdmittedOf(&tool.Tool))
				}
				if tool != nil && tool.Served().Digest == digest {
					return published.Definitions(tool.Served())
				}
			}
			return nil
		})
	}
	r.packedHistory = h.pack()
	return r
}

// withDefinitions adds those that the events need, but for the one that the catalog has.
func (t ToolHistory) withDefinitions(inCatalog string, find func(digest string) []byte) ToolHistory {
	definitions := map[string]string{}
	maps.Copy(definitions, t.Definitions)
	delete(definitions, inCatalog)
	for _, event := range t.Events {
		for _, digest := range event.neededDigests() {
			if digest == inCatalog || definitions[digest] != "" {
				continue
			}
			if definition := find(digest); definition != nil {
				definitions[digest] = string(definition)
			}
		}
	}
	t.Definitions = definitions
	return t
}
