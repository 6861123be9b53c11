package store

import (
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Catalog describes a published verdict, without the definitions. It is never changed once made.
type Catalog struct {
	Backend catalog.Backend
	Verdict policy.Verdict
	Memory  evidence.Memory
	Digest  string
	Size    SizeStep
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

// Encode returns a verdict in the largest form that fits a ConfigMap, or nil if none does.
func Encode(
	backend catalog.Backend, v policy.Verdict, memory evidence.Memory, definitions Definitions,
) (*Catalog, Payload) {
	index := buildIndex(backend, v)
	list := toolsList(v, definitions)
	state := packState(v, memory, true)
	for step := Whole; step <= WithoutExclusions; step++ {
		payload := Payload{Data: map[string]string{}, BinaryData: map[string][]byte{}}
		index.Definitions = ""
		switch {
		case step < WithoutDefinitions && list == "", step == Whole && len(list) > MaxBytes:
			continue
		case step == Whole:
			index.Definitions, payload.Data[catalog.DefinitionsKey] = catalog.DefinitionsKey, list
		case step == Compressed:
			index.Definitions = catalog.CompressedDefinitionsKey
			payload.BinaryData[index.Definitions] = compress([]byte(list))
		case step == WithoutExclusions:
			index.Excluded, state = nil, packState(v, memory, false)
		}
		if state != nil {
			payload.BinaryData[stateKey] = state
		}
		payload.Data[catalog.IndexKey] = string(marshal(index))
		// A tool's other definitions matter less than anything that the next step would leave out.
		if step > Whole && !payload.Fits() {
			payload.Data[catalog.IndexKey] = string(marshal(withOneDefinitionEach(index)))
		}
		if payload.Fits() {
			return &Catalog{Backend: backend, Verdict: v, Memory: memory, Digest: payload.seal(), Size: step}, payload
		}
	}
	return nil, Payload{}
}

func withOneDefinitionEach(index catalog.Index) catalog.Index {
	index.Tools = slices.Clone(index.Tools)
	for i := range index.Tools {
		index.Tools[i].Alternatives, index.Tools[i].Approved = nil, nil
	}
	return index
}

func buildIndex(backend catalog.Backend, v policy.Verdict) catalog.Index {
	index := catalog.Index{
		Format: catalog.Format, Backend: backend, Digest: canonical.BlankDigest,
		Authenticated: v.Authenticated, Excluded: []catalog.Exclusion{},
	}
	for _, tool := range v.Tools {
		if !tool.Admitted {
			index.Excluded = append(index.Excluded, catalog.Exclusion{Name: tool.Label(), Reason: tool.Cause().Rule})
			continue
		}
		entry := catalog.Tool{
			Name: tool.Name, Digest: tool.Digest, Headers: tool.CatalogHeaders(),
			Alternatives: tool.Alternatives(), Approved: tool.Approved(),
		}
		for _, finding := range rule.FirstOfEachRule(tool.Findings) {
			entry.Rules = append(entry.Rules, finding.Rule)
		}
		index.Tools = append(index.Tools, entry)
	}
	index.Excluded = slices.Compact(index.Excluded)
	return index
}

// toolsList returns a tools/list result, or "" if a definition is not at hand.
func toolsList(v policy.Verdict, definitions Definitions) string {
	// The TypeScript and Python clients refuse a result without these fields.
	const start, end = `{"cacheScope":"private","resultType":"complete","tools":[`, `],"ttlMs":0}`
	var admitted [][]byte
	size := len(start) + len(end)
	for i := range v.Tools {
		if !v.Tools[i].Admitted {
			continue
		}
		definition := definitions(&v.Tools[i].Tool)
		if definition == nil {
			return ""
		}
		admitted = append(admitted, definition)
		size += len(definition) + 1
	}
	var list strings.Builder
	list.Grow(size)
	list.WriteString(start)
	for i, definition := range admitted {
		if i > 0 {
			list.WriteByte(',')
		}
		list.Write(definition)
	}
	list.WriteString(end)
	return list.String()
}
