package publish

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestCacheStaysWithinItsBudget(t *testing.T) {
	c := NewCache(Budget{Copies: 250, Originals: 1000})
	ofSize := func(size int, hasOriginals bool) kept {
		return kept{definitions: packedDefinitions{content: make([]byte, size)}, hasOriginals: hasOriginals}
	}
	original, first, second, third, huge := &Publisher{}, &Publisher{}, &Publisher{}, &Publisher{}, &Publisher{}
	c.set(original, ofSize(900, true))
	c.set(first, ofSize(100, false))
	c.set(second, ofSize(100, false))
	c.get(first)
	c.set(third, ofSize(100, false))
	c.set(huge, ofSize(251, false))
	var sizes []int
	for _, owner := range []*Publisher{original, first, second, third, huge} {
		sizes = append(sizes, c.get(owner).size())
	}
	if got := fmt.Sprint(sizes); got != "[900 100 0 100 0]" {
		t.Errorf("got %s", got)
	}
	c.set(original, kept{})
	if c.originals.used != 0 || c.copies.used != 200 {
		t.Errorf("%d and %d bytes are counted", c.originals.used, c.copies.used)
	}
}

func TestPackedDefinitionsAreBounded(t *testing.T) {
	var tools []*rule.Tool
	forms := map[string][]byte{}
	for i := range 50 {
		tool, form := rule.Inspect([]byte(mcptest.Plain(fmt.Sprint("t", i), strings.Repeat("x\n", 70_000))), nil)
		tools = append(tools, &tool)
		forms[tool.Digest] = form
	}
	c := NewCache(DefaultBudget)
	unpacked := c.unpack(c.pack(tools, 0, func(tool *rule.Tool) []byte { return forms[tool.Digest] }))
	fitting := maxPackedBytes / len(forms[tools[0].Digest])
	for i, tool := range tools {
		if isKept := bytes.Equal(unpacked(tool), forms[tool.Digest]); isKept != (i < fitting) {
			t.Errorf("tool %d is kept: %t", i, isKept)
		}
	}
}
