// Package backend holds the state of one backend, and takes it a step further, in three stages:
//
//   - observe turns pods and the outcomes of checks into facts. It reads no verdict.
//   - decide turns the facts into a verdict on each item, and a gate for each pod. It changes no fact.
//   - render turns the verdicts into the wanted objects and the next checks. It neither admits nor excludes.
//
// It does no I/O, and time is an argument. docs/architecture.md explains the terms.
package backend

import (
	"iter"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// State is all that the operator knows of one backend. It runs ahead of the cluster: what differs is written
// afterwards. A copy is a snapshot, since nothing that it refers to is changed in place.
type State struct {
	Wanted Wanted
	Report Report
	News   News

	approval   approval
	governance governance
	facts      facts
	verdicts   verdicts
}

// Input is what a step starts from, beside the state.
type Input struct {
	Policy *policy.Policy
	// Service is nil unless the URL names one.
	Service *Service
	// Outcomes are those of the checks that have ended.
	Outcomes []*Outcome
	Archive  Archive
	Now      time.Time
}

// Archive holds what is too large for a State. A step asks it only for what it needs.
type Archive interface {
	// Definition returns the definition that has a tool's digest, or nil if that must be listed again.
	Definition(*rule.Tool) []byte
	// Record returns the review record as the last step has left it.
	Record() review.Record
	// HasCatalog reports whether the cluster is known to hold the catalog with this digest.
	HasCatalog(digest string) bool
}

// Output is what to do after a step.
type Output struct {
	// Catalog and Review are the new contents of those ConfigMaps, or nil if they stay.
	Catalog, Review *store.Payload
	Next
}

// Step returns the state that follows, and what to write and to check.
func Step(s State, in Input) (State, Output) {
	if s.verdicts.unconfirmed && in.Policy.IsEnforced() {
		s = s.distrusted()
	}
	p := *in.Policy
	p.KeepCallRules(s.verdicts.Verdict)
	definitions := ListedIn(in.Outcomes).Or(in.Archive.Definition)
	s.approval = s.review(&p, in, definitions)
	s.governance, p.Known = s.govern(&p, in.Outcomes, definitions)
	p.Known.Reviews = s.approval.reviews

	s.facts = observe(s.facts, &p, in.Service, in.Outcomes, definitions, in.Now)
	p.Known.Outdated = s.facts.outdatedAudits(&p, in.Now)
	last := s.verdicts
	s.verdicts = decide(last, &s.facts, &p, definitions, in.Now)
	return render(s, last, &p, in, definitions)
}

// Tools yields the tools whose definitions a later step may ask for, those of the verdict first. Some come twice.
func (s *State) Tools() iter.Seq[*rule.Tool] {
	return func(yield func(*rule.Tool) bool) {
		for tool := range s.verdicts.All() {
			if !yield(tool) {
				return
			}
		}
		for _, base := range s.approval.reviews.Bases() {
			if !yield(base) {
				return
			}
		}
		for _, l := range s.facts.lists() {
			for _, tool := range slices.Concat(l.Tools, l.Hidden) {
				if !yield(tool) {
					return
				}
			}
		}
	}
}

// Outcome is how a listing, or a batch of probes, ended.
type Outcome struct {
	// Planned is the check as it was planned.
	Planned

	// One of these is set.
	Listing *check.Listing
	Failure *failure.Error
	Probes  *evidence.Batch

	// Definitions are those of Listing. Step keeps no reference to them.
	Definitions store.Definitions
	// Evaluations are those of the validations on Listing.
	Evaluations policy.Evaluations
	// Interrupted is true for a batch of probes that had to end early.
	Interrupted bool
	// Announced is true for a listing that the server has asked for.
	Announced bool
}

// ListedIn returns the definitions that some outcomes bring.
func ListedIn(outcomes []*Outcome) store.Definitions {
	all := store.Definitions(store.NoDefinitions)
	for _, outcome := range outcomes {
		if outcome.Definitions != nil {
			all = all.Or(outcome.Definitions)
		}
	}
	return all
}

// HasListing reports whether some outcome brings definitions.
func HasListing(outcomes []*Outcome) bool {
	return slices.ContainsFunc(outcomes, func(outcome *Outcome) bool { return outcome.Definitions != nil })
}

// WithoutDefinitions returns copies that hold on to no reply, for outcomes that must wait.
func WithoutDefinitions(outcomes []*Outcome) (copies []*Outcome) {
	for _, outcome := range outcomes {
		lean := *outcome
		lean.Definitions = nil
		copies = append(copies, &lean)
	}
	return copies
}
