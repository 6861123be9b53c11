package backend

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// These tests give each stage its input directly. The simulations run all three together.

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// stages drives a backend behind a URL by hand, without probes.
type stages struct {
	policy      *policy.Policy
	facts       facts
	definitions map[string][]byte
	now         time.Time
}

func newStages() *stages {
	object := &v1alpha1.MCPBackend{ObjectMeta: metav1.ObjectMeta{Generation: 1}}
	object.Spec.Probes.Enabled = new(false)
	object.Spec.Default()
	s := &stages{policy: policy.For(object), definitions: map[string][]byte{}, now: epoch}
	s.facts = observe(Restore(catalog.Backend{}, Stored{}).facts, s.policy, nil, nil, s.definition, s.now)
	return s
}

func (s *stages) definition(tool *rule.Tool) []byte { return s.definitions[tool.Digest] }

// listing is the outcome of an announced listing, which takes no samples.
func (s *stages) listing(names ...string) *Outcome {
	listing := &check.Listing{Server: wire.Server{ProtocolVersion: wire.ModernVersion}}
	for _, name := range names {
		tool, definition := rule.Inspect([]byte(mcptest.Plain(name, "")), nil)
		listing.Tools = append(listing.Tools, &tool)
		s.definitions[tool.Digest] = definition
	}
	return &Outcome{Planned: Planned{Request: s.policy.Request, Step: s.facts.step}, Listing: listing, Announced: true}
}

func (s *stages) observeAfter(d time.Duration, outcomes ...*Outcome) {
	s.now = s.now.Add(d)
	s.facts = observe(s.facts, s.policy, nil, outcomes, s.definition, s.now)
}

func (s *stages) decide(last verdicts) verdicts {
	return decide(last, &s.facts, s.policy, s.definition, s.now)
}

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestObserveBelievesALossOnlyWhenItIsSeenAgainAfterTheWindow(t *testing.T) {
	s := newStages()
	s.observeAfter(0, s.listing("a", "b"))
	whole := s.facts
	s.observeAfter(time.Second, s.listing("a"))
	expect(t, "missing at first", s.facts.isMissing(false), true)
	s.observeAfter(time.Hour)
	expect(t, "missing after an hour without a listing", s.facts.isMissing(false), true)
	s.observeAfter(0, s.listing("a"))
	expect(t, "missing after another listing", s.facts.isMissing(false), false)
	expect(t, "the earlier facts", []int{len(whole.missing), len(whole.url.list.Tools)}, "[0 2]")
}

func TestObserveStillOwesAListingThatWasAskedForDuringAnother(t *testing.T) {
	s := newStages()
	s.observeAfter(0, s.listing("a"))
	inFlight := s.listing("a")
	s.observeAfter(time.Second)
	s.facts.url.polls.askedIn = s.facts.step
	s.observeAfter(time.Second, inFlight)
	expect(t, "the phase after the older listing", s.facts.phase, checking)
	s.observeAfter(time.Second, s.listing("a"))
	expect(t, "the phase after the next", s.facts.phase, complete)
}

func TestDecideAdmitsOnlyAfterACompleteCheck(t *testing.T) {
	s := newStages()
	s.policy.Tools.Exclude = []v1alpha1.Pattern{"a"}
	s.observeAfter(0, s.listing("a", "b", "c"))
	first := s.decide(verdicts{})
	expect(t, "admitted", first.ExportableNames(), "[b c]")
	expect(t, "deciding again changes nothing", reflect.DeepEqual(s.decide(first), first), true)

	s.policy.Tools.Exclude = []v1alpha1.Pattern{"b"}
	s.policy.Revision.Generation++
	s.observeAfter(time.Second)
	second := s.decide(first)
	expect(t, "admitted before the next listing", second.ExportableNames(), "[c]")
	s.observeAfter(time.Second, s.listing("a", "b", "c"))
	expect(t, "admitted after it", s.decide(second).ExportableNames(), "[a c]")
}

func TestDecideAdmitsNoDefinitionThatIsNotAtHand(t *testing.T) {
	s := newStages()
	outcome := s.listing("a", "b")
	s.observeAfter(0, outcome)
	delete(s.definitions, outcome.Listing.Tools[1].Digest)
	decided := s.decide(verdicts{})
	expect(t, "admitted", decided.ExportableNames(), "[a]")
	expect(t, "b waits, and exports do too",
		[]bool{decided.Tools[1].Waiting(), decided.firstSuccess.IsZero()}, "[true true]")
}

// written is an archive whose cluster holds the catalog with this digest.
type written string

func (written) Definition(*rule.Tool) []byte    { return nil }
func (written) Record() review.Record           { return review.Record{} }
func (w written) HasCatalog(digest string) bool { return string(w) == digest }

func TestRenderWritesTheVerdictAsItIsAndOnlyOnce(t *testing.T) {
	s := newStages()
	s.observeAfter(0, s.listing("a", "b"))
	state := State{facts: s.facts, verdicts: s.decide(verdicts{})}
	s.policy.Tools.Exclude = []v1alpha1.Pattern{"*"} // which is for decide to apply
	renderTo := func(archive Archive) (output Output) {
		state, output = render(state, state.verdicts, s.policy, Input{Archive: archive, Now: s.now}, s.definition)
		return output
	}
	first := renderTo(written(""))
	published, err := store.Decode(*first.Catalog)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "admitted", published.Verdict.ExportableNames(), "[a b]")
	expect(t, "a second write", renderTo(written(published.Digest)).Catalog != nil, false)
	expect(t, "a repair", renderTo(written("")).Catalog.Equal(*first.Catalog), true)
}
