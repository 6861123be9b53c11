package client

import (
	"bytes"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// The functions here cut JSON into slices of the input. Decoding a whole listing
// would copy it, and would let one malformed tool spoil the rest.

func isNull(value []byte) bool { return value == nil || string(value) == "null" }

func tooManyItems(kind *wire.Kind) error {
	return failure.New(
		failure.TooManyTools,
		"The listing is over the limit of %d %ss. Split the server, or give mcpadmit credentials that see fewer of them.",
		kind.MaxItems,
		kind.Name,
	)
}

// splitItems returns the elements of a list's array; null has none.
func splitItems(kind *wire.Kind, data []byte) ([][]byte, error) {
	items, isWhole := jsonscan.Elements(data, kind.MaxItems)
	switch {
	case len(items) > kind.MaxItems:
		return nil, tooManyItems(kind)
	case isWhole, string(data) == "null":
		return items, nil
	}
	return nil, failure.New(failure.NotMCP,
		`The server answered %s with a result that has no %[2]q array. Make it return {%[2]q: [...]}, `+
			`and not the array alone.`, kind.ListMethod, kind.ListMember)
}

// syntaxErrorIn returns nil if the first value of a text is JSON, apart from the insides of the tools that it lists.
// The value may be a message, its result, or the array alone.
func syntaxErrorIn(text []byte) *jsontext.SyntacticError {
	err := jsontext.NewDecoder(bytes.NewBuffer(text), canonical.Lenient...).SkipValue()
	if err != nil {
		err = jsontext.NewDecoder(bytes.NewBuffer(withoutTools(text)), canonical.Lenient...).SkipValue()
	}
	invalid, _ := errors.AsType[*jsontext.SyntacticError](err)
	return invalid
}

// withoutTools returns a copy of the first value of a text, in which each tool is a zero with spaces after it.
// An error elsewhere keeps its offset.
func withoutTools(text []byte) []byte {
	value, rest, isWhole := jsonscan.CutValue(text)
	if !isWhole {
		return text
	}
	text = bytes.Clone(text[:len(text)-len(rest)])
	value = text[len(text)-len(value):]
	for _, array := range [][]byte{value, jsonscan.Member(value, "tools"), jsonscan.Member(value, "result", "tools")} {
		tools, _ := jsonscan.Elements(array, wire.MaxTools)
		for _, tool := range tools {
			copy(tool, "0"+strings.Repeat(" ", len(tool)-1))
		}
	}
	return text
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
