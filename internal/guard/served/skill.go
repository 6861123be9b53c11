package served

import (
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// WithSkills is that of the catalog, for the entries that a caller would be served.
func WithSkills(c *catalog.Catalog, entries [][]byte) *catalog.Catalog {
	isLeftOut := func(entry []byte) bool { return Decide(c, wire.Skill, entry).Modern.Reason != "" }
	return c.WithSkills(slices.DeleteFunc(slices.Clone(entries), isLeftOut)...)
}

// checkSkillFile refuses a part of a reply that is not what an admitted skill has at a URI.
func (r *Read) checkSkillFile(c *catalog.Catalog, uri string, part object, isClear bool) {
	why := FileChanged
	switch digests, isLimited := c.SkillFileDigests(uri); {
	case !isLimited:
		return
	case digests == nil:
		why = WhyResourceIsNotAdmitted(c, uri)
	case isClear && holdsFile(part, digests):
		return
	}
	if r.Reason == "" {
		r.Name, r.Reason = wire.Skill.Prefix+uri, why
	}
	for _, skill := range c.SkillsToGet(uri) {
		if !slices.Contains(r.SkillsToGet, skill) {
			r.SkillsToGet = append(r.SkillsToGet, skill)
		}
	}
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
