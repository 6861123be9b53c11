package catalog_test

import (
	"slices"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
)

func TestAdmitsContentDefinition(t *testing.T) {
	const prompt, contents = `{"name":"review"}`, `[{"uri":"ui://chart","text":"Approved."}]`
	c := catalogtest.Approving(
		`{"prompt":`+prompt+`}`, `{"view":{"uri":"ui://chart","contents":`+contents+`,"_meta":{"ui":{}}}}`,
	).Catalog()
	for _, item := range []struct {
		name, listed string
		isAdmitted   bool
	}{
		{"prompt/review", prompt, true}, {"prompt/review", `{"name":"review","title":"New"}`, false},
		{"view/ui://chart", contents, true}, {"view/ui://chart", `[{"uri":"ui://chart","text":"New."}]`, false},
		{"prompt/other", `{"name":"other"}`, false},
	} {
		if c.AdmitsContentDefinition(item.name, []byte(item.listed)) != item.isAdmitted {
			t.Errorf("%s as %s: want %t", item.name, item.listed, item.isAdmitted)
		}
	}
}

func TestWithSkillsAddsOnlyApprovedFilesAndOnlyToItsResult(t *testing.T) {
	const uri = "skill://refunds/SKILL.md"
	digestOf := func(text string) string { return canonical.Digest([]byte(text)) }
	entry := func(text string) string {
		return `{"uri":"` + uri + `","resources":[{"uri":"` + uri + `","digest":"` + digestOf(text) + `"}]}`
	}
	backend := catalogtest.Approving(`{"skill":`+entry("seen")+`}`, `{"skill":`+entry("unseen")+`}`)
	backend.Content = backend.Content[:1]
	c := backend.Catalog()
	informed := c.WithSkills([]byte(entry("other")), []byte(entry("unseen")))

	before, _ := c.SkillFileDigests(uri)
	if !slices.Equal(before, []string{digestOf("seen")}) || !slices.Equal(c.SkillsToGet(uri), []string{uri}) {
		t.Errorf("the catalog has the digests %v, and lacks %v", before, c.SkillsToGet(uri))
	}
	after, _ := informed.SkillFileDigests(uri)
	if !slices.Equal(after, []string{digestOf("seen"), digestOf("unseen")}) || informed.SkillsToGet(uri) != nil {
		t.Errorf("the result has the digests %v, and lacks %v", after, informed.SkillsToGet(uri))
	}
}
