package catalog

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

var errInvalidArguments = errors.New("the arguments are not valid JSON with unique keys")

// parseMirrored returns the arguments with only the members that lead to these headers. A tree of
// all of them would take some sixty times the memory of their text.
func parseMirrored(arguments []byte, headers []Header) (any, error) {
	paths := make([][]string, len(headers))
	for i, h := range headers {
		paths[i] = h.Path
	}
	// JavaScript sends a lone surrogate whenever it cuts a string short. The decoder refuses a key that comes twice.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(arguments), jsontext.AllowInvalidUTF8(true))
	parsed, err := parseAlong(decoder, paths)
	if err != nil || !utf8.Valid(arguments) {
		return nil, errInvalidArguments
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errInvalidArguments
	}
	return parsed, nil
}

func parseAlong(decoder *jsontext.Decoder, paths [][]string) (any, error) {
	if decoder.PeekKind() != '{' {
		value, err := decoder.ReadValue()
		if err != nil || value.Kind() == '[' {
			return []any{}, err // no header mirrors an array
		}
		return canonical.Parse(value)
	}
	_, _ = decoder.ReadToken() // PeekKind has seen it
	object, hasLookalike := map[string]any{}, false
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		key := token.String()
		rest, isLookalike := below(paths, key)
		if len(rest) > 0 {
			object[key], err = parseAlong(decoder, rest)
		} else {
			err = decoder.SkipValue()
		}
		if err != nil {
			return nil, err
		}
		// One is enough for compare to refuse the call.
		if isLookalike && len(rest) == 0 && !hasLookalike {
			object[key], hasLookalike = nil, true
		}
	}
	_, err := decoder.ReadToken()
	return object, err
}

// below returns the rest of the paths that start with key, and whether any starts with key in another case.
func below(paths [][]string, key string) (rest [][]string, isLookalike bool) {
	for _, path := range paths {
		switch {
		case len(path) == 0:
		case path[0] == key:
			rest = append(rest, path[1:])
		case strings.EqualFold(path[0], key):
			isLookalike = true
		}
	}
	return rest, isLookalike
}
