package catalog

import (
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
	// openFolders are those of the admitted skills whose files the catalog does not all name.
	openFolders []string
	// closedFolders are those of the skills that are not admitted.
	closedFolders []string
}

// addSkill takes an admitted one. Its definition is nil if the catalog had no room for it.
func (s *skills) addSkill(item ContentItem, definition []byte) {
	s.hasSkills = true
	files, _ := jsonscan.Elements(jsonscan.Member(definition, wire.Skill.Name, "resources"), len(definition))
	if len(files) == 0 || len(item.Alternatives) > 0 {
		s.openFolders = append(s.openFolders, folderOf(item.Name))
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
	case isInAny(c.content.openFolders, uri):
		return true
	}
	// To a server without the extension, such a URI is that of a plain resource.
	isUnknownSkill := c.content.hasSkills && c.IsClosed(wire.Skill.Name) && wire.HasScheme(uri, wire.Skill.Name)
	return !isUnknownSkill && !c.filters(PlainResources)
}

// SkillFileDigests returns those that the bytes of a resource may have. It returns nil if they may be any.
func (c *Catalog) SkillFileDigests(uri string) []string {
	if c == nil || !c.IsClosed(wire.Skill.Name) || isInAny(c.content.openFolders, uri) {
		return nil
	}
	return c.content.skillFiles[uri]
}
