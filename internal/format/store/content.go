package store

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/glob"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// ClosedContent admits no content.
func ClosedContent() (rules catalog.ContentRules) {
	for _, kind := range wire.ContentKinds {
		rules.Closed = append(rules.Closed, kind.Name)
	}
	return rules
}

// leastContent is what a catalog says if its tools leave no room. It lets nothing through that the verdict does not.
func leastContent(v policy.Verdict) catalog.Content {
	rules, content := v.ContentRules, v.OnlyContent().Tools
	least := catalog.Content{Omitted: len(content)+len(rules.Exclude)+len(rules.Approved) > 0}
	least.Closed, least.HasSkills = rules.Closed, v.HasSkills
	if len(rules.Exclude) > 0 || slices.ContainsFunc(content, func(t policy.Tool) bool { return !t.Admitted }) {
		least.ContentRules = ClosedContent()
	}
	if slices.ContainsFunc(
		rules.Exclude,
		func(pattern string) bool { return glob.Match(pattern, catalog.PlainResources) },
	) {
		least.Exclude = []string{catalog.PlainResources}
	}
	return least
}

// withContent returns the payload of the tools with as much of the content as fits beside them.
func (p Payload) withContent(
	index catalog.Index, s state, v policy.Verdict, definitions Definitions,
) (Payload, SizeStep) {
	if !index.Content.Omitted {
		return p, Whole
	}
	index.Content = indexOfContent(v)
	for _, item := range v.Tools {
		if len(item.Findings) > 0 {
			s.Content = append(s.Content, stateOf(item))
		}
	}
	atHand, isComplete := definitionsOfContent(v, definitions)
	packed, list := s.pack(), string(marshalRaw(atHand))
	for step := range WithoutExclusions {
		payload := Payload{Data: maps.Clone(p.Data), BinaryData: maps.Clone(p.BinaryData)}
		index.Content.Definitions = ""
		if step < WithoutDefinitions && len(atHand) > 0 {
			index.Content.Definitions = payload.add(catalog.ContentDefinitionsKey, list, step)
		}
		if packed != nil {
			payload.BinaryData[stateKey] = packed
		}
		payload.Data[catalog.IndexKey] = string(marshal(index))
		if payload.Fits() && !isComplete {
			return payload, WithoutDefinitions
		}
		if payload.Fits() {
			return payload, step
		}
	}
	return p, WithoutExclusions
}

// definitionsOfContent returns those that a catalog should hold and that are at hand, by their keys in it.
func definitionsOfContent(v policy.Verdict, definitions Definitions) (_ map[string]jsontext.Value, isComplete bool) {
	byKey := map[string]jsontext.Value{}
	for _, item := range v.Tools {
		if !item.Admitted {
			continue
		}
		byKey[rule.PublicName(item.Name)] = definitions(item.Served())
		if rule.KindOf(item.Name) != wire.Skill {
			continue
		}
		for _, alternative := range item.Alternatives() {
			byKey[alternative.Digest] = definitions(&rule.Tool{Name: item.Name, Digest: alternative.Digest})
		}
	}
	wanted := len(byKey)
	maps.DeleteFunc(byKey, func(_ string, definition jsontext.Value) bool { return definition == nil })
	return byKey, len(byKey) == wanted
}

// marshalRaw leaves each canonical form as it is.
func marshalRaw(definitions map[string]jsontext.Value) []byte {
	object := []byte{'{'}
	for i, name := range slices.Sorted(maps.Keys(definitions)) {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(append(append(object, marshal(name)...), ':'), definitions[name]...)
	}
	return append(object, '}')
}

func indexOfContent(v policy.Verdict) catalog.Content {
	content := catalog.Content{ContentRules: v.ContentRules, HasSkills: v.HasSkills}
	content.Approved = maps.Clone(content.Approved)
	for _, item := range v.Tools {
		name := rule.PublicName(item.Name)
		if !item.Admitted {
			content.Excluded = append(content.Excluded, catalog.Exclusion{Name: name, Reason: item.Cause().Rule})
			delete(content.Approved, name)
			continue
		}
		entry := catalog.ContentItem{
			Name:   name,
			Digest: item.Served().Digest,
			Pinned: item.Pinned(),
			Rules:  rulesOf(&item),
		}
		if item.Pinned() {
			entry.HeldDigest = item.Pin.Outline
		}
		for _, alternative := range item.Alternatives() {
			entry.Alternatives = append(entry.Alternatives, alternative.Digest)
		}
		if slices.Equal(content.Approved[name], []string{entry.Digest}) {
			delete(content.Approved, name)
		}
		content.Items = append(content.Items, entry)
	}
	content.Excluded = slices.Compact(content.Excluded)
	return content
}

// entriesOfContent returns the admitted content in the form of tools.
func entriesOfContent(content catalog.Content) (entries []catalog.Tool) {
	for _, item := range content.Items {
		entry := catalog.Tool{Name: rule.ContentName(item.Name), Digest: item.Digest}
		for _, digest := range item.Alternatives {
			entry.Alternatives = append(entry.Alternatives, catalog.Alternative{Digest: digest})
		}
		entries = append(entries, entry)
	}
	return entries
}

func contentSizeOf(c *catalog.Catalog) SizeStep {
	content := c.Index().Content
	lacksAlternative := func(digest string) bool {
		_, isStored := c.SkillAlternative(digest)
		return !isStored
	}
	lacksDefinition := func(item catalog.ContentItem) bool {
		_, isStored := c.ContentDefinition(item.Name)
		isSkill := wire.KindOf(item.Name) == wire.Skill
		return !isStored || isSkill && slices.ContainsFunc(item.Alternatives, lacksAlternative)
	}
	switch {
	case content.Omitted:
		return WithoutExclusions
	case slices.ContainsFunc(content.Items, lacksDefinition):
		return WithoutDefinitions
	case content.Definitions == catalog.CompressedContentDefinitionsKey:
		return Compressed
	}
	return Whole
}
