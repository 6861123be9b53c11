package safetext

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"café 世界 שלום":           "café 世界 שלום",
		"a\x1b[2J\r\nb":          `a\u001B[2J\u000D\u000Ab`,
		"\u202e\u200b\u00a0":     `\u202E\u200B\u00A0`,
		"\U000E0061\ufe0f\u3164": `\U000E0061\uFE0F\u3164`,
		"\xff":                   "\ufffd",
	} {
		if got := Escape(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestEscapeJSONKeepsTheValue(t *testing.T) {
	const text = "a\u009b\u202e\U000E0061"
	escaped := EscapeJSON(`"` + text + `"`)
	var got string
	if err := json.Unmarshal([]byte(escaped), &got); err != nil || got != text || escaped != Escape(escaped) {
		t.Errorf("got %s, which means %q (%v)", escaped, got, err)
	}
}

func TestLineCutsBetweenCharacters(t *testing.T) {
	for limit := 3; limit < 40; limit++ {
		if got := Line(strings.Repeat("世\x00", 20), limit); len(got) > limit || !utf8.ValidString(got) ||
			!strings.HasSuffix(got, "...") {
			t.Errorf("limit %d: got %q", limit, got)
		}
	}
}
