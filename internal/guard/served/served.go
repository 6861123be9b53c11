// Package served decides what a caller gets in place of each definition that a server lists. It does no I/O.
package served

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Tool is the decision on one definition.
type Tool struct {
	// Name is that of a tool, the whole name of content, or the URI of a plain resource.
	Name string
	// Modern is for callers on 2026-07-28, and Legacy for older ones.
	Modern, Legacy Version
}

// Version is what one kind of caller gets.
type Version struct {
	// Definition is one line of JSON, or nil if the tool is left out.
	Definition []byte
	// Reason is empty if Definition is the server's own.
	Reason Reason
}

// Reason says why a caller does not get what the server lists.
type Reason string

// The reasons to leave a tool out.
const (
	NoCatalog Reason = "NoCatalog"
	Excluded  Reason = "Excluded"
	Held      Reason = "Held"
	Unknown   Reason = "Unknown"
	// NotAdmitted stands for the three above in a catalog that had no room for its exclusions.
	NotAdmitted        Reason = "NotAdmitted"
	OfAnotherSkill     Reason = "OfAnotherSkill"
	FileChanged        Reason = "FileChanged"
	FileUnverified     Reason = "FileUnverified"
	UnknownNeed        Reason = "UnknownNeed"
	Malformed          Reason = "Malformed"
	TooLarge           Reason = "TooLarge"
	DefinitionsOmitted Reason = "DefinitionsOmitted"
	NothingShared      Reason = "NothingShared"
	Repeated           Reason = "Repeated"
	Faulty             Reason = "Faulty"
)

// The reasons to serve another definition.
const (
	Changed             Reason = "Changed"
	Pinned              Reason = "Pinned"
	OutputSchemaDiffers Reason = "OutputSchemaDiffers"
	OlderProtocol       Reason = "OlderProtocol"
)

// Explanation completes a sentence about the tool.
func (r Reason) Explanation() string { return explanations[r] }

var explanations = map[Reason]string{
	NoCatalog:          "there is no catalog that can be read",
	Excluded:           "it is excluded",
	Held:               "it is held until it is approved",
	Unknown:            "it is unknown, since the server has not listed it to the operator",
	NotAdmitted:        "it is excluded, held or unknown, and the catalog is too large to say which",
	OfAnotherSkill:     "it is not a file of an admitted skill",
	FileChanged:        "the file does not have the digest that an approved entry of skills/list gave it",
	FileUnverified:     "the catalog lacks the file's digest, and the server has not answered skills/get",
	UnknownNeed:        "it is safe only behind a newer guard",
	Malformed:          "its definition has no name that can be read",
	TooLarge:           "its definition is over the size limit, which is 256 KiB for a tool",
	DefinitionsOmitted: "its definition is not admitted, and the catalog is too large to hold the admitted one",
	NothingShared:      "what this caller's definition shares with the admitted one is not valid",
	Faulty:             "it breaks a static rule, which mcpadmit check names",
	Repeated:           "the list has it twice, and only the first is served",

	Changed:             "its definition is not admitted",
	Pinned:              "its new definition awaits approval, so the approved one is served",
	OutputSchemaDiffers: "its outputSchema is not the admitted one, so none is served",
	OlderProtocol:       "its outputSchema is not an object, so none is served on a protocol before 2026-07-28",
}

// WhyNotAdmitted takes the name of a tool that the catalog does not admit.
func WhyNotAdmitted(c *catalog.Catalog, name string) Reason {
	switch reason := c.ExclusionReason(name); {
	case c == nil:
		return NoCatalog
	case reason != "":
		return excludedBy(reason)
	case slices.ContainsFunc(c.Index().Guarded, func(tool catalog.Tool) bool { return tool.Name == name }):
		return UnknownNeed
	case c.Index().Excluded == nil:
		return NotAdmitted
	}
	return Unknown
}

func excludedBy(ruleName string) Reason {
	if ruleName == rule.NotApproved.Name {
		return Held
	}
	return Excluded
}

// LeftOut returns the decision to serve nothing.
func LeftOut(name string, why Reason) Tool {
	name = strings.Clone(safetext.Bound(name, rule.MaxNameBytes))
	return Tool{Name: name, Modern: Version{Reason: why}, Legacy: Version{Reason: why}}
}

// Decide takes one item as a server gives it. Its result may share memory with the item and the catalog.
func Decide(c *catalog.Catalog, kind *wire.Kind, listed []byte) Tool {
	switch kind {
	case wire.Tool:
		return decideTool(c, listed)
	case wire.Resource:
		return decideResource(c, compact(listed))
	}
	return decideContent(c, kind, compact(listed))
}

// decideTool takes one element of a tools array.
func decideTool(c *catalog.Catalog, listed []byte) Tool {
	name := wire.NameOf(listed)
	if name == "" {
		return LeftOut(name, Malformed)
	}
	admitted, isAdmitted := c.Tool(name)
	if !isAdmitted {
		return LeftOut(name, WhyNotAdmitted(c, name))
	}
	listed = compact(listed)
	if len(listed) > rule.MaxToolBytes {
		return LeftOut(name, TooLarge)
	}
	version := Version{Definition: listed}
	if !c.AdmitsDefinition(name, listed) && !isApproved(admitted, listed) {
		version = substitute(c, admitted, listed)
	}
	return Tool{Name: name, Modern: version, Legacy: forOlderProtocols(version)}
}

// compact removes white space, since a line break would end an event's line.
func compact(definition []byte) []byte {
	compacted := jsontext.Value(definition).Clone()
	_ = compacted.Compact(canonical.Lenient...) // one that is not JSON stays as it is, and is never served
	if len(compacted) == len(definition) {
		return definition
	}
	return slices.Clone(compacted)
}

// isApproved accepts a definition that the operator has yet to see, if it would pass and needs no new probe.
func isApproved(admitted catalog.Tool, listed []byte) bool {
	if len(admitted.Approved) == 0 {
		return false
	}
	inspected, _ := rule.Inspect(listed, nil)
	hasSameHeaders := slices.EqualFunc(inspected.Headers, admitted.Headers, func(a rule.Header, b catalog.Header) bool {
		return a.Name == b.Name && a.Type == b.Type && slices.Equal(a.Path, b.Path)
	})
	hasApproval := slices.Contains(admitted.Approved, inspected.Digest) ||
		slices.Contains(admitted.Approved, rule.SortedDigest(listed))
	return hasApproval && hasSameHeaders && !hasNewFault(admitted.Rules, inspected)
}

// hasNewFault ignores the rules that the admitted definition is allowed to break.
func hasNewFault(allowed []string, inspected rule.Tool) bool {
	return slices.ContainsFunc(inspected.Findings, func(f rule.Finding) bool {
		return f.Action == rule.Exclude && !slices.Contains(allowed, f.Rule)
	})
}

const outputSchema = "outputSchema"

// substitute returns what stands in for a definition that is not admitted.
func substitute(c *catalog.Catalog, admitted catalog.Tool, listed []byte) Version {
	outline, listedSchema := rule.Unordered(listed)
	stored, isStored := c.Definition(admitted.Name)
	storedOutline, storedSchema := rule.Unordered(stored)
	known := append(slices.Clip(admitted.Alternatives),
		catalog.Alternative{Outline: storedOutline, OutputOutline: storedSchema})
	hasOutline := func(a catalog.Alternative) bool { return outline != "" && a.Outline == outline }
	hasBoth := func(a catalog.Alternative) bool { return hasOutline(a) && a.OutputOutline == listedSchema }
	switch {
	case slices.ContainsFunc(known, hasBoth):
		return Version{Definition: listed} // only the order of a set differs
	case slices.ContainsFunc(known, hasOutline):
		return Version{Definition: withoutOutputSchema(listed), Reason: OutputSchemaDiffers}
	case !isStored:
		return Version{Reason: DefinitionsOmitted}
	}

	ours := parseObject(stored)
	kept := without(ours, outputSchema)
	// A caller that is listed the same as the operator may see what the operator saw.
	isListedAsToOperator := outline != "" && outline == admitted.HeldOutline
	if c.Index().Authenticated && !isListedAsToOperator {
		kept = sharedTool(kept, parseObject(listed))
	}
	// Clients check a result against this schema after the tool has run, so a stale one makes an agent repeat a write.
	if storedSchema != "" && storedSchema == listedSchema {
		kept[outputSchema] = ours[outputSchema]
	}
	definition, reason := canonical.Append(nil, kept), Changed
	if slices.Contains(admitted.Needs, catalog.NeedPin) {
		reason = Pinned
	}
	if slices.Equal(definition, stored) {
		return Version{Definition: stored, Reason: reason} // one copy in memory will do
	}
	if inspected, _ := rule.Inspect(definition, nil); hasNewFault(admitted.Rules, inspected) {
		return Version{Reason: NothingShared}
	}
	return Version{Definition: definition, Reason: reason}
}

// forOlderProtocols leaves out an output schema for which TypeScript clients would refuse the whole list.
func forOlderProtocols(version Version) Version {
	members, _ := jsonscan.Members(version.Definition, outputSchema)
	schema := parseObject(members[outputSchema])
	if schema == nil || schema["type"] == "object" {
		return version
	}
	return Version{Definition: withoutOutputSchema(version.Definition), Reason: cmp.Or(version.Reason, OlderProtocol)}
}

func withoutOutputSchema(definition []byte) []byte {
	return canonical.Append(nil, without(parseObject(definition), outputSchema))
}

// object is JSON that is truly open: a definition may have any member.
type object = map[string]any

func parseObject(definition []byte) object {
	value, _ := canonical.Parse(definition, canonical.Lenient...) // one that is not JSON has no members
	parsed, _ := value.(object)
	return parsed
}

func without(tool object, member string) object {
	tool = maps.Clone(tool)
	delete(tool, member)
	return tool
}
