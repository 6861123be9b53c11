// Package canonical gives JSON its canonical form: RFC 8785, but with exact numbers.
// Users commit digests of this form, so its output must never change.
package canonical

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

type member struct {
	key   string
	value any
}

// Append appends the canonical form of a value that Parse returned.
func Append(dst []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		dst = append(dst, '{')
		members := make([]member, 0, 8) // on the stack for most objects
		for key, held := range value {
			members = append(members, member{key, held})
		}
		slices.SortFunc(members, func(a, b member) int { return compareUTF16(a.key, b.key) })
		for i, m := range members {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = Append(append(appendString(dst, m.key), ':'), m.value)
		}
		return append(dst, '}')
	case []any:
		dst = append(dst, '[')
		for i, element := range value {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = Append(dst, element)
		}
		return append(dst, ']')
	case string:
		return appendString(dst, value)
	case json.Number:
		return appendNumber(dst, string(value))
	case bool:
		return strconv.AppendBool(dst, value)
	}
	return append(dst, "null"...)
}

// Form returns the canonical form of raw JSON. Repeated keys and invalid UTF-8 have none.
func Form(raw []byte) ([]byte, error) {
	document, err := Borrow(raw)
	defer document.Release()
	if err != nil {
		return nil, err
	}
	return Append(make([]byte, 0, len(raw)), document.Value), nil
}

// Digest returns "sha256:" and the hash of a canonical form.
func Digest(form []byte) string {
	sum := sha256.Sum256(form)
	digest := append(make([]byte, 0, 128), "sha256:"...) // on the stack
	return string(hex.AppendEncode(digest, sum[:]))
}

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// IsDigest reports whether Digest could have returned the text.
func IsDigest(text string) bool { return digestPattern.MatchString(text) }

func appendString(dst []byte, s string) []byte {
	if isPlainASCII(s) {
		dst = append(dst, '"')
		dst = append(dst, s...)
		return append(dst, '"')
	}
	dst, _ = jsontext.AppendQuote(dst, s) // fails only on invalid UTF-8, which Parse has replaced
	return dst
}

// needsQuoter is true for the bytes that may not stand for themselves in a string.
var needsQuoter = func() (table [256]bool) {
	for b := range table {
		table[b] = b < ' ' || b == '"' || b == '\\' || b >= utf8.RuneSelf
	}
	return table
}()

// isPlainASCII spares most strings AppendQuote, which takes several times as long.
func isPlainASCII(s string) bool {
	for i := range len(s) {
		if needsQuoter[s[i]] {
			return false
		}
	}
	return true
}

// compareUTF16 orders keys by UTF-16 code units, in which U+E000 to U+FFFF follow the surrogate pairs.
func compareUTF16(a, b string) int {
	for a != "" && b != "" && a[0] == b[0] && a[0] < utf8.RuneSelf {
		a, b = a[1:], b[1:]
	}
	rank := func(r rune) rune {
		if r >= 0xE000 && r <= 0xFFFF {
			return r + utf8.MaxRune
		}
		return r
	}
	for a != "" && b != "" {
		ra, na := utf8.DecodeRuneInString(a)
		rb, nb := utf8.DecodeRuneInString(b)
		if ra != rb {
			return cmp.Compare(rank(ra), rank(rb))
		}
		a, b = a[na:], b[nb:]
	}
	return cmp.Compare(len(a), len(b))
}
