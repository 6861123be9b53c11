package probe

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// answer is what is kept of a reply to a request that was delivered.
type answer struct {
	status, code int
	// broken is the reason why no whole reply came, if none did.
	broken string
	// result holds for any result, and success for one without isError.
	result, success bool
	// message is the error's, masked. names are the tool names in the request.
	message string
	names   []string
	// opened is the protocol version that an initialize opened.
	opened string
}

// sameAs compares signatures: HTTP status, error code, and message without names and ids.
// Each is also masked with the other's names, since a tool may be named like a word of the message.
func (a answer) sameAs(b answer) bool {
	return a.code != 0 && a.status == b.status && a.code == b.code && mask(a.message, b.names) == mask(b.message, a.names)
}

func (a answer) isHeaderMismatch() bool {
	return a.status == http.StatusBadRequest && a.code == wire.CodeHeaderMismatch
}

// The codes with which the protocol refuses a request before dispatch.
var refusalCodes = []int{
	wire.CodeParseError, wire.CodeInvalidRequest, wire.CodeMethodNotFound, wire.CodeInvalidParams,
	wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeUnsupportedVersion,
}

// isJudgement tells the server's judgement of a request from a crash, a rate limit or a proxy's error.
func (a answer) isJudgement() bool { return a.result || slices.Contains(refusalCodes, a.code) }

// summary describes the answer without the backend's own words, so that retries do not change it.
func (a answer) summary() string {
	status := "HTTP " + strconv.Itoa(a.status)
	switch {
	case a.broken != "":
		return "no reply (" + a.broken + ")"
	case a.result:
		return "a result"
	case a.code != 0:
		return status + " with error " + strconv.Itoa(a.code)
	}
	return status
}

var wordWithDigit = regexp.MustCompile(`[\w.:#-]*\d[\w.:#-]*`)

func mask(message string, names []string) string {
	for _, name := range slices.SortedFunc(slices.Values(names), func(a, b string) int { return len(b) - len(a) }) {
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
