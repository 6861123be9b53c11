package store_test

import (
	"fmt"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestContentGetsOnlyTheRoomThatToolsLeave(t *testing.T) {
	noise := mcptest.Noise()
	var content []string
	for i := range 30 {
		content = append(content, fmt.Sprintf(`{"prompt":{"name":"p%d","description":%q}}`, i, noise(10_000)))
	}
	content = append(content, `{"instructions":"\u001b"}`)
	seen := map[store.SizeStep]bool{}
	toolsOf := func(size int) (tools []string) {
		for i := range 5 {
			tools = append(tools, mcptest.Plain(fmt.Sprint("t", i), noise(size)))
		}
		return tools
	}
	largest := 2 + (store.MaxBytes-catalogtest.Payload(toolsOf(2)...).Size())/5
	for _, size := range []int{2, largest - 40_000, largest - 10_000, largest - 100, largest + 100} {
		tools := toolsOf(size)
		alone, beside := catalogtest.Payload(tools...), catalogtest.Backend{Content: content}.Payload(tools...)
		if alone.Data[catalog.DefinitionsKey] != beside.Data[catalog.DefinitionsKey] ||
			string(
				alone.BinaryData[catalog.CompressedDefinitionsKey],
			) != string(
				beside.BinaryData[catalog.CompressedDefinitionsKey],
			) {
			t.Errorf("with tools of %d bytes, content has changed their definitions", size)
		}
		stored, err := store.Decode(beside)
		if err != nil || !beside.Fits() || stored.Verdict.Counts().Admitted != 5 {
			t.Fatalf("with tools of %d bytes, got %v", size, err)
		}
		c, _ := catalog.FromConfigMap(beside.Data, beside.BinaryData)
		if c.AdmitsContent("server/instructions") ||
			c.AdmitsContent("prompt/p1") == (stored.ContentSize == store.WithoutExclusions) {
			t.Errorf("with tools of %d bytes, the catalog has %+v", size, c.Index().Content)
		}
		seen[stored.ContentSize] = true
	}
	if !seen[store.Whole] || !seen[store.WithoutDefinitions] || !seen[store.WithoutExclusions] {
		t.Errorf("only these steps were taken: %v", seen)
	}
}

func TestTheAlternativeOfASkillOutlastsARestart(t *testing.T) {
	skill := func(file string) string {
		return `{"skill":{"resources":[{"digest":"` + canonical.Digest(
			[]byte(file),
		) + `","uri":"skill://a/SKILL.md"}],` +
			`"uri":"skill://a/SKILL.md"}}`
	}
	first, other := catalogtest.Approving(skill("old")).Payload(), catalogtest.Approving(skill("new")).Payload()
	stored, err := store.Decode(first)
	if err != nil {
		t.Fatal(err)
	}
	stored.Verdict.Tools[0].SetOthers([]catalog.Alternative{{Digest: canonical.Digest([]byte(skill("new")))}}, nil)
	encode := func(atHand store.Definitions) (*store.Catalog, store.Payload) {
		return store.Encode(stored.Backend, stored.Verdict, stored.Memory, atHand)
	}

	whole, payload := encode(first.Definitions().Or(other.Definitions()))
	if again, _ := encode(payload.Definitions()); whole.LacksDefinitions() || again.Digest != whole.Digest {
		t.Errorf("the catalog cannot be written again from itself: %v", payload.Data)
	}
	lacking, payload := encode(first.Definitions())
	restored, err := store.Decode(payload)
	if err != nil || !lacking.LacksDefinitions() || !restored.LacksDefinitions() {
		t.Errorf("a catalog without the alternative passes for whole: %v", err)
	}
}
