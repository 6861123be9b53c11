package rule

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"math/big"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	ecma "github.com/dlclark/regexp2/syntax"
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
	tameNumbers(root)
	for _, s := range w.found {
		if w.resources[s.base.String()] == s && !s.covered {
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
	s.covered = true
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

// tameNumbers rounds absurd numbers such as 1e999999, on which the validator's exact arithmetic would stall.
func tameNumbers(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			value[key] = tameNumbers(member)
		}
	case []any:
		for i, element := range value {
			value[i] = tameNumbers(element)
		}
	case json.Number:
		if len(value) > 100 || strings.ContainsAny(string(value), "eE") {
			rounded, _ := value.Float64() // infinite when out of range
			rounded = math.Max(-math.MaxFloat64, math.Min(rounded, math.MaxFloat64))
			return json.Number(strconv.FormatFloat(rounded, 'g', -1, 64))
		}
	}
	return value
}

var maxExactInteger = new(big.Rat).SetInt64(1 << 53)

func (w *schemaWalk) checkPortability(s *subschema) {
	if pattern, ok := s.value["pattern"].(string); ok {
		w.checkPattern(pattern, s.at.child("pattern"))
	}
	patterns, _ := s.value["patternProperties"].(map[string]any)
	for _, pattern := range slices.Sorted(maps.Keys(patterns)) {
		w.checkPattern(pattern, s.at.child("patternProperties", pattern))
	}
	properties, _ := s.value["properties"].(map[string]any)
	for _, name := range sortedKeys(properties) {
		if allowed, ok := properties[name].(bool); ok {
			w.reportWithFix(UnportableSchema, s.at.child("properties", name), `Write {} for true, and {"not": {}} for false.`,
				"The property's schema is %t, which some clients and servers cannot read.", allowed)
		}
	}
	for _, keyword := range []string{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"} {
		number, ok := s.value[keyword].(json.Number)
		if !ok {
			continue
		}
		if bound, ok := new(big.Rat).SetString(string(number)); ok && bound.Abs(bound).Cmp(maxExactInteger) > 0 {
			w.reportWithFix(UnportableSchema, s.at.child(keyword), "Drop the bound, or keep it within 9007199254740991.",
				"The bound is past 2^53, so JavaScript clients round it.")
		}
	}
}

// Property names differ between engines, and none of them makes a pattern malformed.
var unicodeProperty = regexp.MustCompile(`\\[pP]\{[\w=]+\}`)

func (w *schemaWalk) checkPattern(pattern string, at *path) {
	if _, err := syntax.Parse(pattern, syntax.Perl); err == nil {
		return
	}
	if _, err := ecma.Parse(unicodeProperty.ReplaceAllString(pattern, `\w`), ecma.ECMAScript|ecma.Unicode); err != nil {
		w.reportWithFix(InvalidSchema, at, "Write the pattern in ECMA-262 syntax.", "The pattern %s is no regular expression.", show(pattern))
		return
	}
	w.reportWithFix(UnportableSchema, at, "Rewrite the pattern without lookaround, backreferences and other syntax that RE2 lacks.",
		"Clients that use RE2, as Go's do, cannot compile the pattern %s.", show(pattern))
}
