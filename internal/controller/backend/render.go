package backend

import (
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// Wanted is what should be in the backend's catalog, and on its pods.
type Wanted struct {
	// Catalog is nil until there is something to publish.
	Catalog *store.Catalog
	// Unconfirmed is true for a catalog whose digest the status lacks, as after a restore from backup.
	Unconfirmed bool
	// Enforced is true under an enforced MCPPolicy. A foreign catalog under this one's name is then not tolerated.
	Enforced bool
	// Gates are those that have been decided. Write them only after the catalog.
	Gates []Gate

	// waited holds the tools that have waited for a rollout until waitedUntil, and need not wait again for an export.
	waited      map[string]bool
	waitedUntil time.Time
	// relistFrom is the step in which the catalog lost its definitions. Each list must be fetched once since then.
	relistFrom int
	// approvals are the last that this process saw, or nil.
	approvals *review.Approvals
	// spareDigests are those whose definitions are in the review record's Spare.
	spareDigests sets.Set[string]
	// pods is what the review record holds against pods.
	pods review.Pods
}

// News is what has happened and has no Event yet. The caller clears it once the Events are recorded.
type News struct {
	Changes []v1alpha1.ToolChange
	// Recovery is set if the catalog was not found as the operator had left it.
	Recovery Recovery
}

// rendering is one run of the third stage. It changes only Wanted, Report and News.
type rendering struct {
	State
	Output
	policy      *policy.Policy
	archive     Archive
	definitions store.Definitions
	now         time.Time
	// hasListing and hasProbes say what has ended in this step.
	hasListing, hasProbes bool
	// record is nil until the step needs the review record.
	record *review.Record
}

// render returns the state with the objects that its verdicts ask for. last are the verdicts of the step before.
func render(s State, last verdicts, p *policy.Policy, in Input, definitions store.Definitions) (State, Output) {
	r := &rendering{State: s, policy: p, archive: in.Archive, definitions: definitions, now: in.Now}
	r.hasListing = HasListing(in.Outcomes)
	r.hasProbes = slices.ContainsFunc(in.Outcomes, func(outcome *Outcome) bool { return outcome.Probes != nil })
	r.Wanted.Unconfirmed, r.Wanted.Enforced = s.verdicts.unconfirmed, p.IsEnforced()
	r.Wanted.Gates = s.verdicts.gates
	if s.verdicts.exists {
		r.renderCatalog()
	}
	r.renderReport(s.Wanted.Catalog)
	if s.verdicts.exists {
		r.renderReview(s.Wanted.Catalog, last)
		r.noteWaited(last)
	}
	r.planChecks()
	return r.State, r.Output
}

func (r *rendering) renderCatalog() {
	previous, memory := r.Wanted.Catalog, r.facts.memory()
	isUnchanged := previous != nil && reflect.DeepEqual(previous.Verdict, r.verdicts.Verdict) &&
		reflect.DeepEqual(previous.Memory, memory)
	// A catalog without definitions may fit them, now that they are at hand again.
	isSampling := len(r.facts.sampling.found) > 0
	mayGrow := previous != nil && previous.LacksDefinitions() && r.hasListing && !isSampling
	if isUnchanged && !mayGrow && r.archive.HasCatalog(previous.Digest) {
		r.verdicts.Verdict = previous.Verdict // one copy in memory will do
		return
	}
	c, payload := store.Encode(r.facts.id, r.verdicts.Verdict, memory, r.definitions)
	if c == nil { // the evidence alone is too large
		memory = evidence.Memory{SuspectedRuns: memory.SuspectedRuns}
		c, payload = store.Encode(r.facts.id, r.verdicts.Verdict, memory, r.definitions)
	}
	r.Wanted.Catalog = c
	if !r.archive.HasCatalog(c.Digest) {
		r.Catalog = &payload
	}
	if previous != nil && previous.Size < store.WithoutDefinitions && c.Size >= store.WithoutDefinitions {
		r.Wanted.relistFrom = r.facts.step
	}
}

func (r *rendering) noteWaited(last verdicts) {
	waited := map[string]bool{}
	for _, tool := range last.Tools {
		if tool.Waiting() {
			waited[tool.Name] = true
		}
	}
	if len(waited) > 0 {
		r.Wanted.waited, r.Wanted.waitedUntil = waited, r.now
	} else if r.now.Sub(r.Wanted.waitedUntil) > doubtWindow(r.policy) {
		r.Wanted.waited = nil
	}
}

// Allowance is what a backend's gateway objects may allow.
type Allowance struct {
	// Names are the admitted tools, if Confirmed.
	Names []string
	// Settled holds those that have waited for a rollout, and need not wait again.
	Settled map[string]bool
	// Confirmed is false until the first good check. Until then, an object only loses the names that Refuses picks.
	Confirmed bool
	Refuses   func(name string) bool
}

// Allowance returns what the gateway objects may allow.
func (s *State) Allowance(p *policy.Policy, now time.Time) Allowance {
	v, f := s.verdicts, &s.facts
	if !v.firstSuccess.IsZero() {
		return Allowance{Names: v.ExportableNames(), Settled: s.Wanted.waited, Confirmed: true}
	}
	excluded := map[string]bool{}
	for _, tool := range v.Tools {
		excluded[tool.Name] = !tool.Exportable() && !tool.AwaitsEvidence() && !tool.Waiting()
	}
	// Otherwise a backend that is created again, and never checked, would keep an export that no policy has judged.
	isUnjudged := p.IsEnforced() && isDue(f.graceEnd(p), now) && (f.ended.lastSuccess.IsZero() || f.isUnchecked(p))
	return Allowance{Refuses: func(name string) bool {
		return v.expired || isUnjudged || excluded[name] || p.RefusesName(name) || p.DeniesCalls(name)
	}}
}
