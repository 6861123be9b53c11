package store

import (
	"bytes"
	"compress/flate"
	"io"
	"maps"
	"sync"
	"sync/atomic"
)

// CompressedPayload is a payload that is kept for repairs. It is rarely needed, and
// a fleet's catalogs are most of the operator's memory.
type CompressedPayload struct {
	data       map[string]deflatedText
	binaryData map[string][]byte
	// unwritten is the data of a new catalog until its first use, which is the write that follows at once.
	unwritten atomic.Pointer[map[string]string]
}

// Compress returns the payload in its compact form.
func (p Payload) Compress() *CompressedPayload {
	c := &CompressedPayload{data: make(map[string]deflatedText, len(p.Data)), binaryData: p.BinaryData}
	for key, text := range p.Data {
		c.data[key] = deflate([]byte(text))
	}
	return c
}

// Payload returns a copy that the caller may change.
func (c *CompressedPayload) Payload() Payload {
	p := Payload{Data: map[string]string{}, BinaryData: map[string][]byte{}}
	if data := c.unwritten.Swap(nil); data != nil {
		p.Data = *data
	} else {
		for key, deflated := range c.data {
			p.Data[key] = string(deflated.inflate())
		}
	}
	for key, content := range c.binaryData {
		p.BinaryData[key] = bytes.Clone(content)
	}
	return p
}

// Equal reports whether two payloads have the same content.
func (c *CompressedPayload) Equal(other *CompressedPayload) bool {
	sameText := func(a, b deflatedText) bool { return bytes.Equal(a.content, b.content) }
	return maps.EqualFunc(c.data, other.data, sameText) && maps.EqualFunc(c.binaryData, other.binaryData, bytes.Equal)
}

type deflatedText struct {
	content []byte
	length  int
}

// Their tables are larger than most catalogs.
var (
	deflaters = sync.Pool{New: func() any {
		writer, _ := flate.NewWriter(nil, flate.BestSpeed)
		return writer
	}}
	inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}
)

func deflate(text []byte) deflatedText {
	writer, _ := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(writer)
	deflated := bytes.NewBuffer(make([]byte, 0, len(text)/3))
	writer.Reset(deflated)
	_, _ = writer.Write(text) // writing to memory cannot fail
	_ = writer.Close()
	return deflatedText{bytes.Clone(deflated.Bytes()), len(text)}
}

func (d deflatedText) inflate() []byte {
	reader, _ := inflaters.Get().(interface {
		io.Reader
		flate.Resetter
	})
	defer inflaters.Put(reader)
	text := make([]byte, d.length)
	_ = reader.Reset(bytes.NewReader(d.content), nil)
	_, _ = io.ReadFull(reader, text) // deflate wrote it
	return text
}
