package change

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

// wrapper is a union of which one branch is like another schema, as when that has become optional.
type wrapper struct {
	// members are the union's own, and those of that branch. places holds the pointer to each.
	members object
	places  map[string]string
	// others are the other branches, by their pointers.
	others map[string]any
}

// wrapperOf returns nil unless a schema is such a union, and the other is none.
func wrapperOf(s, other object, at string) *wrapper {
	keyword := "anyOf"
	if s[keyword] == nil {
		keyword = "oneOf"
	}
	branches := asList(s[keyword])
	if len(branches) < 2 || other["anyOf"] != nil || other["oneOf"] != nil {
		return nil
	}
	like := slices.IndexFunc(branches, func(branch any) bool {
		return slices.ContainsFunc([]string{"type", "$ref"}, func(key string) bool {
			name, isText := other[key].(string)
			return isText && asObject(branch)[key] == name
		})
	})
	if like < 0 {
		return nil
	}
	w := &wrapper{members: maps.Clone(s), places: map[string]string{}, others: map[string]any{}}
	delete(w.members, keyword)
	for key, value := range asObject(branches[like]) {
		if _, isTaken := s[key]; isTaken {
			return nil
		}
		w.members[key], w.places[key] = value, below(at, keyword, strconv.Itoa(like), key)
	}
	for i, branch := range branches {
		if i != like {
			w.others[below(at, keyword, strconv.Itoa(i))] = branch
		}
	}
	return w
}

// compareWrapped compares a schema with its like in a union, so that what has only moved is no edit.
// It reports whether there was one.
func (e *editor) compareWrapped(before, after object, at string) bool {
	earlier, later := wrapperOf(before, after, at), wrapperOf(after, before, at)
	if earlier == nil && later == nil {
		return false
	}
	earlier, later = cmp.Or(earlier, &wrapper{members: before}), cmp.Or(later, &wrapper{members: after})
	for _, key := range keysOf(earlier.members, later.members) {
		place := later.places[key]
		if _, isKept := later.members[key]; !isKept {
			place = earlier.places[key]
		}
		e.compare(memberOrAbsent(earlier.members, key), memberOrAbsent(later.members, key),
			cmp.Or(place, below(at, key)), subschema.of(key), subschema)
	}
	for _, place := range keysOf(earlier.others, later.others) {
		e.compare(memberOrAbsent(earlier.others, place), memberOrAbsent(later.others, place), place, subschema,
			subschema)
	}
	return true
}
