package served

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// JudgesResources reports whether a catalog keeps any resource from callers.
func JudgesResources(c *catalog.Catalog) bool {
	content := c.Index().Content
	return JudgesReads(c) || len(content.Exclude)+len(content.Excluded) > 0
}

// JudgesReads reports whether a catalog asks anything of what resources/read returns.
func JudgesReads(c *catalog.Catalog) bool {
	return c.IsClosed(wire.View.Name) || c.IsClosed(wire.Skill.Name)
}

// WhyResourceIsNotAdmitted takes a URI that the catalog does not admit.
func WhyResourceIsNotAdmitted(c *catalog.Catalog, uri string) Reason {
	if c == nil || wire.IsViewURI(uri) {
		return WhyContentIsNotAdmitted(c, wire.View.Prefix+uri)
	}
	if reason := c.SkillExclusionReason(uri); reason != "" {
		return excludedBy(reason)
	}
	if c.ContentExclusionReason(catalog.PlainResources) != "" {
		return Excluded
	}
	return OfAnotherSkill
}

// decideResource takes an entry of resources/list.
func decideResource(c *catalog.Catalog, listed []byte) Tool {
	entry, isClear := parseResource(listed)
	uri, _ := entry["uri"].(string)
	switch {
	case !isClear:
		return LeftOut(uri, Malformed)
	case !c.AdmitsResource(uri):
		return LeftOut(uri, WhyResourceIsNotAdmitted(c, uri))
	case !wire.IsViewURI(uri) || !c.IsClosed(wire.View.Name):
		return serving(uri, Version{Definition: listed})
	}
	return decideViewEntry(c, uri, entry, listed)
}

// parseResource reports whether every client finds the same in a resource as the guard does. Some take a key in
// another case, or in Python's spelling. That matters only if it could hide a view or its CSP.
func parseResource(text []byte) (resource object, isClear bool) {
	value, err := canonical.Parse(text, jsontext.AllowInvalidUTF8(true))
	resource, isObject := value.(object)
	for key, member := range resource {
		text, _ := member.(string)
		members, _ := member.(object)
		isLike := func(known string) bool {
			return key != known && strings.EqualFold(strings.ReplaceAll(key, "_", ""), strings.TrimPrefix(known, "_"))
		}
		if isLike("uri") || isLike("mimeType") && isViewType(text) || isLike("_meta") && members["ui"] != nil {
			return resource, false
		}
	}
	return resource, err == nil && isObject
}

// MayBeItem reports whether a resource is a view, or may be the file of a skill that is checked.
func MayBeItem(c *catalog.Catalog, uri string) bool {
	_, isLimited := c.SkillFileDigests(uri)
	return isLimited || wire.IsViewURI(uri)
}

// Read is the decision on a reply to resources/read. Its Reason is empty if the caller may have it.
type Read struct {
	Name   string
	Reason Reason
	// SkillsToGet has the URIs of the skills whose entries could lift a refusal.
	SkillsToGet []string
}

// DecideRead takes result.contents with its texts hashed, and the URI that was asked for, if that is known.
func DecideRead(c *catalog.Catalog, requested string, hashed []byte) (read Read) {
	texts, _ := jsonscan.Elements(hashed, len(hashed))
	uri := requested
	isView := wire.IsViewURI(requested) || !jsontext.Value(hashed).IsValid(canonical.Lenient...)
	for _, text := range texts {
		part, isClear := parseResource(text)
		own, _ := part["uri"].(string)
		mimeType, _ := part["mimeType"].(string)
		read.checkSkillFile(c, requested, part, isClear)
		read.checkSkillFile(c, own, part, isClear)
		if !isView && (!isClear || wire.IsViewURI(own) || isViewType(mimeType)) {
			uri, isView = own, true
		}
	}
	if read.Reason == "" && isView && c.IsClosed(wire.View.Name) {
		read.Name, read.Reason = wire.View.Prefix+uri, whyViewIsRefused(c, uri, hashed)
	}
	return read
}
