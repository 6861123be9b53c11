// Package store turns a verdict into the payload of the catalog ConfigMap, and back. It does no I/O.
package store

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// MaxBytes is what all keys of a ConfigMap share.
const MaxBytes = 1 << 20

// Payload is the content of a ConfigMap.
type Payload struct {
	Data       map[string]string
	BinaryData map[string][]byte
}

// Equal reports whether two payloads have the same keys and values.
func (p Payload) Equal(other Payload) bool {
	return maps.Equal(p.Data, other.Data) && maps.EqualFunc(p.BinaryData, other.BinaryData, bytes.Equal)
}

// Fits reports whether the API server will take the payload.
func (p Payload) Fits() bool {
	size := 0
	for key, value := range p.Data {
		size += len(key) + len(value)
	}
	for key, value := range p.BinaryData {
		size += len(key) + len(value)
	}
	return size <= MaxBytes
}

// blankDigest stands in catalog.json while the payload is hashed, since no file can hold its own hash.
var blankDigest = "sha256:" + strings.Repeat("0", 64)

// hash is a stored format: for each key in order, data before binaryData, "KEY LENGTH\n" and the value.
func (p Payload) hash() string {
	sum := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(p.Data)) {
		_, _ = fmt.Fprintf(sum, "%s %d\n", key, len(p.Data[key]))
		_, _ = io.WriteString(sum, p.Data[key])
	}
	for _, key := range slices.Sorted(maps.Keys(p.BinaryData)) {
		_, _ = fmt.Fprintf(sum, "%s %d\n", key, len(p.BinaryData[key]))
		sum.Write(p.BinaryData[key])
	}
	return "sha256:" + hex.EncodeToString(sum.Sum(nil))
}

func (p Payload) replaceDigest(old, replacement string) Payload {
	p.Data = maps.Clone(p.Data)
	p.Data[catalog.IndexKey] = strings.Replace(p.Data[catalog.IndexKey], old, replacement, 1)
	return p
}

// VouchedFor reports whether a status, which may be nil, names this very payload. Others can edit a ConfigMap.
func (p Payload) VouchedFor(by *v1alpha1.CatalogStatus) bool {
	return by != nil && (p.hashesTo(string(by.Digest)) || p.hashesTo(string(by.NextDigest)))
}

// IsIntact reports whether the payload matches the digest in it. Whoever can edit a ConfigMap can also compute that.
func (p Payload) IsIntact() bool {
	var index struct {
		Digest string `json:"digest"`
	}
	return json.Unmarshal([]byte(p.Data[catalog.IndexKey]), &index) == nil && p.hashesTo(index.Digest)
}

func (p Payload) hashesTo(digest string) bool {
	return digest != "" && strings.Contains(p.Data[catalog.IndexKey], digest) && p.replaceDigest(digest, blankDigest).hash() == digest
}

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

const maxUnpackedBytes = 64 << 20

// Unpack undoes Pack.
func Unpack(packed []byte, value any) error {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	return json.UnmarshalRead(io.LimitReader(reader, maxUnpackedBytes), value)
}
