// Package safetext keeps text from a backend harmless wherever it is shown.
package safetext

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const ellipsis = "..."

// Bound cuts s to at most limit bytes, between characters, and marks the cut.
func Bound(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := max(limit-len(ellipsis), 0)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}

// Escape spells out control and invisible characters, line breaks included.
func Escape(s string) string {
	return replaceInvisible(s, func(r rune) string {
		if r > 0xFFFF {
			return fmt.Sprintf(`\U%08X`, r)
		}
		return fmt.Sprintf(`\u%04X`, r)
	})
}

// EscapeJSON spells out invisible characters in JSON text without changing its value.
func EscapeJSON(s string) string {
	return replaceInvisible(s, func(r rune) string {
		if r == '\n' {
			return "\n"
		}
		if high, low := utf16.EncodeRune(r); r > 0xFFFF {
			return fmt.Sprintf(`\u%04x\u%04x`, high, low)
		}
		return fmt.Sprintf(`\u%04x`, r)
	})
}

// Line returns s escaped and at most limit bytes long.
func Line(s string, limit int) string {
	return Bound(Escape(Bound(s, limit)), limit)
}

// Quote returns a short, escaped, quoted excerpt of s for use inside a sentence.
func Quote(s string) string {
	return `"` + Line(s, 120) + `"`
}

func replaceInvisible(s string, spell func(rune) string) string {
	if isPrintableASCII(s) {
		return s
	}
	var out strings.Builder
	for _, r := range strings.ToValidUTF8(s, string(utf8.RuneError)) {
		if invisible(r) {
			out.WriteString(spell(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func isPrintableASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

func invisible(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r > '~'
	}
	return !unicode.IsPrint(r) ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
