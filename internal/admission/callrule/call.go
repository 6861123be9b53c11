package callrule

import (
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// call is the input of one evaluation.
type call struct {
	tool      string
	arguments value
	header    map[string][]string
	headers   ref.Val

	// work counts what has been decoded, which CEL's own cost does not.
	work uint64
	// doubt is set once the expression has read something that a server could read differently.
	doubt error

	// hasNulls is set once a null member has been decoded. With dropsNulls, none is.
	hasNulls, dropsNulls bool
	reading              []madeChoice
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
			c.headers = headersOf(c.header)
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
type headers struct{ traits.Mapper }

// headersOf joins repeated lines, as HTTP does, so that a header which says two things equals neither of them.
func headersOf(header map[string][]string) headers {
	joined := make(map[string]string, len(header))
	for name, lines := range header {
		if !wire.IsCredentialHeader(name) {
			joined[strings.ToLower(name)] = strings.Join(lines, ", ")
		}
	}
	return headers{types.NewStringStringMap(types.DefaultTypeAdapter, joined)}
}

func sizeOf(header map[string][]string) (size int) {
	for name, lines := range header {
		for _, line := range lines {
			size += len(name) + len(line)
		}
	}
	return size
}

func inLowerCase(key ref.Val) ref.Val {
	if name, isString := key.(types.String); isString {
		return types.String(strings.ToLower(string(name)))
	}
	return key
}

// Find implements traits.Mapper.
func (h headers) Find(key ref.Val) (ref.Val, bool) { return h.Mapper.Find(inLowerCase(key)) }

// Get implements traits.Mapper.
func (h headers) Get(key ref.Val) ref.Val { return h.Mapper.Get(inLowerCase(key)) }

// IsZeroValue implements traits.Zeroer.
func (h headers) IsZeroValue() bool { return h.Size() == types.IntZero }

// Contains implements traits.Mapper.
func (h headers) Contains(key ref.Val) ref.Val { return h.Mapper.Contains(inLowerCase(key)) }
