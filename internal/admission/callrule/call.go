package callrule

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// call is the input of one evaluation.
type call struct {
	tool      string
	arguments value
	header    map[string][]string
	headers   ref.Val

	soughtKeys soughtKeys
	// otherSpellings is how many more evaluations the keys ask for, and spelling says which of them this is, if any.
	otherSpellings, spelling int

	// work counts what has been decoded, which CEL's own cost does not.
	work uint64
	// doubt is set once the expression has read something that a server could read differently.
	doubt error

	// hasNulls is set once a null member has been decoded. With dropsNulls, none is.
	hasNulls, dropsNulls bool
	reading              []madeChoice
	// counts are by the IDs of their fields.
	counts      map[string]*choice
	lastFieldID uint32
}

// ResolveName implements interpreter.Activation.
func (c *call) ResolveName(name string) (any, bool) {
	switch name {
	case expression.ToolVariable:
		return types.String(c.tool), true
	case expression.ArgumentsVariable:
		c.arguments.call = c
		return c.arguments.Decode(), true
	case expression.HeadersVariable:
		if c.headers == nil {
			c.headers = c.newHeaders()
		}
		return c.headers, true
	case expression.ReadingsVariable:
		return c, true
	}
	return nil, false
}

// Parent implements interpreter.Activation.
func (*call) Parent() interpreter.Activation { return nil }

// headers has its names in lower case, and finds them in any.
type headers struct {
	traits.Mapper
	call *call
}

// newHeaders joins repeated lines, as HTTP does, so that a header which says two things equals neither of them.
func (c *call) newHeaders() headers {
	joined := make(map[string]string, len(c.header))
	for name, lines := range c.header {
		if !wire.IsCredentialHeader(name) {
			joined[strings.ToLower(name)] = strings.Join(lines, ", ")
		}
	}
	return headers{types.NewStringStringMap(types.DefaultTypeAdapter, joined), c}
}

func sizeOf(header map[string][]string) (size int) {
	for name, lines := range header {
		for _, line := range lines {
			size += len(name) + len(line)
		}
	}
	return size
}

const errHopHeader expression.Refusal = "Connection names a header that it reads, so the server would not get that"

// connectionOptions are what ordinary clients name in Connection. They say nothing to a server's tools.
var connectionOptions = []string{"close", "http2-settings", "keep-alive", "te", "upgrade"}

// nameOf returns a key in lower case. It doubts the call if a proxy would remove that header.
func (h headers) nameOf(key ref.Val) ref.Val {
	name, isString := key.(types.String)
	if !isString {
		return key
	}
	lower := strings.ToLower(string(name))
	isNamed := httpguts.HeaderValuesContainsToken(h.call.header["Connection"], lower)
	if isNamed && !slices.Contains(connectionOptions, lower) {
		h.call.doubt = cmp.Or[error](h.call.doubt, errHopHeader)
	}
	return types.String(lower)
}

// Find implements traits.Mapper.
func (h headers) Find(key ref.Val) (ref.Val, bool) { return h.Mapper.Find(h.nameOf(key)) }

// Get implements traits.Mapper.
func (h headers) Get(key ref.Val) ref.Val { return h.Mapper.Get(h.nameOf(key)) }

// IsZeroValue implements traits.Zeroer.
func (h headers) IsZeroValue() bool { return h.Size() == types.IntZero }

// Contains implements traits.Mapper.
func (h headers) Contains(key ref.Val) ref.Val { return h.Mapper.Contains(h.nameOf(key)) }
