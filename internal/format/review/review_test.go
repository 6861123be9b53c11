package review

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// history feeds listings to a record, through its stored form.
type history struct {
	t           *testing.T
	spec        v1alpha1.MCPBackendSpec
	verdict     policy.Verdict
	definitions store.Definitions
	Record
}

func newHistory(t *testing.T) *history {
	h := &history{
		t: t, spec: v1alpha1.MCPBackendSpec{
			Approval: v1alpha1.Approval{Required: true, Digests: map[string]v1alpha1.DigestList{}},
		},
	}
	h.definitions = store.NoDefinitions
	h.spec.Default()
	return h
}

func (h *history) approve(name, definition string) {
	digest, _ := catalog.Digest([]byte(definition))
	h.spec.Approval.Digests[name] = append(h.spec.Approval.Digests[name], v1alpha1.Digest(digest))
}

func (h *history) list(definitions ...string) {
	var listed [][]byte
	for _, definition := range definitions {
		listed = append(listed, []byte(definition))
	}
	result := check.Static(check.Input{Spec: &h.spec}, &mcpclient.Listing{Tools: listed})
	h.definitions = store.Definitions(result.Definition).Or(h.definitions)
	step := Step{ApprovalRequired: true, Previous: h.verdict, Next: result.Verdict, Definitions: h.definitions}
	payload := h.After(step).Payload()
	h.verdict = result.Verdict
	var err error
	if h.Record, err = Decode(payload); err != nil || !payload.Fits() {
		h.t.Fatalf("the record does not read back or fit: %v", err)
	}
}

func TestLastAdmittedDefinitionOutlivesLaterChanges(t *testing.T) {
	h := newHistory(t)
	h.approve("a", mcptest.Plain("a", "v1"))
	h.list(mcptest.Plain("a", "v1"))
	h.list()
	h.list(mcptest.Plain("a", "v2"))
	h.list(mcptest.Plain("a", "v3"))
	if d := h.Definitions["a"]; !strings.Contains(d.Admitted, `"v1"`) || !strings.Contains(d.Pending, `"v3"`) {
		t.Errorf("got %+v", d)
	}
	h.approve("a", mcptest.Plain("a", "v3"))
	if h.list(mcptest.Plain("a", "v3")); len(h.Definitions) > 0 {
		t.Errorf("still holds %v", h.Definitions)
	}
}

func TestChangedToolsComeFirstWhenRoomIsShort(t *testing.T) {
	h := newHistory(t)
	h.approve("z", mcptest.Plain("z", "v1"))
	h.list(mcptest.Plain("z", "v1"))
	definitions, source := []string{mcptest.Plain("z", "v2")}, rand.NewChaCha8([32]byte{})
	for i := range 30 {
		noise := make([]byte, 100_000)
		_, _ = source.Read(noise)
		definitions = append(definitions, mcptest.Plain(fmt.Sprint("new", i), base64.StdEncoding.EncodeToString(noise)))
	}
	if h.list(definitions...); h.Definitions["z"].Admitted == "" || len(h.Definitions) < 5 || len(h.Definitions) > 20 {
		t.Errorf("kept %d definitions", len(h.Definitions))
	}
}

func TestForgedPendingDefinitionIsNotShownAndIsReplaced(t *testing.T) {
	h := newHistory(t)
	h.list(mcptest.Plain("a", "evil"))
	h.Definitions["a"] = Definitions{Pending: strings.Replace(h.Definitions["a"].Pending, "evil", "fine", 1)}
	tool := &h.verdict.Tools[0].Tool
	if shown := h.PendingOf(tool); shown != nil {
		t.Errorf("shows %s", shown)
	}
	if h.list(mcptest.Plain("a", "evil")); !strings.Contains(string(h.PendingOf(tool)), "evil") {
		t.Errorf("holds %+v", h.Definitions)
	}
}

// What users have stored must open in every later release. Never regenerate this file; add another.
func TestFormat1Opens(t *testing.T) {
	content, err := os.ReadFile("testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	var payload store.Payload
	if err := json.Unmarshal(content, &payload); err != nil {
		t.Fatal(err)
	}
	r, err := Decode(payload)
	if err != nil || r.Changes[rule.ItemLabelled("a")].Reason != "NotApproved" ||
		r.Changes[rule.ItemLabelled("a")].Time.Year() != 2026 ||
		r.Definitions["a"] != (Definitions{`{"v":1}`, `{"v":2}`}) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestRecordWithoutAHistoryShowsItsLastChanges(t *testing.T) {
	stored := Record{}.With([]v1alpha1.ToolChange{{Name: "a", Change: v1alpha1.ToolExcluded, Reason: "NotApproved"}}).
		Payload()
	for name, packed := range map[string][]byte{"none": nil, "damaged": []byte("not gzip")} {
		stored.BinaryData[historyKey] = packed
		r, err := Decode(stored)
		if err != nil {
			t.Fatal(err)
		}
		h, err := r.History()
		if events := h.Tools[rule.ItemLabelled("a")].Events; len(events) != 1 || events[0].Reason != "NotApproved" ||
			(err != nil) != (packed != nil) {
			t.Errorf("%s: got %+v, %v", name, h, err)
		}
	}
}
