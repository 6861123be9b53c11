// Package review is the record that gateways do not read: the history of each tool, the definitions of held tools,
// and what speaks against pods. It grants nothing. It does no I/O.
package review

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// ConfigMapName returns the name of a backend's review ConfigMap.
func ConfigMapName(backend string) string { return backend + "-review" }

const (
	key    = "review.json.gz"
	format = 1

	maxDefinitionBytes = 2 << 20
	// These fit a ConfigMap even if they do not compress.
	maxSpareBytes = 512 << 10
	maxRemoved    = 1000
)

// Record is a stored format. It is never changed once made.
type Record struct {
	Format int `json:"format"`
	// Changes holds the last change of each tool that has had one, by item.
	Changes map[rule.Item]v1alpha1.ToolChange `json:"changes,omitempty"`
	// Definitions holds, by name, those of tools that are pinned, or not admitted, while approval is required.
	Definitions map[string]Definitions `json:"definitions,omitempty"`
	// Spare holds, by digest, the definitions for whose approval a gated pod waits,
	// and those of excluded tools whose sets are listed in varying order.
	Spare map[string]string `json:"gated,omitempty"`
	Pods  Pods              `json:"pods,omitzero"`

	// packedHistory is stored under a key of its own.
	packedHistory []byte
}

// Definitions are canonical forms, as strings so that no JSON library rounds their numbers. Either may be empty.
type Definitions struct {
	Admitted string `json:"admitted,omitempty"`
	Pending  string `json:"pending,omitempty"`
}

// PendingOf returns a held tool's definition, if the record has the very one.
func (r Record) PendingOf(tool *rule.Tool) []byte {
	for _, pending := range []string{r.Definitions[tool.Name].Pending, r.Spare[tool.Digest]} {
		if canonical.Digest([]byte(pending)) == tool.Digest {
			return []byte(pending)
		}
	}
	return nil
}

// LastAdmittedOf returns the definition that a tool had before it was held, if the record has the very one.
func (r Record) LastAdmittedOf(tool *rule.Tool) []byte {
	return withDigest(tool.Digest, []byte(r.Definitions[tool.Name].Admitted))
}

// Step is what happened since the record was made.
type Step struct {
	ApprovalRequired bool
	Previous, Next   policy.Verdict
	// Definitions returns those of both verdicts.
	Definitions store.Definitions
}

// After returns the record that follows a step.
func (r Record) After(step Step) Record {
	next := r
	next.Format, next.Definitions = format, nil
	if step.ApprovalRequired {
		next.Definitions = within(r.definitionsAfter(step), maxDefinitionBytes)
	}
	return next
}

// With returns the record with more changes.
func (r Record) With(changes []v1alpha1.ToolChange) Record {
	r.Format, r.Changes = format, r.changesAfter(changes)
	return r
}

// WithSpare returns the record with the definitions of as many of these tools as fit,
// in place of the spare ones that it had.
func (r Record) WithSpare(tools []*rule.Tool, listed store.Definitions) Record {
	spare, budget := map[string]string{}, maxSpareBytes
	for _, tool := range tools {
		definition := r.Spare[tool.Digest]
		if definition == "" {
			definition = string(listed(tool))
		}
		if definition != "" && len(definition) <= budget {
			spare[tool.Digest] = definition
			budget -= len(definition)
		}
	}
	r.Format, r.Spare = format, spare
	return r
}

// Equal reports whether two records say the same.
func (r Record) Equal(other Record) bool {
	return maps.Equal(r.Changes, other.Changes) && maps.Equal(r.Definitions, other.Definitions) &&
		maps.Equal(r.Spare, other.Spare) && reflect.DeepEqual(r.Pods, other.Pods) &&
		bytes.Equal(r.packedHistory, other.packedHistory)
}

func (r Record) changesAfter(changes []v1alpha1.ToolChange) map[rule.Item]v1alpha1.ToolChange {
	if len(changes) == 0 {
		return r.Changes
	}
	last := map[rule.Item]v1alpha1.ToolChange{}
	maps.Copy(last, r.Changes)
	for _, change := range changes {
		last[rule.ItemLabelled(change.Name)] = change
	}
	removed := slices.DeleteFunc(newestFirst(last), func(c v1alpha1.ToolChange) bool {
		return c.Change != v1alpha1.ToolRemoved
	})
	for _, change := range removed[min(len(removed), maxRemoved):] {
		delete(last, rule.ItemLabelled(change.Name))
	}
	return last
}

func newestFirst(changes map[rule.Item]v1alpha1.ToolChange) []v1alpha1.ToolChange {
	return slices.SortedFunc(maps.Values(changes), func(a, b v1alpha1.ToolChange) int {
		return cmp.Or(b.Time.Compare(a.Time.Time), strings.Compare(a.Name, b.Name))
	})
}

func (r Record) definitionsAfter(step Step) map[string]Definitions {
	admitted := map[string]bool{}
	for _, tool := range step.Next.Tools {
		admitted[tool.Name] = tool.Admitted && !tool.Pinned()
	}
	// A tool may be excluded or unlisted for a while, and only then come back changed.
	kept := map[string]Definitions{}
	for name, old := range r.Definitions {
		if !admitted[name] && old.Admitted != "" {
			kept[name] = Definitions{Admitted: old.Admitted}
		}
	}
	for _, tool := range step.Previous.Tools {
		if tool.Admitted && !admitted[tool.Name] {
			kept[tool.Name] = Definitions{Admitted: string(step.Definitions(tool.Served()))}
		}
	}
	for _, tool := range step.Next.Tools {
		if !tool.AwaitsApproval() || tool.Has(rule.DuplicateToolName) {
			continue
		}
		pending := r.PendingOf(&tool.Tool)
		if pending == nil {
			pending = step.Definitions(&tool.Tool)
		}
		held := Definitions{Admitted: kept[tool.Name].Admitted, Pending: string(pending)}
		if held.Pending == held.Admitted { // as for every tool when approval is turned on; one copy in memory will do
			held.Pending = held.Admitted
		}
		kept[tool.Name] = held
	}
	return kept
}

// within keeps what fits a budget: changed tools first, then new ones, then those that are not held, and then
// content in the same order.
// A pending definition that is left out gets its turn when others have been approved.
func within(definitions map[string]Definitions, budget int) map[string]Definitions {
	urgency := func(name string) int {
		first := 0
		if rule.IsContent(name) {
			first = 3
		}
		switch d := definitions[name]; {
		case d.Pending == "":
			return first + 2
		case d.Admitted == "":
			return first + 1
		}
		return first
	}
	kept := map[string]Definitions{}
	byUrgency := func(a, b string) int { return cmp.Or(urgency(a)-urgency(b), strings.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(definitions), byUrgency) {
		d := definitions[name]
		if size := len(name) + len(d.Admitted) + len(d.Pending); size <= budget && d != (Definitions{}) {
			kept[name], budget = d, budget-size
		}
	}
	return kept
}

// Payload returns the record as a ConfigMap's content, with less in it if it would not fit.
func (r Record) Payload() store.Payload {
	r.Format = format
	for budget := maxDefinitionBytes / 2; ; budget /= 2 {
		payload := store.Payload{BinaryData: map[string][]byte{key: store.Pack(r)}}
		if r.packedHistory != nil {
			payload.BinaryData[historyKey] = r.packedHistory
		}
		if payload.Fits() {
			return payload
		}
		if len(r.Definitions) > 0 {
			r.Definitions = within(r.Definitions, budget)
			continue
		}
		if len(r.Changes) == 0 {
			r.Spare, r.Pods = nil, Pods{} // only a forged record has that much
		}
		changes := newestFirst(r.Changes)
		r.Changes = Record{}.changesAfter(changes[:len(changes)/2])
	}
}

// Decode reads a review ConfigMap.
func Decode(payload store.Payload) (Record, error) {
	var r Record
	if err := store.Unpack(payload.BinaryData[key], &r); err != nil {
		return Record{}, fmt.Errorf("reading %s: %w", key, err)
	}
	if r.Format != format {
		return Record{}, fmt.Errorf("%s has format %d, and this release knows format %d", key, r.Format, format)
	}
	if packed := payload.BinaryData[historyKey]; len(packed) <= maxPackedHistoryBytes { // only a forged one is larger
		r.packedHistory = packed
	}
	return r, nil
}
