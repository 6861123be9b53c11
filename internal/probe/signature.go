package probe

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
)

// answer is a reply, with the tool names in its request.
type answer struct {
	*mcpclient.Reply
	names []string
}

// sameAs compares signatures: HTTP status, error code, and message without names and ids.
// The names of both are masked in both, since a tool may be named like a word of the message.
func (a answer) sameAs(b answer) bool {
	if a.Error == nil || b.Error == nil || a.Status != b.Status || a.Code() != b.Code() {
		return false
	}
	names := slices.Concat(a.names, b.names)
	slices.SortFunc(names, func(x, y string) int { return len(y) - len(x) })
	return mask(a.Error.Message, names) == mask(b.Error.Message, names)
}

func (a answer) isHeaderMismatch() bool {
	return a.Status == http.StatusBadRequest && a.Code() == mcpclient.CodeHeaderMismatch
}

var wordWithDigit = regexp.MustCompile(`[\w.:-]*\d[\w.:-]*`)

func mask(message string, names []string) string {
	for _, name := range names {
		message = replaceWhole(message, name, "0")
	}
	return wordWithDigit.ReplaceAllString(message, "#")
}

// replaceWhole replaces name where it is not part of a longer word.
func replaceWhole(text, name, replacement string) string {
	isLetter := func(i int) bool { return i >= 0 && i < len(text) && text[i]|0x20 >= 'a' && text[i]|0x20 <= 'z' }
	var out strings.Builder
	for i := 0; i < len(text); {
		if name != "" && strings.HasPrefix(text[i:], name) && !isLetter(i-1) && !isLetter(i+len(name)) {
			out.WriteString(replacement)
			i += len(name)
		} else {
			out.WriteByte(text[i])
			i++
		}
	}
	return out.String()
}
