package rule

import (
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// isOddNumber reports whether a number is long or has an exponent. No other can be too large or too small to work with.
func isOddNumber(number json.Number) bool {
	return len(number) > 100 || strings.ContainsAny(string(number), "eE")
}

// clampNumbers rounds absurd numbers such as 1e999999, on which the validator's exact arithmetic would stall.
func clampNumbers(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if _, isText := member.(string); !isText {
				value[key] = clampNumbers(member)
			}
		}
	case []any:
		for i, element := range value {
			value[i] = clampNumbers(element)
		}
	case json.Number:
		if isOddNumber(value) {
			rounded, _ := value.Float64() // infinite when out of range
			if rounded == 0 && canonical.Number(string(value)) != "0" {
				rounded = math.Copysign(math.SmallestNonzeroFloat64, rounded)
			}
			rounded = math.Max(-math.MaxFloat64, math.Min(rounded, math.MaxFloat64))
			return json.Number(strconv.FormatFloat(rounded, 'g', -1, 64))
		}
	}
	return value
}

var (
	bounds          = []string{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
	maxExactInteger = new(big.Rat).SetInt64(1 << 53)
)

// isExact reports whether a number has no more magnitude than a double can count to. It must have been clamped.
func isExact(number json.Number) bool {
	if len(number) < 16 && !strings.ContainsAny(string(number), "eE") {
		return true
	}
	value, ok := new(big.Rat).SetString(string(number))
	return !ok || value.Abs(value).Cmp(maxExactInteger) <= 0
}

func (w *schemaWalk) checkPortability(s *subschema) {
	if pattern, ok := s.get("pattern").(string); ok {
		w.checkPattern(pattern, s.at.child("pattern"))
	}
	patterns, _ := s.get("patternProperties").(map[string]any)
	for _, pattern := range sortedKeys(patterns) {
		w.checkPattern(pattern, s.at.below("patternProperties", pattern))
	}
	w.checkBooleanProperties(s)
	for _, keyword := range bounds {
		if number, ok := s.get(keyword).(json.Number); ok && !isExact(number) {
			w.reportWithFix(UnportableSchema, s.at.child(keyword),
				"Drop the bound, or keep it within 9007199254740991.",
				"The bound is past 2^53, so JavaScript clients round it.")
		}
	}
}

func (w *schemaWalk) checkBooleanProperties(s *subschema) {
	properties, _ := s.get("properties").(map[string]any)
	var booleans []string
	for name, schema := range properties {
		if _, ok := schema.(bool); ok {
			booleans = append(booleans, name)
		}
	}
	slices.Sort(booleans)
	broken, consequence := UnportableSchema, "which some clients and servers cannot read"
	if s.level == 1 {
		broken, consequence = BreaksClients, "so the TypeScript 1 client refuses the whole list"
	}
	for _, name := range booleans {
		w.reportWithFix(broken, s.at.below("properties", name), `Write {} for true, and {"not": {}} for false.`,
			"The property's schema is %v, %s.", properties[name], consequence)
	}
}
