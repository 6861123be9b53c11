package safetext

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

const (
	redacted = "[redacted]"
	// pieceLength is the shortest piece of a credential that is recognized.
	pieceLength    = 12
	minWordyLength = 24
)

// Redactor finds credentials that a backend has echoed: whole or in part, escaped in
// any style, or inside Base64. A nil Redactor finds none.
type Redactor struct {
	whole []string
	// pieces holds every run of pieceLength bytes in any spelling of a credential.
	pieces   func() map[string]bool
	minMatch int
}

func (s Secrets) redactor(minMatch int) *Redactor {
	if len(s) == 0 {
		return nil
	}
	var whole []string
	for _, secret := range s {
		if len(secret) >= minTellingLength {
			whole = append(whole, secret, url.QueryEscape(secret), base64.RawStdEncoding.EncodeToString([]byte(secret)))
		}
	}
	return &Redactor{whole: longestFirst(whole), pieces: sync.OnceValue(s.pieces), minMatch: minMatch}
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
	found := []string{secret, strings.ReplaceAll(secret, "+", " "), strings.ReplaceAll(secret, " ", "+")}
	// Base64 works on three bytes at a time, so what comes before the credential gives it one of three spellings.
	for offset := range 3 {
		shifted := append(make([]byte, offset), secret...)
		found = append(found, base64.RawStdEncoding.EncodeToString(shifted), base64.RawURLEncoding.EncodeToString(shifted))
	}
	return found
}

// Redact replaces each credential, and each piece of one, in text.
func (r *Redactor) Redact(text string) string {
	if r == nil || len(text) < r.minMatch {
		return text
	}
	for _, secret := range r.whole {
		text = strings.ReplaceAll(text, secret, redacted)
	}
	if strings.ContainsAny(text, `%\&`) {
		plain, offsets := unescape(text)
		text = r.redactPieces(text, plain, func(i int) int { return offsets[i] })
	}
	return r.redactPieces(text, text, func(i int) int { return i })
}

// redactPieces searches plain, and replaces in text. inText turns an offset in the one into an offset in the other.
func (r *Redactor) redactPieces(text, plain string, inText func(int) int) string {
	pieces := r.pieces()
	var out strings.Builder
	copied := 0
	for start := 0; start+pieceLength <= len(plain); start++ {
		if !pieces[plain[start:start+pieceLength]] {
			continue
		}
		end := start + pieceLength
		for next := start + 1; next <= end && next+pieceLength <= len(plain); next++ {
			if pieces[plain[next:next+pieceLength]] {
				end = next + pieceLength
			}
		}
		if r.isTelling(plain[start:end]) {
			out.WriteString(text[copied:inText(start)] + redacted)
			copied = inText(end)
		}
		start = end - 1
	}
	if copied == 0 {
		return text
	}
	return strings.ToValidUTF8(out.String()+text[copied:], "")
}

// isTelling asks more of a piece that reads like words, such as a domain, where a match excludes a tool. Not every header is a secret.
func (r *Redactor) isTelling(piece string) bool {
	if r.minMatch == minTellingLength && !strings.ContainsFunc(piece, func(c rune) bool { return unicode.IsDigit(c) || unicode.IsUpper(c) }) {
		return len(piece) >= minWordyLength
	}
	return len(piece) >= r.minMatch
}

// escaped matches one byte as a URL, JSON or HTML escapes it, also twice over.
var escaped = regexp.MustCompile(`(?i)%(?:25)*([0-9a-f]{2})|\\+(?:u00|x)([0-9a-f]{2})|&#x([0-9a-f]{2});|&#([0-9]{2});|\\+([/"])`)

// unescape also returns where in text each byte of the result, and its end, came from.
func unescape(text string) (plain string, offsets []int) {
	var out []byte
	copied := 0
	copyUpTo := func(end int) {
		for ; copied < end; copied++ {
			out = append(out, text[copied])
			offsets = append(offsets, copied)
		}
	}
	for {
		match := escaped.FindStringSubmatchIndex(text[copied:])
		if match == nil {
			break
		}
		start, end := copied+match[0], copied+match[1]
		copyUpTo(start)
		out = append(out, unescapeByte(escaped.FindStringSubmatch(text[start:end])))
		offsets = append(offsets, start)
		copied = end
	}
	copyUpTo(len(text))
	return string(out), append(offsets, len(text))
}

func unescapeByte(groups []string) byte {
	digits, base := groups[1]+groups[2]+groups[3], 16
	if digits == "" {
		digits, base = groups[4], 10
	}
	value, err := strconv.ParseUint(digits, base, 8)
	if err != nil {
		return groups[5][0]
	}
	return byte(value)
}
