// Package store turns a verdict into the payload of the catalog ConfigMap, and back. It does no I/O.
package store

import (
	"bytes"
	lenientjson "encoding/json"
	"maps"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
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
func (p Payload) Fits() bool { return p.Size() <= MaxBytes }

// Size counts the bytes of the keys and the values.
func (p Payload) Size() int {
	size := 0
	for key, value := range p.Data {
		size += len(key) + len(value)
	}
	for key, value := range p.BinaryData {
		size += len(key) + len(value)
	}
	return size
}

// Hash covers all keys and values.
func (p Payload) Hash() string { return canonical.HashConfigMap(p.Data, p.BinaryData) }

// seal puts the payload's digest in place of the blank one in its index, and returns it.
func (p Payload) seal() (digest string) {
	digest = p.Hash()
	p.Data[catalog.IndexKey] = strings.Replace(p.Data[catalog.IndexKey], canonical.BlankDigest, digest, 1)
	return digest
}

// MatchesStatus reports whether a status, which may be nil, has this payload's digest. Others can edit a ConfigMap.
func (p Payload) MatchesStatus(status *v1alpha1.CatalogStatus) bool {
	return status != nil && (p.hashesTo(string(status.Digest)) || p.hashesTo(string(status.NextDigest)))
}

// IsIntact reports whether the payload matches the digest in it, and is safe to decode.
// Whoever can edit a ConfigMap can also compute that.
func (p Payload) IsIntact() bool {
	var index struct {
		Digest string `json:"digest"`
	}
	for _, packed := range p.BinaryData {
		if checkBounds(packed) != nil {
			return false
		}
	}
	return json.Unmarshal([]byte(p.Data[catalog.IndexKey]), &index) == nil && p.hashesTo(index.Digest)
}

// IsCatalog reports whether gateways could take the payload for a catalog. It decodes as leniently as pkg/catalog does.
func (p Payload) IsCatalog() bool {
	text, ok := p.Data[catalog.IndexKey]
	if !ok {
		text = string(p.BinaryData[catalog.IndexKey])
	}
	var index catalog.Index
	return lenientjson.Unmarshal([]byte(text), &index) == nil && index.Format == catalog.Format
}

func (p Payload) hashesTo(digest string) bool {
	return canonical.HoldsOwnDigest(p.Data, p.BinaryData, catalog.IndexKey, digest)
}
