package store

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/check"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var orders = catalog.Backend{Namespace: "shop", Name: "orders"}

type encoded struct {
	*Catalog
	payload Payload
}

// Payload returns a copy that the caller may change.
func (e encoded) Payload() Payload {
	return Payload{maps.Clone(e.payload.Data), maps.Clone(e.payload.BinaryData)}
}

func encode(definitions ...string) encoded {
	spec := &v1alpha1.MCPBackendSpec{Tools: v1alpha1.ToolFilter{Exclude: []v1alpha1.Pattern{"no_*"}}}
	spec.Default()
	var listed [][]byte
	for _, definition := range definitions {
		listed = append(listed, []byte(definition))
	}
	result := check.Static(check.Input{Spec: spec}, &mcpclient.Listing{Tools: listed})
	c, payload := Encode(orders, result.Verdict, evidence.Memory{}, result.Definition)
	return encoded{c, payload}
}

func statusOf(c encoded) *v1alpha1.CatalogStatus {
	return &v1alpha1.CatalogStatus{Digest: v1alpha1.Digest(c.Digest)}
}

func TestEmptyCatalog(t *testing.T) {
	c, payload := Encode(orders, policy.Verdict{}, evidence.Memory{}, NoDefinitions)
	want := Payload{Data: map[string]string{
		"catalog.json": `{"format":1,"backend":{"namespace":"shop","name":"orders"},"digest":"` + c.Digest +
			`","tools":[],"excluded":[],"definitions":"tools.json"}`,
		"tools.json": `{"cacheScope":"private","resultType":"complete","tools":[],"ttlMs":0}`,
	}}
	if !payload.Equal(want) {
		t.Errorf("got %v", payload)
	}
}

func TestSameInputSameBytes(t *testing.T) {
	const exact = `{"inputSchema":{"properties":{"n":{"maximum":9223372036854775807}},"type":"object"},"name":"a",` +
		`"x-future":{"<":null}}`
	one := encode(exact, mcptest.BadAnnotation("bad"), mcptest.Annotated("b"))
	other := encode(mcptest.Annotated("b"), mcptest.BadAnnotation("bad"),
		`{"x-future":{"\u003c":null}, "name":"a","inputSchema":{"type":"object",`+
			`"properties":{"n":{"maximum":9223372036854775807.0}}}}`)
	if tools := one.Payload().Data["tools.json"]; !one.Payload().Equal(other.Payload()) ||
		!strings.Contains(tools, "["+exact+",") || strings.Contains(tools, "bad") {
		t.Errorf("got %v and %v", one.Payload().Data, other.Payload().Data)
	}
}

func TestAnyEditBreaksTrust(t *testing.T) {
	c := encode(mcptest.Plain("a", "text"), mcptest.BadAnnotation("bad"))
	if !c.Payload().MatchesStatus(statusOf(c)) || !c.Payload().IsIntact() || c.Payload().MatchesStatus(nil) ||
		c.Payload().MatchesStatus(statusOf(encode())) {
		t.Fatal("trust does not follow the digest")
	}
	for name, edit := range map[string]func(Payload){
		"index": func(p Payload) { p.Data["catalog.json"] += " " },
		"digest field": func(p Payload) {
			p.Data["catalog.json"] = strings.Replace(p.Data["catalog.json"], c.Digest, canonical.BlankDigest, 1)
		},
		"definitions": func(p Payload) {
			p.Data["tools.json"] = strings.Replace(p.Data["tools.json"], "text", "evil", 1)
		},
		"state":     func(p Payload) { delete(p.BinaryData, stateKey) },
		"extra key": func(p Payload) { p.BinaryData["tools.json.gz"] = nil },
	} {
		edited := c.Payload()
		edit(edited)
		if edited.MatchesStatus(statusOf(c)) || edited.IsIntact() {
			t.Errorf("an edit of the %s goes unnoticed", name)
		}
	}
}

func TestForgedPayloadCannotExhaustMemory(t *testing.T) {
	forged := Payload{
		Data: map[string]string{catalog.IndexKey: `{"format":1,"digest":"` + canonical.BlankDigest + `"}`},
		BinaryData: map[string][]byte{
			stateKey: compress([]byte(`{"tools":[{}` + strings.Repeat(",{}", maxUnpackedTokens/2) + `]}`)),
		},
	}
	forged.seal()
	if _, err := Decode(forged); forged.IsIntact() || err == nil {
		t.Error("it would be decoded")
	}
}

// tools returns definitions with incompressible names and descriptions of these lengths.
func tools(prefix string, count, nameBytes, descriptionBytes int) (definitions []string) {
	noise := mcptest.Noise()
	for i := range count {
		definitions = append(definitions,
			mcptest.Plain(fmt.Sprint(prefix, i, noise(nameBytes)), noise(descriptionBytes)))
	}
	return definitions
}

func TestSizeSteps(t *testing.T) {
	for step, definitions := range map[SizeStep][]string{
		Whole: append(tools("t", 9, 0, 100_000), mcptest.BadAnnotation("bad"),
			mcptest.Annotated("odd name")),
		Compressed:         tools("t", 12, 0, 100_000),
		WithoutDefinitions: tools("t", 25, 0, 100_000),
		WithoutExclusions:  append(tools("t", 5, 0, 0), tools("no_", 4900, 200, 0)...),
	} {
		c := encode(definitions...)
		_, smallest := Encode(orders, c.Verdict, c.Memory, NoDefinitions)
		if size := len(smallest.Data[catalog.IndexKey]) +
			len(smallest.BinaryData[stateKey]); size > sizeAtMost(c.Verdict, c.Memory) {
			t.Errorf("step %d has %d bytes, which is over its bound", step, size)
		}
		if c.Size != step || !c.Payload().Fits() || c.Verdict.Counts().Admitted < 5 {
			t.Errorf("want step %d, got %d with %+v", step, c.Size, c.Verdict.Counts())
		}
		decoded, err := Decode(c.Payload())
		if err != nil || decoded.Size != step ||
			!slices.Equal(decoded.Verdict.ExportableNames(), c.Verdict.ExportableNames()) {
			t.Fatalf("step %d does not read back: %v", step, err)
		}
		again, _ := Encode(orders, decoded.Verdict, decoded.Memory, c.payload.Definitions())
		if step < WithoutExclusions && again.Digest != c.Digest {
			t.Errorf("step %d changes when it is read and written again", step)
		}
	}
}

func TestTooLargeIsLeftToTheCaller(t *testing.T) {
	if c := encode(tools("t", 4900, 120, 0)...); c.Catalog != nil {
		t.Errorf("admits %d tools", c.Verdict.Counts().Admitted)
	}
}

func TestApprovalsCostACatalogNoDefinitions(t *testing.T) {
	for count, keepsApprovals := range map[int]bool{10: true, 1000: false} {
		spec := &v1alpha1.MCPBackendSpec{Approval: v1alpha1.Approval{Digests: map[string]v1alpha1.DigestList{}}}
		spec.Default()
		listed := &mcpclient.Listing{}
		for i := range count {
			name := fmt.Sprint("t", i)
			listed.Tools = append(listed.Tools, []byte(mcptest.Plain(name, "")))
			for k := range v1alpha1.MaxDigestsPerTool {
				digest := v1alpha1.Digest(canonical.Digest(fmt.Append(nil, name, " ", k)))
				spec.Approval.Digests[name] = append(spec.Approval.Digests[name], digest)
			}
		}
		result := check.Static(check.Input{Spec: spec}, listed)
		_, payload := Encode(orders, result.Verdict, evidence.Memory{}, result.Definition)
		c, err := Decode(payload)
		if err != nil || c.Size >= WithoutDefinitions || (len(c.Verdict.Tools[0].Approved()) > 0) != keepsApprovals {
			t.Errorf("with %d tools, the catalog has the wrong parts: %v", count, err)
		}
	}
}

// What users have stored must open in every later release. Never regenerate this file; add another.
func TestFormat1Opens(t *testing.T) {
	content, err := os.ReadFile("testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	var stored struct {
		Status  v1alpha1.CatalogStatus
		Payload Payload
	}
	if err := json.Unmarshal(content, &stored); err != nil || !stored.Payload.MatchesStatus(&stored.Status) {
		t.Fatalf("not trusted: %v", err)
	}
	c, err := Decode(stored.Payload)
	if err != nil {
		t.Fatal(err)
	}
	byName := c.Verdict.ByItem()
	got := []any{
		c.Verdict.ExportableNames(), byName[rule.ItemLabelled("get_order")].CatalogHeaders(),
		byName[rule.ItemLabelled("move_stock")].Cause().Pointer, c.Verdict.Hidden[0].WorstEnforcement(),
		c.Verdict.Findings[0].Rule, len(c.Memory.Outcomes), c.Memory.Traits.Orphan,
		string(stored.Payload.Definitions()(&byName[rule.ItemLabelled("ping")].Tool)),
	}
	want := []any{
		[]string{"get_order", "ping"}, []catalog.Header{
			{Name: "Region", Path: []string{"region"}, Type: "string", Enforcement: catalog.Enforced},
		},
		"/inputSchema/properties/zone/x-mcp-header", catalog.NotEnforced, "RepeatedHeaderAccepted", 2, evidence.Refused,
		`{"description":"Pings.","inputSchema":{"type":"object"},"name":"ping"}`,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}
