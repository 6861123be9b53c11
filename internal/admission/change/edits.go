package change

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// role is what a JSON value is to a tool.
type role int

const (
	// words is any value that a model may read as text.
	words role = iota
	tool
	hints
	// setting is a value that only programs act on.
	setting
	// subschema may also be a list of schemas.
	subschema
	subschemasByName
	// wordSet and settingSet are arrays whose order means nothing.
	wordSet
	settingSet
	// content is a prompt, a view or a skill, and records is an array in it whose elements have a name or a URI.
	content
	records
)

var toolMembers = map[string]role{
	"inputSchema": subschema, "outputSchema": subschema, "annotations": hints, "execution": setting,
	wire.Prompt.Name: content, wire.View.Name: content, wire.Skill.Name: content,
}

// of returns the role of a member.
func (r role) of(key string) role {
	switch r {
	case tool:
		return toolMembers[key]
	case content:
		if key == "arguments" || key == "contents" || key == "resources" {
			return records
		}
	case hints:
		if slices.ContainsFunc(allHints, func(h hint) bool { return h.name == key }) {
			return setting
		}
	case subschema:
		return keywords[key].role
	case subschemasByName:
		return subschema
	case setting:
		return setting
	}
	return words
}

// hasWords is true for a name that the server has chosen, and for a setting that holds a sentence.
func (r role) hasWords(value any) bool {
	switch value := value.(type) {
	case object:
		for key, member := range value {
			if r == subschemasByName || r.of(key).hasWords(member) || strings.Contains(key, " ") {
				return true
			}
		}
	case []any:
		if slices.ContainsFunc(value, r.hasWords) {
			return true
		}
	case string:
		if strings.Contains(value, " ") {
			return true
		}
	}
	return r == words || r == wordSet || r == content || r == records
}

// absent stands for a member that one definition lacks. It differs from JSON's null.
type absent struct{}

func memberOrAbsent(members object, key string) any {
	if value, isThere := members[key]; isThere {
		return value
	}
	return absent{}
}

type editor struct {
	edits     []Change
	isNewTool bool
}

// edits returns each place at which two tools differ, as Text or Compatible. before may be nil.
func edits(before, after object) []Change {
	e := editor{isNewTool: before == nil}
	e.compareMembers(before, after, "", tool)
	return e.edits
}

// keysOf returns those of both objects, in order.
func keysOf(a, b object) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (e *editor) compareMembers(before, after object, at string, r role) {
	for _, key := range keysOf(before, after) {
		e.compare(memberOrAbsent(before, key), memberOrAbsent(after, key), below(at, key), r.of(key), r)
	}
}

func (e *editor) compare(before, after any, at string, r, parent role) {
	beforeMembers, wasObject := before.(object)
	afterMembers, isObject := after.(object)
	beforeElements, wasList := before.([]any)
	afterElements, isList := after.([]any)
	// A new container is taken apart, since several tools may share some of its members.
	isNewContainer := before == absent{} && len(afterMembers) > 0 &&
		(r == subschemasByName || r == hints && !e.isNewTool || at == "/inputSchema")
	switch {
	case r == subschema && e.compareWrapped(beforeMembers, afterMembers, at):
	case isObject && (wasObject || isNewContainer):
		e.compareMembers(beforeMembers, afterMembers, at, r)
	case isList && wasList && (r == wordSet || r == settingSet):
		e.compareSets(beforeElements, afterElements, at, r)
	case isList && wasList && r == records:
		e.compareRecords(beforeElements, afterElements, at)
	case isList && wasList && r == subschema:
		e.compareSchemaLists(beforeElements, afterElements, at)
	case before == absent{}, after == absent{}, form(before) != form(after):
		e.add(before, after, at, changesWords(before, after, at, r, parent))
	}
}

func changesWords(before, after any, at string, r, parent role) bool {
	isInBoth := before != absent{} && after != absent{}
	isNamed := parent == subschemasByName && !isInBoth
	isRetargeted := isInBoth && strings.HasSuffix(at, "/$ref") // another target has other words
	return isNamed || isRetargeted || holdsWords(r, before) || holdsWords(r, after)
}

func holdsWords(r role, value any) bool { return value != absent{} && r.hasWords(value) }

func (e *editor) add(before, after any, at string, isText bool) {
	edit := Change{Class: Compatible, Pointer: at}
	if isText {
		edit.Class = Text
	}
	verb := "has changed"
	if before != (absent{}) {
		edit.Before = jsontext.Value(form(before))
	} else {
		verb = "is new"
	}
	if after != (absent{}) {
		edit.After = jsontext.Value(form(after))
	} else {
		verb = "is gone"
	}
	edit.Message = "The member " + safetext.Quote(jsontext.Pointer(at).LastToken()) + " " + verb + "."
	e.edits = append(e.edits, edit)
}

// compareSets reports the elements that are gone, and then those that are new.
func (e *editor) compareSets(before, after []any, at string, r role) {
	only := func(all, others []any) (elements []any) {
		for _, i := range indexesNotIn(all, others) {
			elements = append(elements, all[i])
		}
		return elements
	}
	add := func(gone, added any, verb string) {
		e.add(gone, added, at, holdsWords(r, gone) || holdsWords(r, added))
		edit := &e.edits[len(e.edits)-1]
		edit.Message = "The set " + safetext.Quote(jsontext.Pointer(at).LastToken()) + " has " + verb + " elements."
		edit.isOfSet = true
	}
	if gone := only(before, after); gone != nil {
		add(gone, absent{}, "lost")
	}
	if added := only(after, before); added != nil {
		add(absent{}, added, "gained")
	}
}

func setOf(elements []any) map[string]bool {
	set := make(map[string]bool, len(elements))
	for _, element := range elements {
		set[form(element)] = true
	}
	return set
}

func indexesNotIn(all, others []any) (indexes []int) {
	isOther := setOf(others)
	for i, element := range all {
		if !isOther[form(element)] {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// compareSchemaLists leaves out the branches that both lists have, so that a new one does not shift the rest.
func (e *editor) compareSchemaLists(before, after []any, at string) {
	gone, added := indexesNotIn(before, after), indexesNotIn(after, before)
	if len(gone)+len(added) == 0 && form(before) != form(after) {
		e.edits = append(e.edits, found(Compatible, at, "The order or the number of the same schemas has changed."))
	}
	for i := range max(len(gone), len(added)) {
		var earlier, later any = absent{}, absent{}
		var wasAt, isAt string
		if i < len(gone) {
			earlier, wasAt = before[gone[i]], below(at, strconv.Itoa(gone[i]))
		}
		if i < len(added) {
			later, isAt = after[added[i]], below(at, strconv.Itoa(added[i]))
		}
		start := len(e.edits)
		e.compare(earlier, later, cmp.Or(isAt, wasAt), subschema, subschema)
		for j := start; j < len(e.edits) && isAt != ""; j++ {
			if rest, isBelow := strings.CutPrefix(e.edits[j].Pointer, isAt); isBelow && e.edits[j].After == nil {
				e.edits[j].Pointer = wasAt + rest
			}
		}
	}
}
