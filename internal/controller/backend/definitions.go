package backend

import (
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// A listing's definitions are gone once it has been published. This file keeps the few that a later verdict may need.

// keepDefinitions keeps those of a replica's new list that the catalog lacks, and may come to need.
func (s *State) keepDefinitions(p *policy.Policy, r *replica, definitions store.Definitions, now time.Time) {
	isOpen := !s.heldSince.IsZero() || s.hasSeveralLists() || r.role == candidate
	_, hasProbes := s.cohorts[r.cohort].ledger.NextProbe(now)
	if !hasProbes && !isOpen {
		return
	}
	var published map[string]bool
	if c := s.Wanted.Catalog; c != nil && c.Size < store.WithoutDefinitions {
		published = admittedDigests(c)
	}
	var tools []*rule.Tool
	for i, tool := range r.list.StaticVerdict(p).Tools {
		mayBeNeeded := tool.Admitted && len(tool.Headers) > 0
		if isOpen {
			mayBeNeeded = tool.Admitted || tool.Has(rule.NotApproved)
		}
		if mayBeNeeded && !published[tool.Digest] {
			tools = append(tools, r.list.Tools[i])
		}
	}
	s.kept = maps.Collect(maps.All(s.kept))
	s.kept[r.list.content] = store.Keep(tools, definitions)
}

func (s *State) hasSeveralLists() bool {
	first := s.find(func(r *replica) bool { return r.list != nil })
	return len(s.balancer.seen) > 0 || s.find(func(r *replica) bool { return r.list != nil && r.list.content != first.list.content }) != nil
}

// dropDefinitions frees those that no verdict can need any more.
func (s *State) dropDefinitions(now time.Time) {
	if len(s.kept) == 0 {
		return
	}
	inUse := map[contentHash]bool{}
	isOpen := !s.heldSince.IsZero() || s.hasSeveralLists()
	for r := range s.replicas() {
		_, hasProbes := s.cohorts[r.cohort].ledger.NextProbe(now)
		if r.list != nil && (isOpen || hasProbes || r.role == candidate) {
			inUse[r.list.content] = true
		}
	}
	for _, l := range s.balancer.seen {
		if l.list != nil {
			inUse[l.content] = true
		}
	}
	s.kept = maps.Clone(s.kept)
	maps.DeleteFunc(s.kept, func(content contentHash, _ store.KeptDefinitions) bool { return !inUse[content] })
	if len(s.kept) == 0 {
		s.kept = nil
	}
}

// definitions returns those that are kept, behind the fresh ones, which may be nil.
func (s *State) definitions(fresh store.Definitions) store.Definitions {
	all := fresh
	if all == nil {
		all = func(*rule.Tool) []byte { return nil }
	}
	for _, kept := range s.kept {
		all = all.Or(kept.Definitions())
	}
	return all
}

// lacksDefinitions reports whether a verdict newly admits or holds a tool whose definition is not at hand.
func (s *State) lacksDefinitions(verdict policy.Verdict, definitions store.Definitions) bool {
	wasAdmitted, wasHeld := map[string]bool{}, map[string]bool{}
	if c := s.Wanted.Catalog; c != nil {
		for _, tool := range c.Verdict.Tools {
			wasAdmitted[tool.Digest], wasHeld[tool.Digest] = tool.Admitted, tool.Held()
		}
	}
	return slices.ContainsFunc(verdict.Tools, func(tool policy.Tool) bool {
		isNew := tool.Admitted && !wasAdmitted[tool.Digest] || tool.Held() && !wasHeld[tool.Digest]
		return isNew && definitions(&tool.Tool) == nil
	})
}

// keepGatedDefinitions puts in the review record what a person must read in order to let a gated pod in.
func (s *State) keepGatedDefinitions() {
	var held []*rule.Tool
	for _, gated := range s.Report.GatedTools {
		if gated.Has(rule.NotApproved) {
			held = append(held, &gated.Tool.Tool)
		}
	}
	if len(held) > 0 || len(s.Wanted.record.Gated) > 0 {
		s.setRecord(s.Wanted.record.WithGated(held, s.definitions(nil)))
	}
}

// unpackedCatalog lets a step unpack the catalog that it began with once, however often it needs a definition.
type unpackedCatalog struct {
	catalog     *store.Catalog
	definitions store.Definitions
}

// definitionsIn takes a catalog that may be nil.
func (s *State) definitionsIn(c *store.Catalog) store.Definitions {
	if c == s.atStart.catalog {
		return s.atStart.definitions
	}
	return c.Definitions()
}
