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
	// ContentSize is the step of the content, which gets the room that the tools leave.
	ContentSize SizeStep
}

// LacksDefinitions reports whether the catalog may lack that of some admitted tool or content.
func (c *Catalog) LacksDefinitions() bool { return max(c.Size, c.ContentSize) >= WithoutDefinitions }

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
	tools := v.OnlyTools()
	index := buildIndex(backend, tools)
	index.Content = leastContent(v)
	list, guardedList := toolsList(tools, definitions, false), toolsList(tools, definitions, true)
	stored := stateOfTools(tools, memory, true)
	state := stored.pack()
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
			index.Excluded, stored = nil, stateOfTools(tools, memory, false)
			state = stored.pack()
		}
		if state != nil {
			payload.BinaryData[stateKey] = state
		}
		published := index
		payload.Data[catalog.IndexKey] = string(marshal(published))
		// A tool's other definitions matter less than anything that the next step would leave out.
		if step > Whole && !payload.Fits() {
			published = withOneDefinitionEach(index)
			payload.Data[catalog.IndexKey] = string(marshal(published))
		}
		if payload.Fits() {
			c := &Catalog{Backend: backend, Verdict: v, Memory: memory, Size: step}
			payload, c.ContentSize = payload.withContent(published, stored, v.OnlyContent(), definitions)
			c.Digest = payload.seal()
			return c, payload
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
		Authenticated: v.Authenticated, Excluded: []catalog.Exclusion{}, Calls: v.Calls,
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
		entry.Rules = rulesOf(&tool)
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

func rulesOf(tool *policy.Tool) (names []string) {
	for _, finding := range rule.FirstOfEachRule(tool.Findings) {
		names = append(names, finding.Rule)
	}
	return names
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
