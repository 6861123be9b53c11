package store

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A compressor's tables are larger than most catalogs.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func compress(content []byte) []byte {
	var compressed bytes.Buffer
	writer, _ := compressors.Get().(*gzip.Writer)
	defer compressors.Put(writer)
	writer.Reset(&compressed)
	_, _ = writer.Write(content) // writing to memory cannot fail
	_ = writer.Close()
	return bytes.Clone(compressed.Bytes())
}

func marshal(value any) []byte {
	content, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		panic(fmt.Sprintf("encoding %T: %v", value, err)) // all strings come from parsed JSON or are escaped
	}
	return content
}

// Pack returns a value as compressed JSON, always the same for the same value.
func Pack(value any) []byte { return compress(marshal(value)) }

// Others can edit a ConfigMap, and 1 MiB of gzip can decode to more than the manager's memory.
const (
	maxUnpackedBytes  = 64 << 20
	maxUnpackedTokens = 2 << 20
)

func checkBounds(packed []byte) error {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	decoder := jsontext.NewDecoder(io.LimitReader(reader, maxUnpackedBytes))
	for range maxUnpackedTokens {
		if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return errors.New("it holds too many JSON values")
}

// Unpack undoes Pack.
func Unpack(packed []byte, value any) error {
	if err := checkBounds(packed); err != nil {
		return err
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	return json.UnmarshalRead(reader, value)
}
