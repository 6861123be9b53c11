package rule

import (
	"errors"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// checkSchema applies the schema rules, and returns the subschemas, the root first.
func (in *inspection) checkSchema(root map[string]any, at *path) []*subschema {
	w := &schemaWalk{inspection: in, seen: map[uintptr]*subschema{}, resources: map[string]*subschema{}}
	w.visit(root, subschema{at: at, level: 1, dialect: defaultDialect, base: anonymous, required: true})
	if w.overLimit() {
		return w.found
	}
	w.checkNumbers(root, at)
	for _, s := range w.found {
		if s.needsMetaschema {
			w.validate(s)
		}
	}
	for i := 0; i < len(w.found); i++ { // references may add subschemas
		s := w.found[i]
		w.checkReference(s, "$ref")
		if s.dialect.version >= 2020 {
			w.checkReference(s, "$dynamicRef")
		}
		w.checkPortability(s)
	}
	return w.found
}

var english = message.NewPrinter(language.English)

// validate checks a schema against its metaschema, and reports each faulty place once.
func (w *schemaWalk) validate(s *subschema) {
	if s.covered, s.needsMetaschema = true, false; plainlyValid(s.value) {
		return
	}
	invalid, ok := errors.AsType[*jsonschema.ValidationError](s.dialect.metaschema().Validate(s.value))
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
		if !w.inOtherDialect(s, fault.InstanceLocation) && w.fired[InvalidSchema] < maxFindingsPerRule {
			w.report(InvalidSchema, s.at.child(fault.InstanceLocation...), "Invalid in JSON Schema %s: %s.",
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

// inOtherDialect reports whether a place lies in an embedded schema that declares its own dialect.
func (w *schemaWalk) inOtherDialect(s *subschema, location []string) bool {
	var value any = s.value
	for _, token := range location {
		value = step(value, token)
		if object, ok := value.(map[string]any); ok {
			if inner := w.seen[identity(object)]; inner != nil && inner.dialect != s.dialect {
				return true
			}
		}
	}
	return false
}
