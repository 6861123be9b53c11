package rule

import (
	"encoding/json"
	"math"
	"math/big"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	ecma "github.com/dlclark/regexp2/syntax"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

func (w *schemaWalk) checkNumbers(root map[string]any, at *path) {
	w.tameNumbers(root, at)
	slices.SortFunc(w.overflowing, func(a, b *path) int { return slices.Compare(a.steps(), b.steps()) })
	for _, at := range w.overflowing {
		w.reportWithFix(UnportableSchema, at, "Use a number below 1e308.", "The number does not fit a double, so Go clients refuse the whole list.")
	}
}

// tameNumbers rounds absurd numbers such as 1e999999, on which the validator's exact arithmetic would stall.
func (w *schemaWalk) tameNumbers(value any, at *path) any {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if _, isText := member.(string); !isText {
				value[key] = w.tameNumbers(member, at.child(key))
			}
		}
	case []any:
		for i, element := range value {
			value[i] = w.tameNumbers(element, at.child(strconv.Itoa(i)))
		}
	case json.Number:
		if len(value) > 100 || strings.ContainsAny(string(value), "eE") {
			rounded, _ := value.Float64()                                    // infinite when out of range
			if math.IsInf(rounded, 0) && !slices.Contains(bounds, at.step) { // bounds have a finding of their own
				w.overflowing = append(w.overflowing, at)
			}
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

func (w *schemaWalk) checkPortability(s *subschema) {
	if pattern, ok := s.value["pattern"].(string); ok {
		w.checkPattern(pattern, s.at.child("pattern"))
	}
	patterns, _ := s.value["patternProperties"].(map[string]any)
	for _, pattern := range sortedKeys(patterns) {
		w.checkPattern(pattern, s.at.child("patternProperties", pattern))
	}
	properties, _ := s.value["properties"].(map[string]any)
	var booleans []string
	for name, schema := range properties {
		if _, ok := schema.(bool); ok {
			booleans = append(booleans, name)
		}
	}
	slices.Sort(booleans)
	for _, name := range booleans {
		w.reportWithFix(UnportableSchema, s.at.child("properties", name), `Write {} for true, and {"not": {}} for false.`,
			"The property's schema is %v, which some clients and servers cannot read.", properties[name])
	}
	for _, keyword := range bounds {
		if _, isFlag := s.value[keyword].(bool); isFlag && s.dialect.version == 4 && s.at.steps()[0] == "outputSchema" {
			w.reportWithFix(UnportableSchema, s.at.child(keyword), "Use JSON Schema 2020-12, where this keyword holds the bound itself.",
				"The TypeScript 1.x client cannot compile draft-04's boolean bound, and refuses the whole list.")
		}
		number, ok := s.value[keyword].(json.Number)
		if !ok || len(number) < 16 && !strings.ContainsAny(string(number), "eE") {
			continue
		}
		if bound, ok := new(big.Rat).SetString(string(number)); ok && bound.Abs(bound).Cmp(maxExactInteger) > 0 {
			w.reportWithFix(UnportableSchema, s.at.child(keyword), "Drop the bound, or keep it within 9007199254740991.",
				"The bound is past 2^53, so JavaScript clients round it.")
		}
	}
}

var (
	unicodeProperty = regexp.MustCompile(`\\\\|\\[pP](\{[\w=^]+\}|[A-Z])`)
	withoutFolding  = strings.NewReplacer("i", "s", "I", "s")
	inlineFlags     = regexp.MustCompile(`\(\?[a-zA-Z-]+[:)]`)
)

// lighten keeps a pattern's syntax, without the Unicode properties and case folding that parsers
// expand at great cost. It also reports whether RE2 knows all the properties.
func lighten(pattern string) (light string, knownToRE2 bool) {
	knownToRE2 = true
	tried := map[string]bool{}
	light = unicodeProperty.ReplaceAllStringFunc(pattern, func(escape string) string {
		if escape == `\\` {
			return escape
		}
		if knownToRE2 && !tried[escape] {
			_, err := syntax.Parse(escape, syntax.Perl)
			knownToRE2, tried[escape] = err == nil, true
		}
		return `\w`
	})
	return inlineFlags.ReplaceAllStringFunc(light, withoutFolding.Replace), knownToRE2
}

var (
	withoutLiterals = strings.NewReplacer(`\\`, "x", `\[`, "x")
	characterClass  = regexp.MustCompile(`\[(\\.|[^\]\\])*\]`)
	// What RE2 takes and JavaScript's Unicode mode does not: anywhere, and then outside and inside a class.
	notJavaScript        = regexp.MustCompile(`\\[ !"#%&',:;<=>@_~AzQ]|\[:\w+:\]\]`)
	notJavaScriptOutside = regexp.MustCompile(`\\-|(^|[^\\])\(\?(P<|[a-zA-Z-]+\))`)
	notJavaScriptInside  = regexp.MustCompile(`\\[dDsSwW]-[^\]]`)
)

func refusedByJavaScript(pattern string) bool {
	pattern = withoutLiterals.Replace(pattern)
	return notJavaScript.MatchString(pattern) || notJavaScriptOutside.MatchString(characterClass.ReplaceAllString(pattern, "x")) ||
		slices.ContainsFunc(characterClass.FindAllString(pattern, -1), notJavaScriptInside.MatchString)
}

func (w *schemaWalk) checkPattern(pattern string, at *path) {
	light, knownToRE2 := lighten(pattern)
	_, re2Err := syntax.Parse(light, syntax.Perl)
	if re2Err == nil && knownToRE2 {
		if refusedByJavaScript(pattern) {
			w.reportWithFix(UnportableSchema, at, "Use ECMA-262 syntax: no needless backslash, inline flag or POSIX class, and a hyphen last in its class.",
				"JavaScript validators, which use Unicode mode, refuse the pattern %s.", show(pattern))
		}
		return
	}
	if _, err := ecma.Parse(light, ecma.ECMAScript|ecma.Unicode); err != nil && re2Err != nil {
		w.reportWithFix(InvalidSchema, at, "Write the pattern in ECMA-262 syntax.", "The pattern %s is no regular expression.", show(pattern))
		return
	}
	w.reportWithFix(UnportableSchema, at, "Rewrite the pattern without lookaround, backreferences and other syntax that RE2 lacks.",
		"Clients that use RE2, as Go's do, cannot compile the pattern %s.", show(pattern))
}
