package catalog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/glob"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// AdmitsResource reports whether a resource may be listed and read. Check the reply too, if it is a view or
// SkillFileDigests limits it.
func (c *Catalog) AdmitsResource(uri string) bool {
	if c == nil {
		return false
	}
	if wire.IsViewURI(uri) {
		name := wire.View.Prefix + uri
		return c.AdmitsContent(name) || c.ContentExclusionReason(name) == "" && c.hasTemplateFor(uri)
	}
	s, isClosed := &c.content.skills, c.IsClosed(wire.Skill.Name)
	switch {
	case s.files[uri] != nil, isClosed && s.hasMissingVersionFor(uri):
		return true
	case s.closedFolders.hold(uri):
		return false
	case s.openFolders.confine(uri):
		return true
	case isClosed && s.claims(uri):
		return false
	}
	return s.admittedFolders.confine(uri) || !c.filters(PlainResources)
}

var templateExpression = regexp.MustCompile(`\{[^}]*\}`)

// hasTemplateFor may match too much, since the reply must still be an admitted view.
func (c *Catalog) hasTemplateFor(viewURI string) bool {
	return slices.ContainsFunc(c.index.Content.Items, func(item ContentItem) bool {
		template, isTemplate := strings.CutPrefix(item.Name, wire.Template.Prefix)
		return isTemplate && wire.IsViewURI(template) &&
			glob.Match(templateExpression.ReplaceAllString(template, "*"), viewURI)
	})
}
