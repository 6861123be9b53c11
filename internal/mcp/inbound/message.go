// Package inbound reads the JSON-RPC messages that a caller sends, so that no server can read them differently.
package inbound

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/strictjson"
)

// Message is what the guard needs of one JSON-RPC message.
type Message struct {
	// ID is nil for a notification.
	ID []byte
	// Method is empty for a response.
	Method string
	// Name, URI and TaskID are the members of params that Mcp-Name may mirror. Each is nil unless it is a string.
	Name, URI, TaskID *string
	// Arguments is params.arguments as it was sent, or nil.
	Arguments []byte
	// members are those of Arguments, unless there are more than MaxMembers.
	members []member
	// Version is the protocol version in params._meta, if any.
	Version string
	// TraceParent is the W3C trace context in params._meta, if any.
	TraceParent string
}

type member struct{ key, value []byte }

// MaxMembers bounds the arguments that a Message keeps apart.
const MaxMembers = 100

// The errors of ReadMessages are fixed texts, so that none can quote a value.
var (
	errLongField    = errors.New("the id, the method or the protocol version is over the limit of 1 KiB")
	errLongBatch    = errors.New("the batch is over the limit of 1,000 messages")
	ErrNotJSONRPC   = errors.New("the body is not a JSON-RPC 2.0 message, or a batch of them")
	errAmbiguousKey = errors.New(
		"params has a key that differs from name, arguments, uri or _meta only in case or punctuation")
	ErrAmbiguous   = errors.New("the method or the name could be read in more than one way")
	errInvalidCall = errors.New("a tools/call needs an id, a name that is a string, and arguments that are an object")
)

// ReadMessages reads the body of a request. It refuses whatever another parser could read differently.
// With errInvalidCall, it returns a single call all the same, so that the refusal can carry its ID.
func ReadMessages(body []byte) (messages []Message, isBatch bool, err error) {
	err = strictjson.Read(body, func(r *strictjson.Reader) error {
		readOne := func() error {
			if len(messages) == MaxBatch {
				return errLongBatch
			}
			messages = append(messages, Message{})
			return messages[len(messages)-1].read(r)
		}
		isBatch = r.Peek() == '['
		if isBatch {
			return r.Elements(readOne)
		}
		return readOne()
	})
	switch {
	case errors.Is(err, errInvalidCall) && !isBatch:
		return messages, false, err
	case errors.As(err, new(strictjson.Error)):
		return nil, false, fmt.Errorf("the body %w", err)
	case err != nil:
		return nil, false, err
	case len(messages) == 0:
		return nil, false, ErrNotJSONRPC
	}
	return messages, isBatch, nil
}

// MaxBatch keeps a body of tiny messages from costing many times its size.
const MaxBatch = 1000

func (m *Message) read(r *strictjson.Reader) error {
	if r.Peek() != '{' {
		return cmp.Or(r.Skip(), ErrNotJSONRPC)
	}
	var version, method *string
	var hasMethod, isResponse bool
	err := r.Members(func(key []byte) (err error) {
		switch string(key) {
		case "jsonrpc":
			version, err = r.Text()
		case "id":
			m.ID, err = r.Value()
		case "method":
			hasMethod = true
			method, err = r.Text()
		case "params":
			err = m.readParams(r)
		case "result", "error":
			isResponse = true
			err = r.Skip()
		default: // which covers these keys in another case
			err = ErrNotJSONRPC
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case version == nil || *version != "2.0", hasMethod == isResponse, hasMethod && (method == nil || *method == ""):
		return ErrNotJSONRPC
	case hasMethod:
		m.Method = *method
	}
	return m.validate()
}

func (m *Message) readParams(r *strictjson.Reader) error {
	if r.Peek() != '{' {
		return r.Skip()
	}
	return r.Members(func(text []byte) (err error) {
		switch key := string(text); {
		case key == "name":
			m.Name, err = r.Text()
		case key == "uri":
			m.URI, err = r.Text()
		case key == "taskId":
			m.TaskID, err = r.Text()
		case key == "arguments":
			err = m.readArguments(r)
		case key == "_meta":
			err = m.readMeta(r)
		case Resembles(key, "name", "arguments", "uri"), strings.EqualFold(key, "_meta"):
			err = errAmbiguousKey
		default:
			err = r.Skip()
		}
		return err
	})
}

func (m *Message) readArguments(r *strictjson.Reader) (err error) {
	if r.Peek() != '{' {
		m.Arguments, err = r.Value()
		return err
	}
	rest := r.Rest()
	err = r.Members(func(key []byte) error {
		value, err := r.Value()
		if len(m.members) <= MaxMembers {
			m.members = append(m.members, member{key, value})
		}
		return err
	})
	m.Arguments = rest[:len(rest)-len(r.Rest())]
	return err
}

// ArgumentsLike returns the arguments, perhaps without those that are not wanted.
// That spares the check of headers a second reading of them.
func (m *Message) ArgumentsLike(isWanted func(key string) bool) []byte {
	if len(m.members) == 0 || len(m.members) > MaxMembers {
		return m.Arguments
	}
	kept := append(make([]byte, 0, 128), '{')
	for _, member := range m.members {
		if !isWanted(string(member.key)) {
			continue
		}
		if len(kept) > 1 {
			kept = append(kept, ',')
		}
		kept, _ = jsontext.AppendQuote(kept, member.key) // the reader has made it valid
		kept = append(append(kept, ':'), member.value...)
	}
	return append(kept, '}')
}

func (m *Message) readMeta(r *strictjson.Reader) error {
	if r.Peek() != '{' {
		return r.Skip()
	}
	return r.Members(func(key []byte) error {
		var field *string
		switch string(key) {
		case "io.modelcontextprotocol/protocolVersion":
			field = &m.Version
		case "traceparent":
			field = &m.TraceParent
		default:
			return r.Skip()
		}
		text, err := r.Text()
		if text != nil {
			*field = *text
		}
		return err
	})
}

// MaxFieldBytes bounds what the guard keeps of a message while it waits for the reply.
const MaxFieldBytes = 1 << 10

var (
	judgedMethods = []string{
		wire.Tool.GetMethod,
		wire.Tool.ListMethod,
		wire.Prompt.GetMethod,
		wire.View.GetMethod,
		wire.Skill.GetMethod,
	}
	judgedWords = strings.Fields(strings.ReplaceAll(strings.Join(judgedMethods, " "), "/", ""))
)

func (m *Message) validate() error {
	if max(len(m.ID), len(m.Method), len(m.Version)) > MaxFieldBytes {
		return errLongField
	}
	if m.Method != wire.Tool.GetMethod {
		if !slices.Contains(judgedMethods, m.Method) && Resembles(m.Method, judgedWords...) {
			return ErrAmbiguous
		}
		return nil
	}
	hasArguments := len(m.Arguments) == 0 || m.Arguments[0] == '{' || m.Arguments[0] == 'n'
	if !hasKindOfID(m.ID) || m.Name == nil || !hasArguments {
		return errInvalidCall
	}
	if strings.ContainsRune(*m.Name, utf8.RuneError) { // it may stand for a lone surrogate
		return ErrAmbiguous
	}
	return nil
}

// IsID reports whether a text is a JSON string or number.
func IsID(text jsontext.Value) bool { return hasKindOfID(text) && text.IsValid(AllowLoneSurrogates) }

func hasKindOfID(text jsontext.Value) bool { return text.Kind() == '"' || text.Kind() == '0' }

// AllowLoneSurrogates is for text that has been read. They are harmless, and JavaScript sends one whenever it
// cuts a string short.
var AllowLoneSurrogates = jsontext.AllowInvalidUTF8(true)

// Resembles reports whether a lenient parser could take text for one of the words. Such parsers
// ignore case, underscores, hyphens or spaces, or end a string at its first NUL.
func Resembles(text string, words ...string) bool {
	text, _, _ = strings.Cut(text, "\x00")
	letters := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(unicode.ToUpper(r))
		}
		return -1
	}, text)
	return slices.Contains(words, letters)
}
