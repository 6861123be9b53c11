// Package canonical gives JSON its canonical form: RFC 8785, but with exact numbers.
// Users commit digests of this form, so its output must never change.
package canonical

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Lenient accepts repeated keys (the last wins) and invalid UTF-8, so that one
// malformed tool can be cut out of a listing and named.
var Lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// A new decoder allocates about as much as the values of a usual tool.
var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Parse reads one JSON value into maps, slices, strings, bools, json.Numbers and nil.
func Parse(raw []byte, options ...jsontext.Options) (any, error) {
	decoder, _ := decoders.Get().(*jsontext.Decoder)
	decoder.Reset(bytes.NewBuffer(raw), options...)
	defer func() {
		decoder.Reset(&bytes.Buffer{}) // raw may be part of a whole listing
		decoders.Put(decoder)
	}()
	value, err := parseValue(decoder)
	if err != nil {
		return nil, err
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more text follows the JSON value")
	}
	return value, nil
}

func parseValue(decoder *jsontext.Decoder) (any, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for decoder.PeekKind() != '}' {
			if token, err = decoder.ReadToken(); err != nil {
				return nil, err
			}
			key := token.String()
			if object[key], err = parseValue(decoder); err != nil {
				return nil, err
			}
		}
		_, err = decoder.ReadToken()
		return object, err
	case '[':
		array := []any{}
		for decoder.PeekKind() != ']' {
			element, err := parseValue(decoder)
			if err != nil {
				return nil, err
			}
			array = append(array, element)
		}
		_, err = decoder.ReadToken()
		return array, err
	case '"':
		return token.String(), nil
	case '0':
		return json.Number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	}
	return nil, nil
}

// Append appends the canonical form of a value that Parse returned.
func Append(dst []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		dst = append(dst, '{')
		keys := make([]string, 0, 8) // on the stack for most objects
		for key := range value {
			keys = append(keys, key)
		}
		slices.SortFunc(keys, compareUTF16)
		for i, key := range keys {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = Append(append(appendString(dst, key), ':'), value[key])
		}
		return append(dst, '}')
	case []any:
		dst = append(dst, '[')
		for i, element := range value {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = Append(dst, element)
		}
		return append(dst, ']')
	case string:
		return appendString(dst, value)
	case json.Number:
		return appendNumber(dst, string(value))
	case bool:
		return strconv.AppendBool(dst, value)
	}
	return append(dst, "null"...)
}

// Form returns the canonical form of raw JSON. Repeated keys and invalid UTF-8 have none.
func Form(raw []byte) ([]byte, error) {
	value, err := Parse(raw)
	if err != nil {
		return nil, err
	}
	return Append(make([]byte, 0, len(raw)), value), nil
}

// Digest returns "sha256:" and the hash of a canonical form.
func Digest(form []byte) string {
	sum := sha256.Sum256(form)
	return "sha256:" + hex.EncodeToString(sum[:])
}

func appendString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // fails only on invalid UTF-8, which Parse has replaced
	return dst
}

// compareUTF16 orders keys by UTF-16 code units, in which U+E000 to U+FFFF follow the surrogate pairs.
func compareUTF16(a, b string) int {
	rank := func(r rune) rune {
		if r >= 0xE000 && r <= 0xFFFF {
			return r + utf8.MaxRune
		}
		return r
	}
	for a != "" && b != "" {
		ra, na := utf8.DecodeRuneInString(a)
		rb, nb := utf8.DecodeRuneInString(b)
		if ra != rb {
			return cmp.Compare(rank(ra), rank(rb))
		}
		a, b = a[na:], b[nb:]
	}
	return cmp.Compare(len(a), len(b))
}
