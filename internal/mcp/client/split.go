package client

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// The functions here cut JSON into slices of the input. Decoding a whole listing
// would copy it, and would let one malformed tool spoil the rest.

func newDecoder(data []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(data), canonical.Lenient...)
}

func nextValue(decoder *jsontext.Decoder, data []byte) ([]byte, error) {
	value, err := decoder.ReadValue()
	end := int(decoder.InputOffset())
	return data[end-len(value) : end : end], err
}

func isNull(value []byte) bool { return value == nil || string(value) == "null" }

// closes reports whether the closing bracket, and nothing else, is left.
func closes(decoder *jsontext.Decoder) bool {
	_, err := decoder.ReadToken()
	_, after := decoder.ReadToken()
	return err == nil && errors.Is(after, io.EOF)
}

// members returns the named members of a JSON object.
func members(data []byte, names ...string) (map[string][]byte, bool) {
	decoder := newDecoder(data)
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, false
	}
	found := map[string][]byte{}
	for decoder.PeekKind() == '"' {
		key, err := decoder.ReadToken()
		if err != nil {
			return nil, false
		}
		name := key.String()
		value, err := nextValue(decoder, data)
		if err != nil {
			return nil, false
		}
		if slices.Contains(names, name) {
			found[name] = value
		}
	}
	return found, closes(decoder)
}

var errNoToolsArray = failure.New(failure.NotMCP,
	`The server answered tools/list with a result that has no "tools" array. Make it return {"tools": [...]}, `+
		`and not the array alone.`)

func tooManyTools() error {
	return failure.New(failure.TooManyTools,
		"The listing is over the limit of 5,000 tools. "+
			"Split the server, or give mcpadmit credentials that see fewer tools.")
}

// splitTools returns the elements of a tools array; null has none.
func splitTools(data []byte) ([][]byte, error) {
	if string(data) == "null" {
		return nil, nil
	}
	decoder := newDecoder(data)
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '[' {
		return nil, errNoToolsArray
	}
	var tools [][]byte
	for decoder.PeekKind() != ']' {
		tool, err := nextValue(decoder, data)
		if err != nil {
			return nil, errNoToolsArray
		}
		tools = append(tools, tool)
		if len(tools) > wire.MaxTools {
			return nil, tooManyTools()
		}
	}
	return tools, nil
}

func checkDepth(data []byte) error {
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
			if depth > wire.MaxJSONLevels {
				return failure.New(failure.ListingTooDeep,
					"The listing is over the limit of 1,000 JSON levels. Flatten the deepest tool definition.")
			}
		case '}', ']':
			depth--
		}
	}
	return nil
}
