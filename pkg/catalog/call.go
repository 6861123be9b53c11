package catalog

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// ParamHeaderPrefix precedes the name of a mirrored argument.
const ParamHeaderPrefix = wire.ParamHeaderPrefix

// CodeHeaderMismatch is the JSON-RPC error to send, with HTTP 400, for ErrHeaderMismatch.
const CodeHeaderMismatch = wire.CodeHeaderMismatch

// The errors that CheckCall wraps.
var (
	ErrNotAdmitted    = errors.New("tool is not admitted")
	ErrHeaderMismatch = errors.New("header mismatch")
)

// CheckCall returns nil if the tool is admitted and the request's Mcp-Param headers agree with
// arguments, the raw params.arguments of a tools/call. Headers that the tool does not declare are
// ignored, as the specification asks. If the tool has alternatives, the call needs the headers of one definition,
// and may contradict none.
//
// The error never quotes a value.
func (c *Catalog) CheckCall(name string, header http.Header, arguments []byte) error {
	return c.checkCall(name, header, arguments, true)
}

// CheckLegacyCall is CheckCall for protocols before 2026-07-28, whose clients send no Mcp-Param
// headers. A header may be missing, but one that is present must agree with its argument.
func (c *Catalog) CheckLegacyCall(name string, header http.Header, arguments []byte) error {
	return c.checkCall(name, header, arguments, false)
}

func (c *Catalog) checkCall(name string, header http.Header, arguments []byte, requireHeaders bool) error {
	tool, ok := c.Tool(name)
	if !ok {
		return fmt.Errorf("%w: %q", ErrNotAdmitted, name)
	}
	trimmed := bytes.TrimSpace(arguments)
	// Some servers parse a string again, and would find arguments in it that were not compared.
	if len(trimmed) > 0 && trimmed[0] != '{' && string(trimmed) != "null" {
		return fmt.Errorf("%w: the arguments are not an object", ErrHeaderMismatch)
	}
	definitions := [][]Header{tool.Headers}
	for _, alternative := range tool.Alternatives {
		definitions = append(definitions, alternative.Headers)
	}
	compared := slices.DeleteFunc(slices.Concat(definitions...), func(h Header) bool {
		return !requireHeaders && len(h.linesIn(header)) == 0
	})
	if len(compared) == 0 {
		return nil
	}
	sent := call{header: header, declared: compared}
	if len(arguments) > 0 {
		var err error
		// With a key twice, the backend might read the value that was not compared.
		if sent.arguments, err = parseMirrored(arguments, compared); err != nil {
			return fmt.Errorf("%w: %w", ErrHeaderMismatch, err)
		}
	}
	for _, declared := range compared {
		if problem := sent.compare(declared); problem != "" {
			return declared.mismatch(problem)
		}
	}
	// The caller may have listed any one of the definitions.
	if requireHeaders && !slices.ContainsFunc(definitions, sent.hasAll) {
		lacking := tool.Headers[slices.IndexFunc(tool.Headers, sent.lacks)]
		_, problem := sent.argumentOf(lacking)
		return lacking.mismatch(cmp.Or(problem, "is missing"))
	}
	return nil
}

func (h Header) linesIn(header http.Header) []string {
	return header.Values(ParamHeaderPrefix + h.Name)
}

func (h Header) mismatch(problem string) error {
	return fmt.Errorf("%w: %s%s %s", ErrHeaderMismatch, ParamHeaderPrefix, h.Name, problem)
}

// call is what a caller sent, and the headers that any admitted definition of the tool declares.
type call struct {
	header    http.Header
	arguments any
	declared  []Header
}

// argumentOf returns nil for an argument that is absent, or that is in the place of another definition's.
func (c call) argumentOf(h Header) (argument any, problem string) {
	argument = c.arguments
	for level, property := range h.Path {
		object, isObject := argument.(map[string]any)
		isParent := func(other []string) bool { return slices.Equal(other, h.Path[:level]) }
		if !isObject && argument != nil && !c.comparesToo(h, isParent) {
			return nil, "has an argument whose parent is not an object"
		}
		for key := range object {
			isSpelledSo := func(other []string) bool {
				return slices.EqualFunc(other, h.Path, strings.EqualFold) &&
					slices.Equal(other[:level], h.Path[:level]) && other[level] == key
			}
			// Go's encoding/json, for one, would take this key for the argument.
			if key != property && strings.EqualFold(key, property) && !c.comparesToo(h, isSpelledSo) {
				return nil, "has an argument whose name differs only in case"
			}
		}
		argument = object[property]
	}
	isChild := func(other []string) bool {
		return len(other) > len(h.Path) && slices.Equal(other[:len(h.Path)], h.Path)
	}
	if _, isObject := argument.(map[string]any); isObject && c.comparesToo(h, isChild) {
		return nil, ""
	}
	return argument, ""
}

// comparesToo reports whether a header is sent, and some definition ties it to a path that matches.
func (c call) comparesToo(h Header, matches func(path []string) bool) bool {
	return len(h.linesIn(c.header)) > 0 && slices.ContainsFunc(c.declared, func(other Header) bool {
		return strings.EqualFold(other.Name, h.Name) && matches(other.Path)
	})
}

// lacks reports whether a header is not sent, although some server may find its argument.
func (c call) lacks(h Header) bool {
	if len(h.linesIn(c.header)) > 0 {
		return false
	}
	argument, problem := c.argumentOf(h)
	return argument != nil || problem != ""
}

func (c call) hasAll(headers []Header) bool { return !slices.ContainsFunc(headers, c.lacks) }

// compare requires that a header mirrors some argument, and each argument that any definition ties it to.
func (c call) compare(h Header) (problem string) {
	lines := h.linesIn(c.header)
	if len(lines) == 0 {
		return ""
	}
	argument, problem := c.argumentOf(h)
	if problem != "" {
		return problem
	}
	value, isWellFormed := DecodeHeaderValue(lines[0])
	hasArgument, matches := argument != nil, false
	for _, other := range c.declared {
		switch {
		case !strings.EqualFold(other.Name, h.Name):
		case slices.Equal(other.Path, h.Path):
			matches = matches || mirrors(value, argument, other.Type)
		default:
			otherArgument, _ := c.argumentOf(other)
			hasArgument = hasArgument || otherArgument != nil
		}
	}
	switch {
	case len(lines) > 1:
		return "is repeated"
	case !hasArgument:
		return "is set, but its argument is absent"
	case !isWellFormed:
		return "is malformed"
	case argument != nil && !matches:
		return "does not match its argument"
	}
	return ""
}

var decimal = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?$`)

const maxSafeInteger = 1<<53 - 1

// maxNumberLength is ample for a safe integer. An exponent of a million digits takes seconds to read.
const maxNumberLength = 100

func mirrors(value string, argument any, kind string) bool {
	switch argument := argument.(type) {
	case string:
		return kind == "string" && value == argument
	case bool:
		return kind == "boolean" && value == strconv.FormatBool(argument)
	case json.Number:
		if len(argument) > maxNumberLength || len(value) > maxNumberLength {
			return false
		}
		exact := canonical.Number(string(argument))
		integer, err := strconv.ParseInt(exact, 10, 64)
		return kind == "integer" && err == nil && integer >= -maxSafeInteger && integer <= maxSafeInteger &&
			decimal.MatchString(value) && canonical.Number(value) == exact
	}
	return false
}

const base64Prefix, base64Suffix = "=?base64?", "?="

func cutBase64(value string) (encoded string, ok bool) {
	encoded, ok = strings.CutPrefix(value, base64Prefix)
	if ok {
		return strings.CutSuffix(encoded, base64Suffix)
	}
	return "", false
}

func isPlain(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return (r < ' ' || r > '~') && r != '\t' })
}

// EncodeHeaderValue returns text as it is sent in Mcp-Name or an Mcp-Param header.
func EncodeHeaderValue(text string) string {
	looksEncoded := strings.HasPrefix(text, base64Prefix) && strings.HasSuffix(text, base64Suffix)
	if isPlain(text) && !looksEncoded && strings.Trim(text, " \t") == text {
		return text
	}
	return base64Prefix + base64.StdEncoding.EncodeToString([]byte(text)) + base64Suffix
}

// DecodeHeaderValue undoes EncodeHeaderValue, and reports whether the value is well formed.
func DecodeHeaderValue(value string) (string, bool) {
	encoded, ok := cutBase64(value)
	if !ok {
		return value, isPlain(value)
	}
	text, err := base64.StdEncoding.Strict().DecodeString(encoded)
	return string(text), err == nil && isPlain(value) && utf8.Valid(text)
}
