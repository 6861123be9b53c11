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

// With returns the set with more credentials, and with their parts.
func (s Secrets) With(credentials ...string) Secrets {
	s = slices.Clone(s)
	for _, credential := range credentials {
		for _, value := range parts(credential) {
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

// parts returns a header's value, and what a server may take out of it: the value
// after a scheme, the password in Basic credentials, and the values of cookies.
func parts(credential string) []string {
	scheme, afterScheme, _ := strings.Cut(credential, " ")
	found := []string{credential, afterScheme}
	if decoded, err := base64.StdEncoding.DecodeString(afterScheme); err == nil && strings.EqualFold(scheme, "Basic") {
		user, password, _ := strings.Cut(string(decoded), ":")
		found = append(found, string(decoded), cmp.Or(password, user))
	}
	for pair := range strings.SplitSeq(credential, ";") {
		if _, value, _ := strings.Cut(pair, "="); len(value) >= minTellingLength {
			found = append(found, strings.Trim(value, `" `))
		}
	}
	return found
}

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
