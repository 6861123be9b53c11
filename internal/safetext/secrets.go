package safetext

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
)

// Secrets are the credentials that were sent to a backend, in the spellings in which it may echo them.
type Secrets []string

// With returns the set with more credentials. Of "Scheme value", the value counts alone too.
func (s Secrets) With(credentials ...string) Secrets {
	s = slices.Clone(s)
	for _, credential := range credentials {
		_, afterScheme, _ := strings.Cut(credential, " ")
		for _, value := range []string{credential, afterScheme} {
			if value != "" {
				s = append(s, value)
			}
			// The encodings of a short value would be long enough to pass for a credential.
			if len(value) >= minTellingLength {
				s = append(s, url.QueryEscape(value), base64.RawStdEncoding.EncodeToString([]byte(value)))
			}
		}
	}
	// Longest first, so that a credential inside another leaves no remainder.
	slices.SortFunc(s, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(s)
}

const minTellingLength = 16

// Telling returns the credentials that are too long to occur in a tool by chance.
func (s Secrets) Telling() Secrets {
	return slices.DeleteFunc(slices.Clone(s), func(secret string) bool { return len(secret) < minTellingLength })
}

// Redact replaces each credential in text. Call it before cutting text, or a prefix survives.
func (s Secrets) Redact(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, "[redacted]")
	}
	return text
}
