package store

import (
	"bytes"
	"compress/flate"
	"io"
	"sync"
)

// Shelved is a payload that is kept for repairs. It is rarely needed, and
// a fleet's catalogs are most of the operator's memory, so it is compressed.
type Shelved struct {
	data       map[string]deflatedText
	binaryData map[string][]byte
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

// Shelve returns the payload in its compact form.
func (p Payload) Shelve() *Shelved {
	s := &Shelved{data: make(map[string]deflatedText, len(p.Data)), binaryData: p.BinaryData}
	writer, _ := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(writer)
	var deflated bytes.Buffer
	for key, text := range p.Data {
		deflated.Reset()
		writer.Reset(&deflated)
		_, _ = io.WriteString(writer, text) // writing to memory cannot fail
		_ = writer.Close()
		s.data[key] = deflatedText{bytes.Clone(deflated.Bytes()), len(text)}
	}
	return s
}

// Payload returns a copy that the caller may change.
func (s *Shelved) Payload() Payload {
	p := Payload{Data: map[string]string{}, BinaryData: map[string][]byte{}}
	reader, _ := inflaters.Get().(interface {
		io.Reader
		flate.Resetter
	})
	defer inflaters.Put(reader)
	for key, deflated := range s.data {
		text := make([]byte, deflated.length)
		_ = reader.Reset(bytes.NewReader(deflated.content), nil)
		_, _ = io.ReadFull(reader, text) // Shelve wrote it
		p.Data[key] = string(text)
	}
	for key, content := range s.binaryData {
		p.BinaryData[key] = bytes.Clone(content)
	}
	return p
}
