package client

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// The functions here cut JSON into slices of the input. Decoding a whole listing
// would copy it, and would let one malformed tool spoil the rest.

func isNull(value []byte) bool { return value == nil || string(value) == "null" }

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
	tools, isWhole := jsonscan.Elements(data, wire.MaxTools)
	switch {
	case len(tools) > wire.MaxTools:
		return nil, tooManyTools()
	case isWhole, string(data) == "null":
		return tools, nil
	case !bytes.HasPrefix(data, []byte("[")):
		return nil, errNoToolsArray
	}
	return nil, failure.New(failure.NotMCP,
		"The array of tools is not valid JSON after its first %d entries. Write it with a JSON library.", len(tools))
}

// syntaxErrorIn returns nil if the first value of a text is JSON.
func syntaxErrorIn(data []byte) *jsontext.SyntacticError {
	err := jsontext.NewDecoder(bytes.NewBuffer(data), canonical.Lenient...).SkipValue()
	invalid, _ := errors.AsType[*jsontext.SyntacticError](err)
	return invalid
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
