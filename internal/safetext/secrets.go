package safetext

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
)

// Secrets are the credentials that were sent to a backend, and their parts, the longest first.
type Secrets []string

// With returns the set with more credentials.
func (s Secrets) With(credentials ...string) Secrets {
	s = slices.Clone(s)
	for _, credential := range credentials {
		s = append(s, parts(credential)...)
	}
	s = slices.DeleteFunc(s, func(secret string) bool { return secret == "" })
	return longestFirst(s)
}

// longestFirst sorts the texts, and drops repeats.
func longestFirst(texts []string) []string {
	slices.SortFunc(texts, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(texts)
}

// minTellingLength is that of a credential too long to occur in a tool by chance.
const minTellingLength = 16

// parts returns a header's value, and what a server may take out of it: the value after
// a scheme, the password in Basic credentials or in a URL, and the values of cookies.
func parts(credential string) []string {
	scheme, afterScheme, _ := strings.Cut(credential, " ")
	found := []string{credential, afterScheme}
	if decoded, err := base64.StdEncoding.DecodeString(afterScheme); err == nil && strings.EqualFold(scheme, "Basic") {
		user, password, _ := strings.Cut(string(decoded), ":")
		found = append(found, string(decoded), cmp.Or(password, user))
	}
	if address, err := url.Parse(credential); err == nil && address.User != nil {
		password, _ := address.User.Password()
		found = append(found, password)
	}
	for pair := range strings.SplitSeq(credential, ";") {
		if _, value, _ := strings.Cut(pair, "="); len(value) >= minTellingLength {
			found = append(found, strings.Trim(value, `" `))
		}
	}
	return found
}

// Redact removes every trace of the credentials from a message, however short they are.
// Call it before cutting the text.
func (s Secrets) Redact(text string) string {
	return s.redactor(pieceLength).Redact(text)
}

// ForDefinitions returns a redactor that removes only what is too long to occur by chance,
// since a match excludes the tool. It is nil if there are no such credentials.
func (s Secrets) ForDefinitions() *Redactor {
	telling := slices.DeleteFunc(slices.Clone(s), func(secret string) bool { return len(secret) < minTellingLength })
	return telling.redactor(minTellingLength)
}
