package safetext

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strings"
	"testing"
)

func TestWholeCredentialsAndTheirParts(t *testing.T) {
	secrets := Secrets{}.With("Bearer sk/live+0123456789abcdef", "short", "Basic c3ZjOmh1bnRlcjI=",
		"lang=en; session=cookie-0123456789abcdef", "postgres://app:s3cret@db/orders")
	for _, echo := range []string{
		"Bearer sk/live+0123456789abcdef", "sk/live+0123456789abcdef", "sk%2Flive%2B0123456789abcdef",
		"c2svbGl2ZSswMTIzNDU2Nzg5YWJjZGVm",
		"short", "svc:hunter2", "hunter2", "cookie-0123456789abcdef", "s3cret",
	} {
		if got := secrets.Redact("<" + echo + ">"); got != "<[redacted]>" {
			t.Errorf("%s: got %s", echo, got)
		}
	}
}

func TestEverySpellingIsRedacted(t *testing.T) {
	const token = "Zq3/vX9+Lm2K/p8Rt+Wy5Nc1Hd7/Bs4Fg6+J=="
	var everyByte strings.Builder
	for _, b := range []byte(token) {
		fmt.Fprintf(&everyByte, "%%%02x", b)
	}
	spelled := func(slash, plus, equals string) string {
		return strings.NewReplacer("/", slash, "+", plus, "=", equals).Replace(token)
	}
	secrets := Secrets{}.With("Bearer " + token)
	redactors := map[string]func(string) string{
		"message": secrets.Redact, "definition": secrets.ForDefinitions().Redact,
	}
	for place, redact := range redactors {
		for _, echo := range []string{
			spelled("%2f", "%2b", "%3d"), spelled("/", "%2B", "%3D"), url.PathEscape(token),
			url.QueryEscape(url.QueryEscape(token)), everyByte.String(),
			spelled(`\/`, "+", "="), spelled(`\\/`, `\u002B`, `\u003d`), spelled("&#x2F;", "&#43;", "="),
			spelled("/", " ", "="),
			token[:16], token[:len(token)-3], token[9:], spelled("%2f", "%2b", "")[:26],
		} {
			if got := redact("é<" + echo + ">%41"); got != "é<[redacted]>%41" {
				t.Errorf("%s in a %s: got %s", echo, place, got)
			}
		}
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
			for offset := range 6 {
				echo := encoding.EncodeToString([]byte(strings.Repeat("~", offset) + token + "~~~"))
				for _, echo := range []string{echo, url.QueryEscape(echo)} {
					// What is left is the encoding of the tildes, and the characters that they share with the token.
					left := strings.NewReplacer(redacted, "", "%2B", "+", "%3D", "").Replace(redact(echo))
					if len(strings.TrimRight(left, "=")) > (offset+3)*4/3+3 {
						t.Errorf("%s in a %s: left %s", echo, place, left)
					}
				}
			}
		}
	}
}

// A match in a definition excludes its tool.
func TestHarmlessTextIsNoEcho(t *testing.T) {
	const header = "eyJhbGciOiJSUzI1NiIsInR5cCI6IkpXVCJ9"
	redactor := Secrets{}.With("Bearer "+header+
		".eyJpc3MiOiJodHRwczovL2lkLmV4YW1wbGUuY29tIiwic3ViIjoiNDIifQ.c2lnbmF0dXJlLW9mLXRoaXMtdG9rZW4",
		"Basic "+base64.StdEncoding.EncodeToString([]byte("Deploy2Bot@ExampleCorp.com:Wy5Nc1Hd7Bs4Fg6J")),
		"reporting@another-company.org",
		"short", "sk-ant-api03-Zq3vX9Lm2Kp8RtWy5Nc1",
		"https://orders.shop.example.com/hooks/Hd7Bs4Fg6JZq3vX9").ForDefinitions()
	for _, text := range []string{
		"a short story", "Send Bearer " + header + ".eyJpc3MiOiJodHRwczovL2V4YW1wbGUub3JnIn0.abc",
		"Keys look like sk-ant-api03-xxxx",
		"Ask Jane@ExampleCorp.com, or jane@another-company.org",
		"See https://orders.shop.example.com/docs", `100% of a\/b &#47; %zz`,
	} {
		if got := redactor.Redact(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

// escapings spell a whole text as one encoder would.
func escapings() map[string]func(string) string {
	eachRune := func(format string) func(string) string {
		return func(text string) string {
			var out strings.Builder
			for _, r := range text {
				fmt.Fprintf(&out, format, r)
			}
			return out.String()
		}
	}
	inJSON := func(text string) string {
		quoted, _ := json.Marshal(text)
		return string(quoted[1 : len(quoted)-1])
	}
	named := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "'", "&apos;", "é", "&eacute;")
	return map[string]func(string) string{
		"named entities":       named.Replace,
		"named entities twice": func(text string) string { return named.Replace(named.Replace(text)) },
		"Go's entities":        html.EscapeString,
		"decimal entities":     eachRune("&#%03d;"),
		"hexadecimal entities": eachRune("&#x%04X;"),
		"a query":              url.QueryEscape,
		"a path":               url.PathEscape,
		"JSON":                 inJSON,
		"JSON code points":     eachRune(`\u%04x`),
		"entities in JSON":     func(text string) string { return inJSON(named.Replace(text)) },
		"Base64":               func(text string) string { return base64.RawStdEncoding.EncodeToString([]byte(text)) },
		"Base64 for URLs":      func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) },
	}
}

func TestEscapedCredentialsOfAnyLengthAreRedacted(t *testing.T) {
	for _, secret := range []string{`Zq3&vX9<Lm2"Kp8>Rt'5`, `p&s<w"r?9`, `a\b c/é&9`, `x%41&y<z9`, "hunter2"} {
		secrets := Secrets{}.With(secret)
		for name, escape := range escapings() {
			echo := "(" + escape(secret) + ")"
			if got := secrets.Redact(echo); got != "([redacted])" {
				t.Errorf("%s as %s in a message: got %s", secret, name, got)
			}
			want := echo
			if len(secret) >= minTellingLength {
				want = "([redacted])"
			}
			if got := secrets.ForDefinitions().Redact(echo); got != want {
				t.Errorf("%s as %s in a definition: got %s", secret, name, got)
			}
		}
	}
}

func TestAShortCredentialInsideBase64IsRedacted(t *testing.T) {
	const secret = "s3cr3t-pw"
	for _, before := range []string{"", "a", "a:", "me:"} {
		echo := base64.StdEncoding.EncodeToString([]byte(before + secret + "!"))
		if got := (Secrets{secret}).Redact(echo); len(got)-len(redacted) > len(echo)-11 {
			t.Errorf("after %q: %s became %s", before, echo, got)
		}
	}
}

func TestEscapesInHarmlessTextStay(t *testing.T) {
	secrets := Secrets{}.With("read+write+admin+all", "terms&conditions=Zq3vX9Lm2Kp8", `Zq3&vX9<Lm2"Kp8>Rt'5`)
	for _, text := range []string{
		"Scopes: read write admin all", "See the terms&amp;conditions.",
		`&lt;b&gt; &nosuch; &#0; &#x110000; \ud83d C:\new`,
	} {
		if got := secrets.ForDefinitions().Redact(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}
