// Package strictjson reads JSON that every parser must read alike: it refuses an object that has a key twice.
//
// jsontext does that too, but takes twice as long, and several times the size of an object that has many keys.
// The guard reads every byte of every request this way. A fuzz test keeps the two in agreement.
package strictjson

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Error completes a sentence about the text. Each is fixed, so that none can quote a value.
type Error string

func (e Error) Error() string { return string(e) }

// The errors.
const (
	ErrSyntax   Error = "is not valid JSON in UTF-8"
	ErrKeyTwice Error = "has an object with the same key twice"
	ErrTooDeep  Error = "is nested deeper than the limit of 10,000 levels"
)

const maxDepth = 10_000

// Reader reads one JSON value. It allows lone surrogates, which JavaScript sends whenever it cuts a string short.
type Reader struct {
	text      []byte
	at, depth int
	// keys holds the fingerprints of the keys in the open objects.
	keys []uint64
}

// usualKeys are enough for most texts. A Reader that has needed more does not keep them.
const usualKeys = 32

// A call is read up to four times.
var readers = sync.Pool{New: func() any { return &Reader{keys: make([]uint64, 0, usualKeys)} }}

// Read calls read, which must consume the text's one value, and must not keep the Reader.
func Read(text []byte, read func(*Reader) error) error {
	if !utf8.Valid(text) {
		return ErrSyntax
	}
	r, _ := readers.Get().(*Reader)
	idle := *r
	defer func() {
		*r = idle
		readers.Put(r)
	}()
	r.text = text
	if err := read(r); err != nil {
		return err
	}
	if skipSpace(text, r.at) < len(text) {
		return ErrSyntax
	}
	return nil
}

// Peek returns the first byte of the next value, or 0 at the end.
func (r *Reader) Peek() byte {
	r.at = skipSpace(r.text, r.at)
	return byteAt(r.text, r.at)
}

// Rest returns the text that has not been read.
func (r *Reader) Rest() []byte { return r.text[r.at:] }

// Value returns the next value, as a part of the text.
func (r *Reader) Value() ([]byte, error) {
	start := skipSpace(r.text, r.at)
	if err := r.Skip(); err != nil {
		return nil, err
	}
	return r.text[start:r.at], nil
}

// Text returns the next value if it is a string. It skips any other, and returns nil.
func (r *Reader) Text() (*string, error) {
	value, err := r.Value()
	if err != nil || value[0] != '"' {
		return nil, err
	}
	return new(string(unquote(value))), nil
}

// Members reads the object that Peek has found. read must consume each value.
func (r *Reader) Members(read func(key []byte) error) error {
	first := len(r.keys)
	err := r.each('}', func() error {
		if r.Peek() != '"' {
			return ErrSyntax
		}
		quoted, err := r.Value()
		if err != nil || r.Peek() != ':' {
			return ErrSyntax
		}
		r.at++
		key := unquote(quoted)
		r.keys = append(r.keys, fingerprint(key))
		return read(key)
	})
	if err == nil && hasRepeat(r.keys[first:]) {
		return ErrKeyTwice
	}
	r.keys = r.keys[:first]
	return err
}

// Elements reads the array that Peek has found. read must consume each value.
func (r *Reader) Elements(read func() error) error { return r.each(']', read) }

func (r *Reader) each(closing byte, read func() error) error {
	r.at++
	r.depth++
	for hasMore := r.Peek() != closing; hasMore; {
		if err := read(); err != nil {
			return err
		}
		hasMore = r.Peek() == ','
		if hasMore {
			r.at++
		} else if r.Peek() != closing {
			return ErrSyntax
		}
	}
	r.at++
	r.depth--
	return nil
}

var keySeed = maphash.MakeSeed()

// fingerprint is a short key itself, or the hash of a longer one. Two keys with one hash would only refuse
// an honest text, which happens to one in 10^8 of the largest.
func fingerprint(key []byte) uint64 {
	if len(key) >= 8 {
		return maphash.Bytes(keySeed, key)
	}
	var room [8]byte
	return shortFingerprint(append(room[:0], key...))
}

// shortFingerprint takes a key of under eight bytes that has room for eight.
func shortFingerprint(key []byte) uint64 {
	end := uint64(1) << (8 * len(key) & 63)
	return binary.LittleEndian.Uint64(key[:8])&(end-1) | end
}

func hasRepeat(keys []uint64) bool {
	const few = 32
	if len(keys) > few {
		slices.Sort(keys)
		return len(slices.Compact(keys)) < len(keys)
	}
	for i := 1; i < len(keys); i++ {
		if slices.Contains(keys[:i], keys[i]) {
			return true
		}
	}
	return false
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // it replaces a lone surrogate, and goes on
	return text
}
