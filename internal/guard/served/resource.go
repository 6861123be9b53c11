package served

import (
	"slices"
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
	if c.LacksSkillOf(uri) && c.IsClosed(wire.Skill.Name) {
		return FilesOmitted
	}
	if c.ContentExclusionReason(catalog.PlainResources) != "" {
		return Excluded
	}
	return OfAnotherSkill
}

// decideResource takes an entry of resources/list. Hosts may take a view's CSP from it.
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
	admitted, _ := c.ContentDefinition(wire.View.Prefix + uri)
	ui := jsonscan.Member(admitted, "_meta", "ui")
	if ui == nil { // the contents have their own, which hosts prefer
		first, _ := jsonscan.Elements(jsonscan.Member(admitted, "contents"), 0)
		ui = jsonscan.Member(slices.Concat(first...), "_meta", "ui")
	}
	meta, _ := entry["_meta"].(object)
	if meta["ui"] == nil || equal(meta["ui"], parseObject(ui)) {
		return serving(uri, Version{Definition: listed})
	}
	delete(meta, "ui")
	if ui != nil {
		meta["ui"] = parseObject(ui)
	}
	return serving(uri, Version{Definition: canonical.Append(nil, entry), Reason: Changed})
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

func isViewType(mimeType string) bool { return strings.Contains(strings.ToLower(mimeType), "mcp-app") }

// DecideRead takes result.contents with its texts hashed, and the URI that was asked for, if that is known.
// The reason is empty if the caller may have it.
func DecideRead(c *catalog.Catalog, requested string, hashed []byte) (name string, why Reason) {
	parts, _ := jsonscan.Elements(hashed, len(hashed))
	uri := requested
	isView := wire.IsViewURI(requested) || !jsontext.Value(hashed).IsValid(canonical.Lenient...)
	for _, text := range parts {
		part, isClear := parseResource(text)
		own, _ := part["uri"].(string)
		mimeType, _ := part["mimeType"].(string)
		for _, file := range [...]string{requested, own} {
			switch digests, isLimited := c.SkillFileDigests(file); {
			case isLimited && digests == nil:
				return wire.Skill.Prefix + file, WhyResourceIsNotAdmitted(c, file)
			case isLimited && (!isClear || !holdsFile(part, digests)):
				return wire.Skill.Prefix + file, FileChanged
			}
		}
		if !isView && (!isClear || wire.IsViewURI(own) || isViewType(mimeType)) {
			uri, isView = own, true
		}
	}
	if !isView || !c.IsClosed(wire.View.Name) {
		return "", ""
	}
	name = wire.View.Prefix + uri
	return name, whyViewIsRefused(c, name, hashed)
}

// holdsFile reports whether each text and blob of a part has one of the digests.
func holdsFile(part object, digests []string) bool {
	for key, member := range part {
		body, _ := member.(object)
		digest, _ := body["digest"].(string)
		isBody := strings.EqualFold(key, "text") || strings.EqualFold(key, "blob")
		if isBody && member != nil && !slices.Contains(digests, digest) {
			return false
		}
	}
	return true
}

func whyViewIsRefused(c *catalog.Catalog, name string, hashed []byte) Reason {
	if !c.AdmitsContent(name) {
		return WhyContentIsNotAdmitted(c, name)
	}
	digest, err := c.ContentDigest(name, hashed)
	isApproved := err == nil && slices.Contains(c.Index().Content.Approved[name], digest)
	if isApproved || c.AdmitsContentDefinition(name, hashed) {
		return ""
	}
	return Changed
}
