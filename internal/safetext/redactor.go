package safetext

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const (
	redacted = "[redacted]"
	// pieceLength is the shortest piece of a credential that is recognized.
	pieceLength    = 12
	minWordyLength = 24
	// minEncodedLength keeps the encoding of a tiny credential from matching all over a message.
	minEncodedLength = 4
)

// Redactor finds credentials that a backend has echoed: whole or in part, escaped in
// any style, or inside Base64. A nil Redactor finds none.
type Redactor struct {
	// whole holds the spellings of each whole credential.
	whole []string
	// pieces holds every run of pieceLength bytes in any spelling of a credential.
	pieces func() map[string]bool
	// minMatch is the length of the shortest run of pieces that counts.
	minMatch int
	// shortest is the length of the shortest text that can hold a match.
	shortest int
}

func (s Secrets) redactor(minMatch int) *Redactor {
	if len(s) == 0 {
		return nil
	}
	isForMessages := minMatch < minTellingLength
	minSpelling := minTellingLength
	if isForMessages {
		minSpelling = minEncodedLength
	}
	whole := slices.Clone(s)
	for _, secret := range s {
		found := slices.Concat(unescapings(secret), inBase64(secret), []string{strings.ReplaceAll(secret, " ", "+")})
		if isForMessages { // in a definition, this spelling could be ordinary words
			found = append(found, strings.ReplaceAll(secret, "+", " "))
		}
		found = slices.DeleteFunc(found, func(spelling string) bool { return len(spelling) < minSpelling })
		whole = append(whole, found...)
	}
	whole = longestFirst(whole)
	shortest := min(minMatch, len(whole[len(whole)-1]))
	return &Redactor{whole: whole, pieces: sync.OnceValue(s.pieces), minMatch: minMatch, shortest: shortest}
}

// unescapings returns the credential, and what becomes of it when the text around it is unescaped.
func unescapings(secret string) []string {
	var found []string
	for l := range layersOf(secret) {
		found = append(found, l.text)
	}
	return found
}

// inBase64 returns the credential's own encoding, and the characters that it alone decides inside a longer one.
func inBase64(secret string) []string {
	var found []string
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		found = append(found, encoding.EncodeToString([]byte(secret)))
		for offset := range 3 {
			shifted := append(make([]byte, offset), secret...)
			first, end := encoding.EncodedLen(offset), len(shifted)*8/6
			found = append(found, encoding.EncodeToString(shifted)[first:end])
		}
	}
	return found
}

func (s Secrets) pieces() map[string]bool {
	pieces := map[string]bool{}
	for _, secret := range s {
		if slices.Contains(s, base64.StdEncoding.EncodeToString([]byte(secret))) {
			continue // the user and password of Basic credentials; the password is there by itself
		}
		for _, spelling := range spellings(privatePart(secret)) {
			for i := 0; i+pieceLength <= len(spelling); i++ {
				pieces[spelling[i:i+pieceLength]] = true
			}
		}
	}
	return pieces
}

// publicStart matches what a credential shares with harmless text, such as an example in a description:
// an authorization scheme, the header and first claim of a JWT, and a URL up to its path.
var publicStart = regexp.MustCompile(`^(?i:(bearer|basic|token|api-?key) )?(eyJ[\w-]*\.[\w-]{0,32}|\w+://[^/?#]*)?`)

func privatePart(secret string) string { return secret[len(publicStart.FindString(secret)):] }

func spellings(secret string) []string {
	if len(secret) < pieceLength {
		return nil
	}
	found := append(unescapings(secret), strings.ReplaceAll(secret, "+", " "), strings.ReplaceAll(secret, " ", "+"))
	// Base64 works on three bytes at a time, so what comes before the credential gives it one of three spellings.
	for offset := range 3 {
		shifted := append(make([]byte, offset), secret...)
		found = append(found, base64.RawStdEncoding.EncodeToString(shifted),
			base64.RawURLEncoding.EncodeToString(shifted))
	}
	return found
}

// span is the bytes of a text from start up to end.
type span struct{ start, end int }

// Redact replaces each credential, and each piece of one, in text.
func (r *Redactor) Redact(text string) string {
	if r == nil || len(text) < r.shortest {
		return text
	}
	var echoes []span
	for l := range layersOf(text) {
		for _, found := range append(r.findWhole(l.text), r.findPieces(l.text)...) {
			echoes = append(echoes, span{l.origin(found.start), l.origin(found.end)})
		}
	}
	if len(echoes) == 0 {
		return text
	}
	slices.SortFunc(echoes, func(a, b span) int { return a.start - b.start })
	var out strings.Builder
	copied := 0
	for i, echo := range echoes {
		if i == 0 || echo.start >= copied {
			out.WriteString(text[copied:echo.start] + redacted)
		}
		copied = max(copied, echo.end)
	}
	return strings.ToValidUTF8(out.String()+text[copied:], "")
}

func (r *Redactor) findWhole(text string) []span {
	var found []span
	for _, spelling := range r.whole {
		for end := 0; ; {
			distance := strings.Index(text[end:], spelling)
			if distance < 0 {
				break
			}
			end += distance + len(spelling)
			found = append(found, span{end - len(spelling), end})
		}
	}
	return found
}

func (r *Redactor) findPieces(text string) []span {
	pieces := r.pieces()
	var found []span
	for start := 0; start+pieceLength <= len(text); start++ {
		if !pieces[text[start:start+pieceLength]] {
			continue
		}
		end := start + pieceLength
		for next := start + 1; next <= end && next+pieceLength <= len(text); next++ {
			if pieces[text[next:next+pieceLength]] {
				end = next + pieceLength
			}
		}
		if r.isTelling(text[start:end]) {
			found = append(found, span{start, end})
		}
		start = end - 1
	}
	return found
}

// isTelling asks more of a piece that reads like words, such as a domain, where a match excludes a tool.
// Not every header is a secret.
func (r *Redactor) isTelling(piece string) bool {
	if r.minMatch == minTellingLength &&
		!strings.ContainsFunc(piece, func(c rune) bool { return unicode.IsDigit(c) || unicode.IsUpper(c) }) {
		return len(piece) >= minWordyLength
	}
	return len(piece) >= r.minMatch
}
