package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestOnlyAReaderThatMeetsItsNeedsGetsAGuardedTool(t *testing.T) {
	// The second catalog is too large for plain definitions.
	for count, key := range map[int]string{1: "guarded.json", 8: "guarded.json.gz"} {
		var verdict policy.Verdict
		definitions := map[string][]byte{}
		for i := range count + 1 {
			tool, definition := rule.Inspect([]byte(mcptest.Plain(fmt.Sprint("t", i), strings.Repeat("x", 200_000))),
				nil)
			if i > 0 {
				tool.Findings = []rule.Finding{{Rule: "HeaderUnverified", Action: rule.Guard}}
			}
			verdict.Tools = append(verdict.Tools, policy.Tool{Tool: tool, Admitted: true})
			definitions[tool.Name] = definition
		}
		_, payload := store.Encode(catalog.Backend{}, verdict, evidence.Memory{},
			func(tool *rule.Tool) []byte { return definitions[tool.Name] })
		c, err := catalog.FromConfigMap(payload.Data, payload.BinaryData)
		if err != nil || c.Index().GuardedDefinitions != key || strings.Contains(payload.Data["tools.json"], `"t1"`) {
			t.Fatalf("got %v and the key %s", err, c.Index().GuardedDefinitions)
		}
		for view, want := range map[*catalog.Catalog]bool{
			c: false, c.WithGuarded(): false, c.WithGuarded("Pin"): false, c.WithGuarded(catalog.NeedHeaders): true,
		} {
			_, hasDefinition := view.Definition("t1")
			mayBeCalled := view.CheckCall("t1", nil, nil) == nil
			if view.Admits("t1") != want || hasDefinition != want || mayBeCalled != want || !view.Admits("t0") {
				t.Errorf("want %t, got %t, %t and %t", want, view.Admits("t1"), hasDefinition, mayBeCalled)
			}
		}
		c.Index().Guarded[0].Needs = append(c.Index().Guarded[0].Needs, "OfALaterRelease")
		if c.WithGuarded(catalog.NeedHeaders).Admits("t1") {
			t.Error("a need that the reader does not know is ignored")
		}
	}
}
