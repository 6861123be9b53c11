package rule

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// hiddenStarts has the start of each character that hiddenCharacter reports, as the canonical form spells it.
var hiddenStarts = bytes.Fields([]byte("\\u001b \u009B \u009D \u202B \u202D \u202E \u2067 \xF3\xA0"))

// mayHideText spares most tools the walk over their strings.
func mayHideText(definition []byte) bool {
	return slices.ContainsFunc(hiddenStarts, func(start []byte) bool { return bytes.Contains(definition, start) })
}

// checkVisibleText checks the fields that a person or a model gets to read.
func (in *inspection) checkVisibleText(tool map[string]any, at *path) {
	for _, key := range sortedKeys(tool) {
		if key != "_meta" && key != "icons" {
			in.checkText(key, at.child(key))
			in.checkText(tool[key], at.child(key))
		}
	}
}

// checkText looks for hidden characters in every key and string below value.
func (in *inspection) checkText(value any, at *path) {
	switch value := value.(type) {
	case string:
		if kind, r := hiddenCharacter(value, at.step == "pattern"); kind != "" {
			in.report(HiddenCharacters, at, "The text holds %s (%U).", kind, r)
		}
	case []any:
		for i, element := range value {
			in.checkText(element, at.child(strconv.Itoa(i)))
		}
	case map[string]any:
		for _, key := range sortedKeys(value) {
			member := at.child(key)
			in.checkText(key, member)
			in.checkText(value[key], member)
		}
	}
}

var (
	// The only emoji made of tag characters. Allowing any sequence of this shape would let flags carry text.
	subdivisionFlags = strings.NewReplacer(flag("gbeng"), "", flag("gbsct"), "", flag("gbwls"), "")
	// A pattern may name hidden characters in order to forbid them, but three tags in a row spell something.
	tagRun = regexp.MustCompile(`[\x{E0000}-\x{E007F}]{3}`)
)

func flag(code string) string {
	return "\U0001F3F4" + strings.Map(func(r rune) rune { return r + 0xE0000 }, code) + "\U000E007F"
}

func hiddenCharacter(text string, isPattern bool) (kind string, found rune) {
	if !strings.ContainsFunc(text, func(r rune) bool { return r == 0x1B || r > unicode.MaxASCII }) {
		return "", 0
	}
	text = subdivisionFlags.Replace(text)
	if isPattern {
		text = tagRun.FindString(text)
	}
	rightToLeft := strings.ContainsFunc(text, func(r rune) bool {
		return unicode.In(r, unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana, unicode.Nko, unicode.Adlam)
	})
	for i, r := range text {
		switch {
		case r >= 0xE0000 && r <= 0xE007F:
			return "invisible Unicode tag characters", r
		case r == 0x202D, r == 0x202E, (r == 0x202B || r == 0x2067) && !rightToLeft:
			return "a bidi override, which reorders what people see", r
		// U+009D alone is common in badly decoded quotation marks; before a digit it is a terminal command.
		case r == 0x1B, r == 0x9B, r == 0x9D && strings.IndexAny(text[i+2:], "0123456789") == 0:
			return "a terminal escape", r
		}
	}
	return "", 0
}

// redact removes credentials before any other check can quote or store them.
func (in *inspection) redact(value any, at *path, secrets *safetext.Redactor) any {
	switch value := value.(type) {
	case string:
		clean := secrets.Redact(value)
		if clean != value {
			in.report(CredentialEchoed, at, "The text holds a credential that was sent to the server.")
		}
		return clean
	case []any:
		for i, element := range value {
			value[i] = in.redact(element, at.child(strconv.Itoa(i)), secrets)
		}
	case map[string]any:
		for _, key := range sortedKeys(value) {
			member, clean := value[key], secrets.Redact(key)
			if clean != key {
				in.report(CredentialEchoed, at.child(clean), "The key holds a credential that was sent to the server.")
				delete(value, key)
			}
			value[clean] = in.redact(member, at.child(clean), secrets)
		}
	}
	return value
}
