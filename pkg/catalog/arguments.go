package catalog

import (
	"bytes"
	"errors"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/strictjson"
)

var errInvalidArguments = errors.New("the arguments are not valid JSON with unique keys")

// parseMirrored returns the arguments with only the members that lead to these headers. A tree of
// all of them would take some sixty times the memory of their text.
func parseMirrored(arguments []byte, headers []Header) (any, error) {
	paths := make([][]string, len(headers))
	for i, h := range headers {
		paths[i] = h.Path
	}
	var parsed any
	err := strictjson.Read(arguments, func(r *strictjson.Reader) (err error) {
		parsed, err = parseAlong(r, paths)
		return err
	})
	if err != nil {
		return nil, errInvalidArguments
	}
	return parsed, nil
}

func parseAlong(r *strictjson.Reader, paths [][]string) (any, error) {
	if r.Peek() != '{' {
		value, err := r.Value()
		if err != nil || value[0] == '[' {
			return []any{}, err // no header mirrors an array
		}
		if value[0] == '"' && bytes.IndexByte(value, '\\') < 0 {
			return string(value[1 : len(value)-1]), nil
		}
		return canonical.Parse(value)
	}
	object, hasLookalike := map[string]any{}, false
	err := r.Members(func(key []byte) (err error) {
		rest, isLookalike := below(paths, string(key))
		if len(rest) > 0 {
			object[string(key)], err = parseAlong(r, rest)
			return err
		}
		// One is enough to refuse the call.
		if isLookalike && !hasLookalike {
			object[string(key)], hasLookalike = nil, true
		}
		return r.Skip()
	})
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
