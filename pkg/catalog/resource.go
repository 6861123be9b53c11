package catalog

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// skills is what a catalog says of the files of skills.
type skills struct {
	hasSkills bool
	// skillFiles holds the digests of the files of the admitted skills, by URI.
	skillFiles map[string][]string
	// openFolders are those of the admitted skills that give no digests.
	openFolders []string
	// unknownFolders are those of the admitted skills with a definition for which the catalog had no room.
	unknownFolders []string
	// closedFolders are those of the skills that are not admitted.
	closedFolders []string
}

// addSkill takes one definition of an admitted skill. It is nil if the catalog had no room for it.
func (s *skills) addSkill(name string, definition []byte) {
	s.hasSkills = true
	files, _ := jsonscan.Elements(jsonscan.Member(definition, wire.Skill.Name, "resources"), len(definition))
	switch {
	case definition == nil:
		s.unknownFolders = append(s.unknownFolders, folderOf(name))
	case len(files) == 0:
		s.openFolders = append(s.openFolders, folderOf(name))
	}
	for _, file := range files {
		uri := wire.TextAt(file, "uri")
		s.skillFiles[uri] = append(s.skillFiles[uri], wire.TextAt(file, "digest"))
	}
}

// folderOf takes the name of a skill.
func folderOf(name string) string {
	return strings.TrimSuffix(strings.TrimPrefix(name, wire.Skill.Prefix), "/SKILL.md") + "/"
}

func isInAny(folders []string, uri string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(uri, folder) })
}

// AdmitsResource reports whether a resource may be listed and read. Check the reply too, if it is a view or
// SkillFileDigests has any for it.
func (c *Catalog) AdmitsResource(uri string) bool {
	switch {
	case c == nil:
		return false
	case wire.IsViewURI(uri):
		return c.AdmitsContent(wire.View.Prefix + uri)
	case c.content.skillFiles[uri] != nil:
		return true
	case isInAny(c.content.closedFolders, uri):
		return false
	case c.LacksSkillOf(uri):
		return !c.IsClosed(wire.Skill.Name)
	case isInAny(c.content.openFolders, uri):
		return true
	}
	// To a server without the extension, such a URI is that of a plain resource.
	isUnknownSkill := c.content.hasSkills && c.IsClosed(wire.Skill.Name) && wire.HasScheme(uri, wire.Skill.Name)
	return !isUnknownSkill && !c.filters(PlainResources)
}

// LacksSkillOf reports whether a resource is in the folder of an admitted skill whose definition the catalog lacks.
func (c *Catalog) LacksSkillOf(uri string) bool {
	return c != nil && isInAny(c.content.unknownFolders, uri)
}

// SkillFileDigests returns those that the bytes of a resource may have. It returns nil if they may be any.
func (c *Catalog) SkillFileDigests(uri string) []string {
	if c == nil || !c.IsClosed(wire.Skill.Name) || isInAny(c.content.openFolders, uri) {
		return nil
	}
	return c.content.skillFiles[uri]
}

// SkillAlternative returns the definition with a digest in the Alternatives of a skill, as a server would give it.
func (c *Catalog) SkillAlternative(digest string) (json.RawMessage, bool) {
	if c == nil {
		return nil, false
	}
	kind, listed := wire.ContentIn(c.content.definitions[digest])
	return listed, kind == wire.Skill
}
