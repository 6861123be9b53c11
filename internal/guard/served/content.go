package served

import (
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// WhyContentIsNotAdmitted takes a name such as prompt/review, under which the catalog admits nothing.
func WhyContentIsNotAdmitted(c *catalog.Catalog, name string) Reason {
	switch reason := c.ContentExclusionReason(name); {
	case c == nil:
		return NoCatalog
	case reason != "":
		return excludedBy(reason)
	case c.Index().Content.Omitted:
		return NotAdmitted
	}
	return Unknown
}

func serving(name string, version Version) Tool {
	return Tool{Name: strings.Clone(name), Modern: version, Legacy: version}
}

func decideContent(c *catalog.Catalog, kind *wire.Kind, listed []byte) Tool {
	name := kind.NameOf(listed)
	if !c.AdmitsContent(name) {
		return LeftOut(name, WhyContentIsNotAdmitted(c, name))
	}
	item, isItem := c.ContentItem(name)
	inspected, _ := rule.InspectContent(kind.Define(listed), nil)
	isFaulty := hasNewFault(item.Rules, inspected)
	isApproved := slices.Contains(c.Index().Content.Approved[name], inspected.Digest) &&
		(isItem && slices.Contains(item.Rules, rule.UnverifiableSkill.Name) || !inspected.Has(rule.UnverifiableSkill))
	isAdmitted := inspected.Digest == item.Digest || slices.Contains(item.Alternatives, inspected.Digest)
	if isAdmitted || !isFaulty && (isApproved || !c.IsClosed(kind.Name)) {
		return serving(name, Version{Definition: listed})
	}

	stored, isStored := c.ContentDefinition(name)
	switch {
	case isFaulty && (!isItem || !kind.HasStandIn):
		return LeftOut(name, Faulty)
	case !isItem || !kind.HasStandIn:
		return LeftOut(name, Changed)
	case !isStored:
		return LeftOut(name, DefinitionsOmitted)
	}
	version := Version{Definition: stored, Reason: Changed}
	if item.Pinned {
		version.Reason = Pinned
	}
	// A caller that is listed the same as the operator may see what the operator saw.
	if c.Index().Authenticated && inspected.Digest != item.HeldDigest {
		version.Definition = sharedContent(parseObject(stored), parseObject(listed))
	}
	if version.Definition == nil {
		return LeftOut(name, NothingShared)
	}
	return serving(name, version)
}

// sharedContent returns what a caller's prompt or template has too, or nil. Instructions are one text, and share none.
func sharedContent(ours, theirs object) []byte {
	shared := sharedMembers(ours, theirs)
	if shared["name"] == nil {
		return nil
	}
	ourArguments, _ := ours["arguments"].([]any)
	theirArguments, _ := theirs["arguments"].([]any)
	theirsByName := map[string]object{}
	for _, argument := range theirArguments {
		members, _ := argument.(object)
		name, _ := members["name"].(string)
		theirsByName[name] = members
	}
	var arguments []any
	for _, argument := range ourArguments {
		members, _ := argument.(object)
		if name, _ := members["name"].(string); theirsByName[name] != nil {
			arguments = append(arguments, sharedMembers(members, theirsByName[name]))
		}
	}
	if arguments != nil {
		shared["arguments"] = arguments
	}
	return canonical.Append(nil, shared)
}
