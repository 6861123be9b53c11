package catalog

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// skills is what a catalog says of the files of skills.
type skills struct {
	// isDeclared is true if the server is known to have the extension.
	isDeclared bool
	// files holds the digests of the files of the admitted skills, by URI.
	files map[string][]string
	// missing holds, by a skill's name, the admitted or approved digests whose definitions the catalog lacks.
	missing map[string][]string
	// openFolders are those of the admittedFolders whose skills do not list their files.
	admittedFolders, openFolders folders
	// closedFolders are those of the skills that are not admitted.
	closedFolders folders
}

type folders []string

func folderOf(skillName string) string {
	return strings.TrimSuffix(strings.TrimPrefix(skillName, wire.Skill.Prefix), "/SKILL.md") + "/"
}

func (f folders) hold(uri string) bool {
	return slices.ContainsFunc(f, func(folder string) bool { return strings.HasPrefix(uri, folder) })
}

// confine is hold for a URI that no server could resolve to a place outside the folder.
func (f folders) confine(uri string) bool {
	decoded, err := url.PathUnescape(uri)
	return f.hold(uri) && err == nil && !strings.Contains(decoded, "..") && !strings.Contains(decoded, "%")
}

// readSkills takes a catalog whose definitions have been checked against their digests.
func (c *Catalog) readSkills() {
	index := c.index.Content
	s := skills{files: map[string][]string{}, missing: map[string][]string{}}
	for _, item := range index.Items {
		if wire.KindOf(item.Name) != wire.Skill {
			continue
		}
		s.admittedFolders = append(s.admittedFolders, folderOf(item.Name))
		s.addVersion(item.Name, item.Digest, c.content.definitions[item.Name])
		for _, digest := range item.Alternatives {
			s.addVersion(item.Name, digest, c.content.definitions[digest])
		}
	}
	for name, digests := range index.Approved {
		if wire.KindOf(name) != wire.Skill || !c.AdmitsContent(name) {
			continue
		}
		item, isItem := c.content.items[name]
		if !isItem {
			s.admittedFolders = append(s.admittedFolders, folderOf(name))
		}
		for _, digest := range digests {
			if digest != item.Digest && !slices.Contains(item.Alternatives, digest) {
				s.addVersion(name, digest, nil)
			}
		}
	}
	for _, excluded := range index.Excluded {
		if wire.KindOf(excluded.Name) == wire.Skill {
			s.closedFolders = append(s.closedFolders, folderOf(excluded.Name))
		}
	}
	s.isDeclared = index.HasSkills || len(s.admittedFolders)+len(s.closedFolders) > 0
	c.content.skills = s
}

// addVersion takes a definition that is nil if the catalog lacks it. It writes to no slice that a copy may share.
func (s *skills) addVersion(name, digest string, definition []byte) {
	if definition == nil {
		s.missing[name] = append(s.missing[name], digest)
		return
	}
	files, _ := jsonscan.Elements(jsonscan.Member(definition, wire.Skill.Name, "resources"), len(definition))
	if len(files) == 0 {
		s.openFolders = append(slices.Clip(s.openFolders), folderOf(name))
	}
	for _, file := range files {
		uri := wire.TextAt(file, "uri")
		s.files[uri] = append(slices.Clip(s.files[uri]), wire.TextAt(file, "digest"))
	}
}

// claims reports whether a resource can only be the file of a skill.
func (s *skills) claims(uri string) bool {
	// To a server without the extension, a skill:// URI is that of a plain resource.
	return s.isDeclared && wire.HasScheme(uri, wire.Skill.Name) ||
		s.admittedFolders.hold(uri) || s.closedFolders.hold(uri)
}

// SkillFileDigests returns those that the bytes of a resource may have, if they may not be any.
// There are none for a file that no admitted skill lists.
func (c *Catalog) SkillFileDigests(uri string) (digests []string, isLimited bool) {
	if c == nil || !c.IsClosed(wire.Skill.Name) {
		return nil, false
	}
	s := &c.content.skills
	if s.openFolders.confine(uri) && !s.closedFolders.hold(uri) {
		return nil, false
	}
	return s.files[uri], s.files[uri] != nil || !wire.IsViewURI(uri) && s.claims(uri)
}

// SkillExclusionReason returns the rule that excludes a skill in whose folder a resource is, or "".
func (c *Catalog) SkillExclusionReason(uri string) string {
	for _, excluded := range c.Index().Content.Excluded {
		if wire.KindOf(excluded.Name) == wire.Skill && strings.HasPrefix(uri, folderOf(excluded.Name)) {
			return excluded.Reason
		}
	}
	return ""
}

// SkillsToGet returns the URIs of the skills whose entries could add to SkillFileDigests, since the catalog has an
// admitted or approved version of them only as a digest. Ask the server with skills/get, and call WithSkills.
func (c *Catalog) SkillsToGet(uri string) (skillURIs []string) {
	if c == nil || !c.IsClosed(wire.Skill.Name) {
		return nil
	}
	for name, digests := range c.content.skills.missing {
		if len(digests) > 0 && strings.HasPrefix(uri, folderOf(name)) {
			skillURIs = append(skillURIs, strings.TrimPrefix(name, wire.Skill.Prefix))
		}
	}
	return skillURIs
}

// WithSkills returns a catalog that also has the files of these entries, as far as they are admitted or approved.
func (c *Catalog) WithSkills(entries ...[]byte) *Catalog {
	if c == nil {
		return nil
	}
	informed := *c
	s := &informed.content.skills
	s.files, s.missing = maps.Clone(s.files), maps.Clone(s.missing)
	for _, listed := range entries {
		name := wire.Skill.NameOf(listed)
		digest, _ := c.ContentDigest(name, listed) // without one, it is not missing
		if i := slices.Index(s.missing[name], digest); i >= 0 {
			s.missing[name] = slices.Delete(slices.Clone(s.missing[name]), i, i+1)
			s.addVersion(name, digest, wire.Skill.Define(listed))
		}
	}
	return &informed
}

// SkillAlternative returns the definition with a digest in the Alternatives of a skill, as a server would give it.
func (c *Catalog) SkillAlternative(digest string) (json.RawMessage, bool) {
	if c == nil {
		return nil, false
	}
	kind, listed := wire.ContentIn(c.content.definitions[digest])
	return listed, kind == wire.Skill
}
