package change

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// idOf returns what an argument of a prompt, or a file, is known by.
func idOf(record any) string {
	name, _ := asObject(record)["name"].(string)
	uri, _ := asObject(record)["uri"].(string)
	return cmp.Or(uri, name)
}

// pair returns, for each later record, the index of the earlier one with its ID, or -1, and the indexes left over.
func pair(before, after []any) (partners, gone []int) {
	unpaired := map[string][]int{}
	for i, record := range before {
		unpaired[idOf(record)] = append(unpaired[idOf(record)], i)
	}
	for _, record := range after {
		partner, id := -1, idOf(record)
		if len(unpaired[id]) > 0 {
			partner, unpaired[id] = unpaired[id][0], unpaired[id][1:]
		}
		partners = append(partners, partner)
	}
	for _, indexes := range unpaired {
		gone = append(gone, indexes...)
	}
	slices.Sort(gone)
	return partners, gone
}

func (e *editor) compareRecords(before, after []any, at string) {
	start := len(e.edits)
	partners, gone := pair(before, after)
	for i, partner := range partners {
		var earlier any = absent{}
		if partner >= 0 {
			earlier = before[partner]
		}
		e.compare(earlier, after[i], below(at, strconv.Itoa(i)), words, records)
	}
	for _, i := range gone {
		e.compare(before[i], absent{}, below(at, strconv.Itoa(i)), words, records)
	}
	if len(e.edits) == start && form(before) != form(after) {
		e.edits = append(e.edits, found(Compatible, at, "The order of the same elements has changed."))
	}
}

// explainContent adds to the edits of content what they mean for its kind.
func explainContent(kind *wire.Kind, before, after object, edits []Change) []Change {
	switch kind {
	case wire.Prompt:
		edits = append(edits, compareArguments(asList(before["arguments"]), asList(after["arguments"]))...)
	case wire.View:
		edits = explainView(before, after, edits)
	case wire.Skill:
		edits = explainSkill(before, after, edits)
	}
	for i := range edits {
		edits[i].EndsPin = edits[i].EndsPin || !kind.HasStandIn
	}
	return edits
}

func compareArguments(before, after []any) (changes []Change) {
	report := func(index int, argument any, what string) {
		pointer := below("/prompt/arguments", strconv.Itoa(index))
		changes = append(changes,
			found(Breaking, pointer, "The argument %s %s.", safetext.Quote(idOf(argument)), what).endingPin())
	}
	isRequired := func(argument any) bool { return asObject(argument)["required"] == true }
	partners, gone := pair(before, after)
	for i, partner := range partners {
		if isRequired(after[i]) && (partner < 0 || !isRequired(before[partner])) {
			report(i, after[i], "is newly required")
		}
	}
	for _, i := range gone {
		report(i, before[i], "is gone")
	}
	return changes
}

// explainSkill names each new or changed file, since its digest says nothing to a person.
func explainSkill(before, after object, edits []Change) []Change {
	earlier, later := asList(before["resources"]), asList(after["resources"])
	digestOf := func(file any) string { return form(asObject(file)["digest"]) }
	partners, _ := pair(earlier, later)
	for i, partner := range partners {
		at := below("/skill/resources", strconv.Itoa(i))
		file, digest := safetext.Quote(idOf(later[i])), digestOf(later[i])
		switch {
		case partner < 0:
			edits = append(edits, found(Unknown, at, "The file %s is new.", file))
		case digestOf(earlier[partner]) != digest:
			edits = slices.DeleteFunc(edits, func(c Change) bool { return c.Pointer == at+"/digest" })
			edits = append(edits,
				found(Unknown, at, "The file %s has changed, and now has the digest %s.", file, digest))
		}
	}
	allowedTools := func(skill object) (names []any) {
		declared := asObject(skill["frontmatter"])["allowed-tools"]
		text, _ := declared.(string)
		for name := range strings.FieldsSeq(text) {
			names = append(names, name)
		}
		return append(names, asList(declared)...)
	}
	return append(edits, compareGrants(allowedTools(before), allowedTools(after),
		"/skill/frontmatter/allowed-tools", "The skill has other allowed tools")...)
}
