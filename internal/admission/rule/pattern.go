package rule

import (
	"regexp"
	re2 "regexp/syntax"
	"slices"
	"strings"

	"github.com/dlclark/regexp2/v2/syntax"

	"github.com/mcpadmit/mcpadmit/internal/admission/jsregexp"
)

const javaScriptFix = `Write the pattern so that JavaScript's new RegExp(pattern, "u") accepts it.`

// checkPattern takes JavaScript's syntax as the standard, as JSON Schema does.
// It excludes only what no common engine can read.
func (w *schemaWalk) checkPattern(pattern string, at *path) {
	light, knownToRE2 := lighten(pattern)
	_, re2Err := re2.Parse(light, re2.Perl)
	switch jsErr := jsregexp.Check(pattern); {
	case jsErr == nil && re2Err == nil && knownToRE2:
	case jsErr == nil:
		w.reportWithFix(UnportableSchema, at,
			"Rewrite the pattern without syntax that RE2 lacks, such as lookaround, "+
				"backreferences and Unicode escapes.",
			"Clients that use RE2, as Go's do, cannot compile the pattern %s.", show(pattern))
	case re2Err == nil || isLenientlyValid(light):
		w.reportWithFix(UnportableSchema, at, javaScriptFix,
			"JavaScript validators refuse the pattern %s, since %v.", show(pattern), jsErr)
	default:
		w.reportWithFix(InvalidSchema, at, javaScriptFix,
			"The pattern %s is not a valid regular expression, since %v.", show(pattern), jsErr)
	}
}

// isLenientlyValid tries JavaScript without Unicode mode, and the syntax that .NET, Java and Python share.
func isLenientlyValid(pattern string) bool {
	return slices.ContainsFunc([]syntax.RegexOptions{syntax.ECMAScript, syntax.ECMAScript | syntax.Unicode, syntax.RE2},
		func(options syntax.RegexOptions) bool {
			_, err := syntax.Parse(pattern, syntax.ParseOptions{RegexOptions: options})
			return err == nil
		})
}

var (
	unicodeProperty = regexp.MustCompile(`\\\\|\\[pP](\{[\w=^]+\}|[A-Z])`)
	withoutFolding  = strings.NewReplacer("i", "s", "I", "s")
	inlineFlags     = regexp.MustCompile(`\(\?[a-zA-Z-]+[:)]`)
)

// lighten keeps a pattern's syntax, without the Unicode properties and case folding that parsers
// expand at great cost. It also reports whether RE2 knows all the properties.
func lighten(pattern string) (light string, knownToRE2 bool) {
	if !strings.Contains(pattern, `\p`) && !strings.Contains(pattern, `\P`) && !strings.Contains(pattern, "(?") {
		return pattern, true
	}
	knownToRE2 = true
	tried := map[string]bool{}
	light = unicodeProperty.ReplaceAllStringFunc(pattern, func(escape string) string {
		if escape == `\\` {
			return escape
		}
		if knownToRE2 && !tried[escape] {
			_, err := re2.Parse(escape, re2.Perl)
			knownToRE2, tried[escape] = err == nil, true
		}
		return `\w`
	})
	return inlineFlags.ReplaceAllStringFunc(light, withoutFolding.Replace), knownToRE2
}
