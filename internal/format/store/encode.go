package store

import (
	"reflect"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Catalog is a verdict in its published form. It is never changed once made.
type Catalog struct {
	Backend catalog.Backend
	Verdict policy.Verdict
	Memory  evidence.Memory
	*CompressedPayload
	Digest string
	Size   SizeStep
}

// SizeStep is how far a catalog had to shrink to fit.
type SizeStep int

// The steps, each of which includes those before it.
const (
	Whole SizeStep = iota
	Compressed
	WithoutDefinitions
	WithoutExclusions
)

// Definitions returns a tool's canonical form, or nil if it is not at hand.
type Definitions func(*rule.Tool) []byte

// Encode returns a verdict in the largest form that fits, or nil if none does. previous may be nil; if nothing changed, it is returned.
func Encode(backend catalog.Backend, v policy.Verdict, memory evidence.Memory, definitions Definitions, previous *Catalog) *Catalog {
	// Without definitions it may be a tightened catalog, which would fit them now that they are at hand again.
	if previous != nil && previous.Size < WithoutDefinitions && previous.Backend == backend &&
		reflect.DeepEqual(previous.Verdict, v) && reflect.DeepEqual(previous.Memory, memory) {
		return previous
	}
	c := fit(backend, v, memory, definitions)
	if c != nil && previous != nil && previous.Digest == c.Digest {
		c.CompressedPayload = previous.CompressedPayload // which tells the operator that there is nothing to write
	}
	return c
}

func fit(backend catalog.Backend, v policy.Verdict, memory evidence.Memory, definitions Definitions) *Catalog {
	index := buildIndex(backend, v)
	list := toolsList(v, definitions)
	state := packState(v, memory, true)
	for step := Whole; step <= WithoutExclusions; step++ {
		payload := Payload{Data: map[string]string{}, BinaryData: map[string][]byte{}}
		index.Definitions = ""
		switch {
		case step < WithoutDefinitions && list == nil, step == Whole && len(list) > MaxBytes:
			continue
		case step == Whole:
			index.Definitions, payload.Data[catalog.DefinitionsKey] = catalog.DefinitionsKey, string(list)
		case step == Compressed:
			index.Definitions, payload.BinaryData[catalog.CompressedDefinitionsKey] = catalog.CompressedDefinitionsKey, compress(list)
		case step == WithoutExclusions:
			index.Excluded, state = nil, packState(v, memory, false)
		}
		if state != nil {
			payload.BinaryData[stateKey] = state
		}
		payload.Data[catalog.IndexKey] = string(marshal(index))
		if payload.Fits() {
			digest := payload.hash()
			payload = payload.replaceDigest(blankDigest, digest)
			compressed := payload.Compress()
			compressed.unwritten.Store(&payload.Data)
			return &Catalog{Backend: backend, Verdict: v, Memory: memory, CompressedPayload: compressed, Digest: digest, Size: step}
		}
	}
	return nil
}

func buildIndex(backend catalog.Backend, v policy.Verdict) catalog.Index {
	index := catalog.Index{Format: catalog.Format, Backend: backend, Digest: blankDigest, Excluded: []catalog.Exclusion{}}
	for _, tool := range v.Tools {
		if !tool.Admitted {
			index.Excluded = append(index.Excluded, catalog.Exclusion{Name: tool.Label(), Reason: tool.Cause().Rule})
			continue
		}
		entry := catalog.Tool{Name: tool.Name, Digest: tool.Digest, Headers: tool.CatalogHeaders()}
		for _, finding := range rule.FirstOfEachRule(tool.Findings) {
			entry.Rules = append(entry.Rules, finding.Rule)
		}
		index.Tools = append(index.Tools, entry)
	}
	index.Excluded = slices.Compact(index.Excluded)
	return index
}

// toolsList returns a tools/list result, or nil if a definition is not at hand.
func toolsList(v policy.Verdict, definitions Definitions) []byte {
	// The TypeScript and Python clients refuse a result without these fields.
	parts := [][]byte{[]byte(`{"cacheScope":"private","resultType":"complete","tools":[`)}
	for i := range v.Tools {
		if !v.Tools[i].Admitted {
			continue
		}
		definition := definitions(&v.Tools[i].Tool)
		if definition == nil {
			return nil
		}
		if len(parts) > 1 {
			parts = append(parts, []byte(","))
		}
		parts = append(parts, definition)
	}
	return slices.Concat(append(parts, []byte(`],"ttlMs":0}`))...)
}
