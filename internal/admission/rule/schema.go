package rule

import (
	"errors"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// checkSchema applies the schema rules, and returns the walk that has found the subschemas, to be released.
func (in *inspection) checkSchema(root map[string]any, at *path) *schemaWalk {
	w := newWalk(in)
	w.visit(root, subschema{at: *at, level: 1, dialect: defaultDialect, base: anonymous, required: true})
	if w.overLimit() {
		return w
	}
	if in.hasOddNumber {
		clampNumbers(root)
	}
	w.validate(w.found[0])
	for i := 0; i < len(w.found); i++ { // references may add subschemas
		s := w.found[i]
		w.checkReference(s, "$ref")
		if s.dialect.version >= 2020 {
			w.checkReference(s, "$dynamicRef")
		}
		w.checkPortability(s)
	}
	return w
}

var english = message.NewPrinter(language.English)

// validate checks a schema and those below it against their metaschemas, and reports each faulty place once.
// It takes one at a time, since the validator copies the whole path into each of its errors.
func (w *schemaWalk) validate(s *subschema) {
	if s == nil || s.validated || w.fired[InvalidSchema] >= maxFindingsPerRule {
		return
	}
	s.validated = true
	if plainlyValid(s.value) {
		return
	}
	alone, children := s.withoutChildren()
	defer func() {
		for _, child := range children {
			w.validate(w.subschemaOf(child))
		}
	}()
	invalid, ok := errors.AsType[*jsonschema.ValidationError](s.dialect.metaschema().Validate(alone))
	if !ok {
		return
	}
	faults := deepestFaults(invalid)
	slices.SortStableFunc(faults, func(a, b *jsonschema.ValidationError) int {
		return slices.Compare(a.InstanceLocation, b.InstanceLocation)
	})
	faults = slices.CompactFunc(faults, func(a, b *jsonschema.ValidationError) bool {
		return slices.Equal(a.InstanceLocation, b.InstanceLocation)
	})
	for _, fault := range faults {
		if w.fired[InvalidSchema] < maxFindingsPerRule {
			w.report(InvalidSchema, s.at.below(fault.InstanceLocation...), "Invalid in JSON Schema %s: %s.",
				s.dialect.name, fault.ErrorKind.LocalizedString(english))
		}
	}
}

// deepestFaults drops the alternatives of an anyOf that failed earlier than another did.
func deepestFaults(fault *jsonschema.ValidationError) []*jsonschema.ValidationError {
	if len(fault.Causes) == 0 {
		return []*jsonschema.ValidationError{fault}
	}
	var leaves []*jsonschema.ValidationError
	for _, cause := range fault.Causes {
		leaves = append(leaves, deepestFaults(cause)...)
	}
	here := func(leaf *jsonschema.ValidationError) bool {
		return len(leaf.InstanceLocation) == len(fault.InstanceLocation)
	}
	if slices.Equal(fault.ErrorKind.KeywordPath(), []string{"anyOf"}) {
		if deeper := slices.DeleteFunc(slices.Clone(leaves), here); len(deeper) > 0 {
			return deeper
		}
	}
	return leaves
}

// withoutChildren returns a copy of the schema in which the subschemas of its dialect are empty, and those subschemas.
func (s *subschema) withoutChildren() (alone map[string]any, children []map[string]any) {
	empty, misfits := map[string]any{}, 0
	blank := func(value any, mayBeList bool) any {
		if child, ok := value.(map[string]any); ok {
			children = append(children, child)
			return empty
		}
		if kind := describe(value); kind != aBoolean && (kind != anArray || !mayBeList) {
			misfits++
			if misfits > maxFindingsPerRule {
				return empty // enough have been found
			}
		}
		return value
	}
	alone = maps.Clone(s.value)
	for _, keyword := range subschemaKeywords {
		if keyword.since > s.dialect.version {
			continue
		}
		switch held := alone[keyword.name].(type) {
		case []any:
			blanked := []any{}
			for _, element := range held {
				blanked = append(blanked, blank(element, false))
				if misfits > maxFindingsPerRule {
					break
				}
			}
			alone[keyword.name] = blanked
		case map[string]any:
			if !keyword.byName {
				alone[keyword.name] = blank(held, false)
				continue
			}
			blanked := make(map[string]any, len(held))
			for _, name := range sortedKeys(held) {
				blanked[name] = blank(held[name], keyword.name == "dependencies")
			}
			alone[keyword.name] = blanked
		}
	}
	return alone, children
}
