package catalog

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// skills is what a catalog says of the files of skills. Only AddSkillFiles changes it.
type skills struct {
	mutex sync.RWMutex
	// added holds the digests of the definitions whose files are known.
	added map[string]bool
	// files holds the digests of the files of the admitted skills, by URI.
	files map[string][]string
	// listedFolders are those of the admitted skills that list their files, and openFolders those of the others.
	listedFolders, openFolders folders
	// unknownFolders are those of the admitted skills with a definition for which the catalog had no room.
	unknownFolders folders
	// closedFolders are those of the skills that are not admitted.
	closedFolders folders
}

type folders []string

// add takes the name of a skill.
func (f *folders) add(name string) {
	*f = append(*f, strings.TrimSuffix(strings.TrimPrefix(name, wire.Skill.Prefix), "/SKILL.md")+"/")
}

func (f folders) hold(uri string) bool {
	return slices.ContainsFunc(f, func(folder string) bool { return strings.HasPrefix(uri, folder) })
}

// confine is hold for a URI that no server could resolve to a place outside the folder.
func (f folders) confine(uri string) bool {
	decoded, err := url.PathUnescape(uri)
	return f.hold(uri) && err == nil && !strings.Contains(decoded, "..") && !strings.Contains(decoded, "%")
}

// add takes one definition of an admitted skill. It is nil if the catalog had no room for it.
func (s *skills) add(name, digest string, definition []byte) {
	if definition == nil {
		s.unknownFolders.add(name)
		return
	}
	s.added[digest] = true
	files, _ := jsonscan.Elements(jsonscan.Member(definition, wire.Skill.Name, "resources"), len(definition))
	if len(files) == 0 {
		s.openFolders.add(name)
		return
	}
	s.listedFolders.add(name)
	for _, file := range files {
		uri := wire.TextAt(file, "uri")
		s.files[uri] = append(s.files[uri], wire.TextAt(file, "digest"))
	}
}

// claims reports whether a resource can only be the file of a skill.
func (s *skills) claims(uri string) bool {
	// To a server without the extension, a skill:// URI is that of a plain resource.
	hasSkills := len(s.added)+len(s.unknownFolders)+len(s.closedFolders) > 0
	return hasSkills && wire.HasScheme(uri, wire.Skill.Name) ||
		s.listedFolders.hold(uri) || s.unknownFolders.hold(uri) || s.closedFolders.hold(uri)
}

// AddSkillFiles takes an element of skills/list that is being served. If it is an admitted or an approved definition
// which the catalog names only by its digest, its files are admitted from then on, and the result is true.
func (c *Catalog) AddSkillFiles(listed []byte) bool {
	name := wire.Skill.NameOf(listed)
	if !c.AdmitsContent(name) {
		return false
	}
	item, _ := c.ContentItem(name)
	digest, err := c.ContentDigest(name, listed)
	named := slices.Concat([]string{item.Digest}, item.Alternatives, c.index.Content.Approved[name])
	s := c.content.skills
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err != nil || s.added[digest] || !slices.Contains(named, digest) {
		return false
	}
	s.add(name, digest, wire.Skill.Define(listed))
	return true
}

// AdmitsResource reports whether a resource may be listed and read. Check the reply too, if it is a view or
// SkillFileDigests limits it.
func (c *Catalog) AdmitsResource(uri string) bool {
	if c == nil {
		return false
	}
	if wire.IsViewURI(uri) {
		return c.AdmitsContent(wire.View.Prefix + uri)
	}
	s := c.content.skills
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	switch {
	case s.files[uri] != nil:
		return true
	case s.closedFolders.hold(uri):
		return false
	case s.openFolders.confine(uri) && !s.unknownFolders.hold(uri):
		return true
	case c.IsClosed(wire.Skill.Name) && s.claims(uri):
		return false
	}
	return s.listedFolders.confine(uri) || s.unknownFolders.confine(uri) || !c.filters(PlainResources)
}

// LacksSkillOf reports whether a resource is in the folder of an admitted skill whose definition the catalog lacks.
func (c *Catalog) LacksSkillOf(uri string) bool {
	return c != nil && c.content.skills.unknownFolders.hold(uri)
}

// SkillFileDigests returns those that the bytes of a resource may have, if they may not be any.
// There are none for a file that no admitted skill lists.
func (c *Catalog) SkillFileDigests(uri string) (digests []string, isLimited bool) {
	if c == nil || !c.IsClosed(wire.Skill.Name) {
		return nil, false
	}
	s := c.content.skills
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if s.openFolders.confine(uri) && !s.closedFolders.hold(uri) {
		return nil, false
	}
	return s.files[uri], s.files[uri] != nil || !wire.IsViewURI(uri) && s.claims(uri)
}

// SkillAlternative returns the definition with a digest in the Alternatives of a skill, as a server would give it.
func (c *Catalog) SkillAlternative(digest string) (json.RawMessage, bool) {
	if c == nil {
		return nil, false
	}
	kind, listed := wire.ContentIn(c.content.definitions[digest])
	return listed, kind == wire.Skill
}
