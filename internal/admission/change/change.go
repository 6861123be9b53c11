// Package change compares two definitions of a tool or of content, and says what each difference means. It does no I/O,
// and its work grows no faster than the definitions.
//
// It makes two passes. One reasons about calls, results and privileges, through references and combinators.
// The other lists each edit of the JSON, so that no word of the new definition goes unreported.
package change

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Class says what a change means to callers.
type Class string

// The classes.
const (
	// Breaking refuses a call that was valid, loses an argument, or breaks a promise about the result.
	Breaking Class = "Breaking"
	// Privilege changes the effective hints, the view or a header.
	Privilege Class = "Privilege"
	// Unknown may be Breaking.
	Unknown Class = "Unknown"
	// Text changes words that a model reads.
	Text Class = "Text"
	// Compatible is none of the others.
	Compatible Class = "Compatible"
)

// Classes are in order of weight.
var Classes = []Class{Breaking, Privilege, Unknown, Text, Compatible}

// Change is one difference between two definitions. Its texts are not escaped for display.
type Change struct {
	Class Class `json:"class"`
	// Pointer leads into the new definition, or into the old one for something that is gone.
	Pointer string `json:"pointer"`
	Message string `json:"message"`
	// EndsPin is true if the old definition cannot stand in for the new one.
	EndsPin bool `json:"endsPin,omitzero"`
	// Before and After are what was taken away at that place, and what was put there. Either may be nil.
	Before jsontext.Value `json:"before,omitzero"`
	After  jsontext.Value `json:"after,omitzero"`

	// isLoss is true for an argument that is gone, which counts whether or not any call could have had it.
	isLoss bool
	// isDoubted is true for a finding that would be Breaking, if the old schema were fully understood.
	isDoubted bool
	// isTooComplex is true for a finding that says nothing of the edits below its place.
	isTooComplex bool
	// isOfSet is true for an edit that only adds to a set, or only takes from one.
	isOfSet bool
}

// object is JSON that is truly open: a definition may have any member.
type object = map[string]any

// Compare returns the changes, the weightiest first. before is nil for a new tool, and after for one that is gone.
func Compare(before, after []byte) []Change {
	if after == nil {
		return Removal(rule.Item{})
	}
	earlier, later := parse(before), parse(after)
	if later == nil || before != nil && earlier == nil {
		return []Change{{Class: Unknown, Message: "A definition is not a JSON object.", EndsPin: true}}
	}
	changes := edits(earlier, later)
	if before == nil {
		for i := range changes {
			changes[i].Class = Text
		}
		if view := asObject(later[wire.View.Name]); view != nil {
			changes = append(changes, found(Text, "/view", "%s", describeView(view)))
		}
		return changes
	}
	if len(changes) == 0 {
		return nil
	}

	if kind, _ := wire.ContentIn(after); kind != nil {
		changes = explainContent(kind, asObject(earlier[kind.Name]), asObject(later[kind.Name]), changes)
	} else {
		c := newComparison(len(before) + len(after))
		changes = explain(changes, slices.Concat(
			c.compareInputs(earlier, later), c.compareOutputs(earlier, later), compareTaskSupport(earlier, later),
			compareHints(earlier, later), compareViews(earlier, later), compareHeaders(before, after)))
	}
	slices.SortStableFunc(changes, func(a, b Change) int {
		return cmp.Or(slices.Index(Classes, a.Class)-slices.Index(Classes, b.Class), cmp.Compare(a.Pointer, b.Pointer))
	})
	return changes
}

// Removal returns the change of an item that is gone.
func Removal(item rule.Item) []Change {
	if item.Label == wire.Instructions.Prefix {
		return []Change{{Class: Text, Message: "The instructions are gone.", EndsPin: true}}
	}
	return []Change{{Class: Breaking, Message: "The " + item.Noun() + " is gone.", EndsPin: true}}
}

func parse(definition []byte) object {
	value, _ := canonical.Parse(definition) // one that is not JSON has no members
	return asObject(value)
}

func asObject(value any) object {
	members, _ := value.(object)
	return members
}

func asList(value any) []any {
	elements, _ := value.([]any)
	return elements
}

func form(value any) string { return string(canonical.Append(nil, value)) }

// memberOf returns the member of the tool that a pointer leads into.
func memberOf(pointer string) string {
	for member := range jsontext.Pointer(pointer).Tokens() {
		return member
	}
	return ""
}

// NameClasses returns the classes of some changes, such as "Breaking, Text".
func NameClasses(changes []Change) string {
	var names []string
	for _, class := range Classes {
		if slices.ContainsFunc(changes, func(c Change) bool { return c.Class == class }) {
			names = append(names, string(class))
		}
	}
	return strings.Join(names, ", ")
}

// FirstThatEndsPin returns nil if the old definition can stand in for the new one.
func FirstThatEndsPin(changes []Change) *Change {
	if i := slices.IndexFunc(changes, func(c Change) bool { return c.EndsPin }); i >= 0 {
		return &changes[i]
	}
	return nil
}

func found(class Class, pointer, format string, args ...any) Change {
	return Change{Class: class, Pointer: pointer, Message: fmt.Sprintf(format, args...)}
}

func (c Change) endingPin() Change {
	c.EndsPin = true
	return c
}
