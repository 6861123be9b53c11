package store

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// stateKey holds what the operator and the CLI need beyond catalog.json. It is absent when there is nothing to hold.
const stateKey = "state.json.gz"

// state is a stored format, covered by catalog.json's format number.
type state struct {
	// Tools are those with findings.
	Tools    []toolState     `json:"tools,omitempty"`
	Hidden   []toolState     `json:"hidden,omitempty"`
	Content  []toolState     `json:"content,omitempty"`
	Findings []rule.Finding  `json:"findings,omitempty"`
	Probe    evidence.Memory `json:"probe,omitzero"`
	// ApprovedAs is as in the verdict. It spares a restart the definitions, which the catalog may lack.
	ApprovedAs map[string]string `json:"approvedAs,omitempty"`
}

type toolState struct {
	Name     string         `json:"name"`
	Digest   string         `json:"digest"`
	Findings []rule.Finding `json:"findings,omitempty"`
	// Enforcement is for hidden tools. That of admitted ones is in catalog.json.
	Enforcement []catalog.Enforcement `json:"enforcement,omitempty"`
	// Pin has the digest that catalog.json has.
	Pin *policy.Pin `json:"pin,omitzero"`
}

func stateOf(tool policy.Tool) toolState {
	return toolState{Name: tool.Name, Digest: tool.Digest, Findings: tool.Findings, Pin: tool.Pin}
}

func (s toolState) tool() policy.Tool {
	return policy.Tool{
		Tool: rule.Tool{Name: s.Name, Digest: s.Digest, Findings: s.Findings}, Enforcement: s.Enforcement,
	}
}

func stateOfTools(v policy.Verdict, memory evidence.Memory, withExcluded bool) state {
	s := state{Findings: v.Findings, Probe: memory}
	if withExcluded {
		s.ApprovedAs = v.ApprovedAs
	}
	for _, tool := range v.Tools {
		if len(tool.Findings) > 0 && (tool.Admitted || withExcluded) {
			s.Tools = append(s.Tools, stateOf(tool))
		}
	}
	for _, tool := range v.Hidden {
		stored := stateOf(tool)
		stored.Enforcement = tool.Enforcement
		s.Hidden = append(s.Hidden, stored)
	}
	return s
}

func (s state) pack() []byte {
	if reflect.ValueOf(s).IsZero() {
		return nil
	}
	return Pack(s)
}

// Decode reads back what Encode wrote. Check the payload first, with MatchesStatus or IsIntact.
func Decode(payload Payload) (*Catalog, error) {
	published, err := catalog.FromConfigMap(payload.Data, payload.BinaryData)
	if err != nil {
		return nil, err
	}
	var s state
	if packed, ok := payload.BinaryData[stateKey]; ok {
		if err := Unpack(packed, &s); err != nil {
			return nil, fmt.Errorf("reading %s: %w", stateKey, err)
		}
	}

	index := published.WithGuarded(AllNeeds...).Index()
	c := &Catalog{
		Backend: index.Backend, Memory: s.Probe, Digest: index.Digest, Size: sizeStep(index),
		ContentSize: contentSizeOf(published),
		Verdict: policy.Verdict{
			Findings: s.Findings, Authenticated: index.Authenticated, ApprovedAs: s.ApprovedAs, Calls: index.Calls,
			HasSkills: index.Content.HasSkills, ContentRules: index.Content.ContentRules,
		},
	}
	inService := map[string]toolState{}
	for _, stored := range slices.Concat(s.Tools, s.Content) {
		if tool := stored.tool(); tool.Cause() != nil {
			c.Verdict.Tools = append(c.Verdict.Tools, tool)
		}
		inService[cmp.Or(stored.Pin, &policy.Pin{Digest: stored.Digest}).Digest] = stored
	}
	for _, entry := range slices.Concat(index.Tools, entriesOfContent(index.Content)) {
		stored := inService[entry.Digest]
		tool := policy.Tool{Admitted: true, Pin: stored.Pin}
		tool.Tool = rule.Tool{Name: entry.Name, Digest: cmp.Or(stored.Digest, entry.Digest), Findings: stored.Findings}
		tool.SetOthers(entry.Alternatives, entry.Approved)
		for _, header := range entry.Headers {
			tool.Headers = append(tool.Headers, rule.Header{Name: header.Name, Path: header.Path, Type: header.Type})
			tool.Enforcement = append(tool.Enforcement, header.Enforcement)
		}
		c.Verdict.Tools = append(c.Verdict.Tools, tool)
	}
	slices.SortFunc(c.Verdict.Tools, func(a, b policy.Tool) int { return rule.Compare(&a.Tool, &b.Tool) })
	for _, stored := range s.Hidden {
		c.Verdict.Hidden = append(c.Verdict.Hidden, stored.tool())
	}
	return c, nil
}

func sizeStep(index catalog.Index) SizeStep {
	switch {
	case index.Excluded == nil:
		return WithoutExclusions
	case index.Definitions == "":
		return WithoutDefinitions
	case index.Definitions == catalog.CompressedDefinitionsKey:
		return Compressed
	}
	return Whole
}
