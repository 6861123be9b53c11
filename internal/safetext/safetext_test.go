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
		if got := Line(strings.Repeat("世\x00", 20), limit); len(got) > limit || !utf8.ValidString(got) || !strings.HasSuffix(got, "...") {
			t.Errorf("limit %d: got %q", limit, got)
		}
	}
}

func TestRedact(t *testing.T) {
	secrets := Secrets{}.With("Bearer sk/live+0123456789abcdef", "short",
		"Basic c3ZjOmh1bnRlcjI=", "lang=en; session=cookie-0123456789abcdef")
	for _, echo := range []string{"sk/live+0123456789abcdef", "sk%2Flive%2B0123456789abcdef", "c2svbGl2ZSswMTIzNDU2Nzg5YWJjZGVm", "short",
		"svc:hunter2", "hunter2", "cookie-0123456789abcdef"} {
		if got := secrets.Redact("<" + echo + ">"); got != "<[redacted]>" {
			t.Errorf("%s: got %s", echo, got)
		}
	}
	if got := secrets.Telling().Redact("a short story"); got != "a short story" {
		t.Errorf("a short credential is not telling, but got %q", got)
	}
}
