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
	list, guardedList := toolsList(v, definitions, false), toolsList(v, definitions, true)
	state := packState(v, memory, true)
	for step := Whole; step <= WithoutExclusions; step++ {
		payload := Payload{Data: map[string]string{}, BinaryData: map[string][]byte{}}
		index.Definitions, index.GuardedDefinitions = "", ""
		switch {
		case step < WithoutDefinitions && (list == "" || guardedList == ""), step == Whole && len(list) > MaxBytes:
			continue
		case step < WithoutDefinitions:
			index.Definitions = payload.add(catalog.DefinitionsKey, list, step)
			if len(index.Guarded) > 0 {
				index.GuardedDefinitions = payload.add(catalog.GuardedDefinitionsKey, guardedList, step)
			}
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

// add returns the key under which it has put a list of definitions.
func (p Payload) add(key, list string, step SizeStep) string {
	if step == Whole {
		p.Data[key] = list
		return key
	}
	p.BinaryData[key+".gz"] = compress([]byte(list))
	return key + ".gz"
}

func withOneDefinitionEach(index catalog.Index) catalog.Index {
	index.Tools, index.Guarded = slices.Clone(index.Tools), slices.Clone(index.Guarded)
	for _, tools := range [][]catalog.Tool{index.Tools, index.Guarded} {
		for i := range tools {
			tools[i].Alternatives, tools[i].Approved = nil, nil
		}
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
			Name: tool.Name, Digest: tool.Served().Digest, Needs: tool.Needs(), Headers: tool.CatalogHeaders(),
			Alternatives: tool.Alternatives(), Approved: tool.Approved(),
		}
		for _, finding := range rule.FirstOfEachRule(tool.Findings) {
			entry.Rules = append(entry.Rules, finding.Rule)
		}
		if tool.Pinned() {
			entry.HeldOutline = tool.Pin.Outline
		}
		if tool.Guarded() {
			index.Guarded = append(index.Guarded, entry)
		} else {
			index.Tools = append(index.Tools, entry)
		}
	}
	index.Excluded = slices.Compact(index.Excluded)
	return index
}

// toolsList returns a tools/list result of the guarded tools or of the others, or "" if a definition is not at hand.
func toolsList(v policy.Verdict, definitions Definitions, guarded bool) string {
	// The TypeScript and Python clients refuse a result without these fields.
	const start, end = `{"cacheScope":"private","resultType":"complete","tools":[`, `],"ttlMs":0}`
	var admitted [][]byte
	size := len(start) + len(end)
	for i := range v.Tools {
		if !v.Tools[i].Admitted || v.Tools[i].Guarded() != guarded {
			continue
		}
		definition := definitions(v.Tools[i].Served())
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
