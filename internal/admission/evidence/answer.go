package evidence

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Answer is what is kept of a reply to a request that was delivered.
type Answer struct {
	Status, Code int
	// Broken is the reason why no whole reply came, if none did.
	Broken string
	// Result is true for any result, and Success for one without isError.
	Result, Success bool
	// Message is the error's, masked.
	Message string
	// Names are the tool names in the request.
	Names []string
	// Opened is the protocol version that an initialize opened.
	Opened string
}

// SameAs compares signatures: HTTP status, error code, and message without names and ids.
// Each is also masked with the other's names, since a tool may be named like a word of the message.
func (a Answer) SameAs(b Answer) bool {
	return a.Code != 0 && a.Status == b.Status && a.Code == b.Code &&
		Mask(a.Message, b.Names) == Mask(b.Message, a.Names)
}

// IsHeaderMismatch reports whether the answer is the refusal that the specification demands.
func (a Answer) IsHeaderMismatch() bool {
	return a.Status == wire.HeaderMismatchStatus && a.Code == wire.CodeHeaderMismatch
}

// The codes with which the protocol refuses a request before dispatch.
var refusalCodes = []int{
	wire.CodeParseError, wire.CodeInvalidRequest, wire.CodeMethodNotFound, wire.CodeInvalidParams,
	wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeUnsupportedVersion,
}

// IsJudgement tells the server's judgement of a request from a crash, a rate limit or a proxy's error.
func (a Answer) IsJudgement() bool { return a.Result || slices.Contains(refusalCodes, a.Code) }

// Summary describes the answer without the backend's own words, so that retries do not change it.
func (a Answer) Summary() string {
	status := "HTTP " + strconv.Itoa(a.Status)
	switch {
	case a.Broken != "":
		return "no reply (" + a.Broken + ")"
	case a.Result:
		return "a result"
	case a.Code != 0:
		return status + " with error " + strconv.Itoa(a.Code)
	}
	return status
}

var wordWithDigit = regexp.MustCompile(`[\w.:#-]*\d[\w.:#-]*`)

// Mask hides the tool names and IDs in a message, which differ from one call to the next.
func Mask(message string, names []string) string {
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
