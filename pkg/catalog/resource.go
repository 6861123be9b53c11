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
		return c.AdmitsContent(wire.View.Prefix+uri) || c.AdmitsThroughTemplate(uri)
	}
	s := &c.content.skills
	switch {
	case s.files[uri] != nil:
		return true
	case s.closedFolders.hold(uri):
		return false
	case s.openFolders.confine(uri), c.SkillsToGet(uri) != nil:
		return true
	case c.IsClosed(wire.Skill.Name) && s.claims(uri):
		return false
	}
	return s.admittedFolders.confine(uri) || !c.filters(PlainResources)
}

var templateExpression = regexp.MustCompile(`\{[^}]*\}`)

// AdmitsThroughTemplate reports whether a URI fits an admitted template of views, and is not excluded.
// Any admitted view may be served under it.
func (c *Catalog) AdmitsThroughTemplate(viewURI string) bool {
	if c == nil || c.ContentExclusionReason(wire.View.Prefix+viewURI) != "" {
		return false
	}
	return slices.ContainsFunc(c.index.Content.Items, func(item ContentItem) bool {
		template, isTemplate := strings.CutPrefix(item.Name, wire.Template.Prefix)
		return isTemplate && wire.IsViewURI(template) &&
			glob.Match(templateExpression.ReplaceAllString(template, "*"), viewURI)
	})
}
