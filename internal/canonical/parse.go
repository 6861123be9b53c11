package canonical

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Lenient accepts repeated keys (the last wins) and invalid UTF-8, so that one
// malformed tool can be cut out of a listing and named.
var Lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Parse reads one JSON value into maps, slices, strings, bools, json.Numbers and nil.
// The strings share one copy of raw, so clone any that is kept for long.
func Parse(raw []byte, options ...jsontext.Options) (any, error) {
	document, err := Borrow(raw, options...)
	value := document.Value
	clear(document.borrowed) // the caller keeps these maps
	document.borrowed = document.borrowed[:0]
	document.Release()
	return value, err
}

// Document is a parsed JSON value whose memory is used again after Release.
type Document struct {
	// Value is what Parse would return.
	Value any
	// Levels is how deeply its objects and arrays are nested.
	Levels int
	// Numbers holds all its numbers.
	Numbers []json.Number

	decoder jsontext.Decoder
	input   bytes.Buffer
	text    string
	isUTF8  bool
	// borrowed holds the maps of Value that Release will empty and move to spare.
	borrowed, spare []map[string]any
}

var documents = sync.Pool{New: func() any { return new(Document) }}

// These keep one huge value from leaving much memory in the pool.
const (
	maxReusedMaps    = 256
	maxReusedMembers = 8
)

// Borrow is Parse for a value that is soon done with. It saves the maps, which are most of a value's memory.
// It returns a document even with an error.
func Borrow(raw []byte, options ...jsontext.Options) (*Document, error) {
	d, _ := documents.Get().(*Document)
	d.text = string(raw)
	d.isUTF8 = utf8.Valid(raw)
	d.input = *bytes.NewBuffer(raw)
	d.decoder.Reset(&d.input, options...)
	value, err := d.readValue(1)
	if err != nil {
		return d, err
	}
	if _, err := d.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return d, errors.New("more text follows the JSON value")
	}
	d.Value = value
	return d, nil
}

// Release ends the use of the document and of every map in its value. Strings stay valid.
func (d *Document) Release() {
	for _, object := range d.borrowed {
		clear(object)
	}
	d.spare = append(d.spare, d.borrowed...)
	clear(d.borrowed)
	d.borrowed = d.borrowed[:0]
	d.Value, d.Levels, d.Numbers, d.text = nil, 0, nil, ""
	d.input = bytes.Buffer{} // raw may be part of a whole listing
	d.decoder.Reset(&d.input)
	documents.Put(d)
}

func (d *Document) readValue(level int) (any, error) {
	start := d.decoder.InputOffset()
	token, err := d.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return d.readObject(level)
	case '[':
		return d.readArray(level)
	case '"':
		return d.stringOf(token, start), nil
	case '0':
		number := json.Number(token.String())
		d.Numbers = append(d.Numbers, number)
		return number, nil
	case 't', 'f':
		return token.Bool(), nil
	}
	return nil, nil
}

func (d *Document) readObject(level int) (any, error) {
	d.Levels = max(d.Levels, level)
	object := d.emptyMap()
	for {
		start := d.decoder.InputOffset()
		token, err := d.decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		if token.Kind() == '}' {
			break
		}
		key := d.stringOf(token, start)
		if object[key], err = d.readValue(level + 1); err != nil {
			return nil, err
		}
	}
	if len(object) <= maxReusedMembers && len(d.borrowed) < maxReusedMaps {
		d.borrowed = append(d.borrowed, object)
	}
	return object, nil
}

func (d *Document) readArray(level int) (any, error) {
	d.Levels = max(d.Levels, level)
	array := []any{}
	for d.decoder.PeekKind() != ']' {
		element, err := d.readValue(level + 1)
		if err != nil {
			return nil, err
		}
		if len(array) == 0 {
			array = make([]any, 0, 4)
		}
		array = append(array, element)
	}
	_, err := d.decoder.ReadToken()
	return array, err
}

func (d *Document) emptyMap() map[string]any {
	last := len(d.spare) - 1
	if last < 0 {
		return map[string]any{}
	}
	object := d.spare[last]
	d.spare[last] = nil
	d.spare = d.spare[:last]
	return object
}

// stringOf returns the string that was just read, from start on. If it needs no decoding, it is cut from the text.
func (d *Document) stringOf(token jsontext.Token, start int64) string {
	read := d.text[start:d.decoder.InputOffset()]
	unquoted := read[strings.IndexByte(read, '"')+1 : len(read)-1]
	if !d.isUTF8 || strings.IndexByte(unquoted, '\\') >= 0 {
		return token.String()
	}
	return unquoted
}
