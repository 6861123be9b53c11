package guard

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// The methods that the guard acts on.
const (
	methodCall   = "tools/call"
	methodList   = "tools/list"
	methodListen = "subscriptions/listen"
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
	// Version is the protocol version in params._meta, if any.
	Version string
}

// The errors of ReadMessages are fixed texts, so that none can quote a value.
var (
	errNotJSON      = errors.New("the body is not valid JSON in UTF-8")
	errKeyTwice     = errors.New("an object in the body has the same key twice")
	errLongField    = errors.New("the id, the method or the protocol version is over the limit of 1 KiB")
	errLongBatch    = errors.New("the batch is over the limit of 1,000 messages")
	errNotJSONRPC   = errors.New("the body is not a JSON-RPC 2.0 message, or a batch of them")
	errAmbiguousKey = errors.New(
		"params has a key that differs from name, arguments, uri or _meta only in case or punctuation")
	errAmbiguous   = errors.New("the method or the name could be read in more than one way")
	errInvalidCall = errors.New("a tools/call needs an id, a name that is a string, and arguments that are an object")
)

func syntaxError(err error) error {
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return errKeyTwice
	}
	return errNotJSON
}

// A lone surrogate is harmless in an argument, and JavaScript sends one whenever it cuts a string short.
var allowLoneSurrogates = jsontext.AllowInvalidUTF8(true)

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// ReadMessages reads the body of a request. It refuses whatever another parser could read differently.
// With errInvalidCall, it returns a single call all the same, so that the refusal can carry its ID.
func ReadMessages(body []byte) (messages []Message, isBatch bool, err error) {
	if !utf8.Valid(body) {
		return nil, false, errNotJSON
	}
	decoder, _ := decoders.Get().(*jsontext.Decoder)
	decoder.Reset(bytes.NewBuffer(body), allowLoneSurrogates)
	defer func() {
		decoder.Reset(&bytes.Buffer{})
		decoders.Put(decoder)
	}()

	r := reader{decoder, body}
	isBatch = decoder.PeekKind() == '['
	if isBatch {
		messages, err = r.batch()
	} else {
		messages = make([]Message, 1)
		err = r.message(&messages[0])
	}
	if errors.Is(err, errInvalidCall) {
		return messages, false, err
	}
	if err != nil {
		return nil, false, err
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, false, errNotJSON
	}
	return messages, isBatch, nil
}

type reader struct {
	*jsontext.Decoder
	body []byte
}

// maxBatch keeps a body of tiny messages from costing many times its size.
const maxBatch = 1000

func (r reader) batch() ([]Message, error) {
	_, _ = r.ReadToken() // PeekKind has seen it
	var messages []Message
	for r.PeekKind() != ']' {
		var m Message
		if err := r.message(&m); err != nil {
			return nil, err
		}
		messages = append(messages, m)
		if len(messages) > maxBatch {
			return nil, errLongBatch
		}
	}
	if _, err := r.ReadToken(); err != nil || len(messages) == 0 {
		return nil, errNotJSONRPC
	}
	return messages, nil
}

// value returns the next value as a part of the body, which outlasts the decoder's own buffer.
func (r reader) value() ([]byte, error) {
	value, err := r.ReadValue()
	if err != nil {
		return nil, syntaxError(err)
	}
	end := int(r.InputOffset())
	return r.body[end-len(value) : end], nil
}

// text returns the next value if it is a string, and otherwise skips it.
func (r reader) text() (*string, error) {
	if r.PeekKind() != '"' {
		_, err := r.value()
		return nil, err
	}
	token, err := r.ReadToken()
	if err != nil {
		return nil, errNotJSON
	}
	return new(token.String()), nil
}

// members calls read for each member of the object that comes next. read must consume the member's value.
func (r reader) members(read func(key string) error) error {
	_, _ = r.ReadToken() // the caller has seen that it opens an object
	for r.PeekKind() != '}' {
		key, err := r.ReadToken()
		if err != nil {
			return syntaxError(err)
		}
		if err := read(key.String()); err != nil {
			return err
		}
	}
	if _, err := r.ReadToken(); err != nil {
		return errNotJSON
	}
	return nil
}

func (r reader) message(m *Message) error {
	if r.PeekKind() != '{' {
		if _, err := r.value(); err != nil {
			return err
		}
		return errNotJSONRPC
	}
	var version, method *string
	var hasMethod, isResponse bool
	err := r.members(func(key string) (err error) {
		switch key {
		case "jsonrpc":
			version, err = r.text()
		case "id":
			m.ID, err = r.value()
		case "method":
			hasMethod = true
			method, err = r.text()
		case "params":
			err = r.params(m)
		case "result", "error":
			isResponse = true
			_, err = r.value()
		default: // which covers these keys in another case
			err = errNotJSONRPC
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case version == nil || *version != "2.0", hasMethod == isResponse, hasMethod && (method == nil || *method == ""):
		return errNotJSONRPC
	case hasMethod:
		m.Method = *method
	}
	return m.validate()
}

func (r reader) params(m *Message) error {
	if r.PeekKind() != '{' {
		_, err := r.value()
		return err
	}
	return r.members(func(key string) (err error) {
		switch {
		case key == "name":
			m.Name, err = r.text()
		case key == "uri":
			m.URI, err = r.text()
		case key == "taskId":
			m.TaskID, err = r.text()
		case key == "arguments":
			m.Arguments, err = r.value()
		case key == "_meta":
			err = r.meta(m)
		case resembles(key, "name", "arguments", "uri"), strings.EqualFold(key, "_meta"):
			err = errAmbiguousKey
		default:
			_, err = r.value()
		}
		return err
	})
}

func (r reader) meta(m *Message) error {
	if r.PeekKind() != '{' {
		_, err := r.value()
		return err
	}
	return r.members(func(key string) error {
		if key != "io.modelcontextprotocol/protocolVersion" {
			_, err := r.value()
			return err
		}
		version, err := r.text()
		if version != nil {
			m.Version = *version
		}
		return err
	})
}

// maxFieldBytes bounds what the guard keeps of a message while it waits for the reply.
const maxFieldBytes = 1 << 10

func (m *Message) validate() error {
	if max(len(m.ID), len(m.Method), len(m.Version)) > maxFieldBytes {
		return errLongField
	}
	if m.Method != methodCall {
		if m.Method != methodList && resembles(m.Method, "toolscall", "toolslist") {
			return errAmbiguous
		}
		return nil
	}
	hasID := len(m.ID) > 0 && strings.IndexByte(`"-0123456789`, m.ID[0]) >= 0
	hasArguments := len(m.Arguments) == 0 || m.Arguments[0] == '{' || m.Arguments[0] == 'n'
	if !hasID || m.Name == nil || !hasArguments {
		return errInvalidCall
	}
	if strings.ContainsRune(*m.Name, utf8.RuneError) { // it may stand for a lone surrogate
		return errAmbiguous
	}
	return nil
}

// resembles reports whether a lenient parser could take text for one of the words. Such parsers
// ignore case, underscores, hyphens or spaces, or end a string at its first NUL.
func resembles(text string, words ...string) bool {
	text, _, _ = strings.Cut(text, "\x00")
	letters := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(unicode.ToUpper(r))
		}
		return -1
	}, text)
	return slices.Contains(words, letters)
}
