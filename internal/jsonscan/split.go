package jsonscan

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Members returns the named members of an object, as slices of it. Of a repeated key, the last counts.
// If the object is broken or cut short, it returns the members before that place.
func Members(object []byte, names ...string) (found map[string][]byte, isWhole bool) {
	found = map[string][]byte{}
	isWhole = eachEntry(object, '{', '}', func(text []byte) (rest []byte, ok bool) {
		key, rest, ok := CutValue(text)
		rest, hasColon := cutByte(rest, ':')
		if !ok || !hasColon || key[0] != '"' {
			return nil, false
		}
		value, rest, ok := CutValue(rest)
		name, _ := jsontext.AppendUnquote(make([]byte, 0, 32), key) // one that is invalid is none of the names
		if i := slices.Index(names, string(name)); ok && i >= 0 {
			found[names[i]] = value
		}
		return rest, ok
	})
	return found, isWhole
}

// Member returns the value at a path of keys, or nil.
func Member(data []byte, path ...string) []byte {
	for _, key := range path {
		fields, _ := Members(data, key)
		data = fields[key]
	}
	return data
}

// Elements returns the elements of an array, as slices of it. It gives up after one more than the limit.
func Elements(array []byte, limit int) (elements [][]byte, isWhole bool) {
	isWhole = eachEntry(array, '[', ']', func(text []byte) (rest []byte, ok bool) {
		element, rest, ok := CutValue(text)
		if ok {
			elements = append(elements, element)
		}
		return rest, ok && len(elements) <= limit
	})
	return elements, isWhole
}

// eachEntry reports whether a text is two brackets with commas between entries that cutEntry accepts.
func eachEntry(text []byte, opening, closing byte, cutEntry func([]byte) (rest []byte, ok bool)) bool {
	text, ok := cutByte(text, opening)
	_, isEmpty := cutByte(text, closing)
	for hasMore := ok && !isEmpty; hasMore; {
		if text, ok = cutEntry(text); !ok {
			return false
		}
		text, hasMore = cutByte(text, ',')
	}
	text, isClosed := cutByte(text, closing)
	return ok && isClosed && len(trimSpace(text)) == 0
}

// CutValue returns the first value of a text, and what follows it.
func CutValue(text []byte) (value, rest []byte, ok bool) {
	text = trimSpace(text)
	if len(text) == 0 {
		return nil, nil, false
	}
	var c Cursor
	length := 1
	switch text[0] {
	case '"':
		c.InString = true
		length += c.SkipString(text[1:])
	case '{', '[':
		c.Depth = 1
		length += c.SkipToEnd(text[1:])
	default:
		length = bytes.IndexAny(text, space+`,:"{}[]`)
		if length < 0 {
			length = len(text)
		}
	}
	if length == 0 || c.Depth > 0 || c.InString {
		return nil, nil, false
	}
	return text[:length:length], text[length:], true
}

const space = " \t\r\n"

func trimSpace(text []byte) []byte { return bytes.TrimLeft(text, space) }

func cutByte(text []byte, b byte) (rest []byte, found bool) {
	return bytes.CutPrefix(trimSpace(text), []byte{b})
}
