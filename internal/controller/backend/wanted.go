package backend

import (
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

func stamp(at time.Time) metav1.Time { return metav1.NewTime(at).Rfc3339Copy() }

// publishIfChanged is publish for a verdict that was derived from the catalog's own.
func (s *State) publishIfChanged(p *policy.Policy, verdict policy.Verdict, fresh store.Definitions, now time.Time) {
	s.noteApprovals(p, now)
	if c := s.Wanted.Catalog; !reflect.DeepEqual(verdict, c.Verdict) {
		s.publish(p, verdict, c.Memory, fresh, now)
	}
}

// publish makes a verdict the wanted catalog, and notes what changed. fresh may be nil; it adds to the definitions in the last catalog.
func (s *State) publish(p *policy.Policy, verdict policy.Verdict, memory evidence.Memory, fresh store.Definitions, now time.Time) {
	s.noteApprovals(p, now)
	previous := s.Wanted.Catalog
	definitions := s.definitionsIn(previous)
	if fresh != nil {
		definitions = fresh.Or(definitions)
	}
	s.Wanted.Catalog = s.fit(p, verdict, memory, definitions)
	verdict = s.Wanted.Catalog.Verdict

	var changes []v1alpha1.ToolChange
	if previous != nil && previous != s.Wanted.Catalog {
		changes = policy.Changes(&previous.Verdict, verdict, stamp(now))
	}
	// Tools that await their first probe are no news. What the server changed since a backup still belongs in the history.
	isFirstCheck := s.Report.FirstSuccess.IsZero()
	if isFirstCheck {
		changes = slices.DeleteFunc(changes, func(c v1alpha1.ToolChange) bool {
			return c.Change != v1alpha1.ToolChanged && c.Change != v1alpha1.ToolRemoved
		})
	}
	record := s.Wanted.record.WithHistory(review.Publication{Previous: previous, Next: s.Wanted.Catalog, Changes: changes, Definitions: definitions})
	s.setRecord(record.After(review.Step{ApprovalRequired: p.RequiresApproval(), Previous: previous, Next: verdict, Listed: definitions}))
	if !isFirstCheck {
		s.recordChanges(changes)
	}
}

// noteApprovals puts the digests that an edit added or withdrew in the history.
func (s *State) noteApprovals(p *policy.Policy, now time.Time) {
	approvals := review.Approvals{Generation: p.Revision.Generation, Digests: p.Approval.Digests, ApprovedBy: p.ApprovedBy}
	s.setRecord(s.Wanted.record.WithApprovals(approvals, stamp(now)))
}

// fit encodes a verdict. If it is too large, the tools that were there before stay, or else none.
func (s *State) fit(p *policy.Policy, verdict policy.Verdict, memory evidence.Memory, definitions store.Definitions) *store.Catalog {
	previous := s.Wanted.Catalog
	if c := store.Encode(s.id, verdict, memory, definitions, previous); c != nil {
		return c
	}
	tooLarge := rule.CatalogTooLarge.At("", "The %d tools that pass do not fit in a ConfigMap, which is limited to 1 MiB.", verdict.Counts().Admitted)
	var smaller policy.Verdict
	for _, spared := range []map[string]bool{admittedDigests(previous), nil} {
		smaller = policy.Withhold(p, verdict, policy.Withholding{Finding: tooLarge, Spared: spared})
		if c := store.Encode(s.id, smaller, memory, definitions, previous); c != nil {
			return c
		}
	}
	smaller.Hidden = nil // only thousands of hidden tools, or the evidence on them, can be left to blame
	return store.Encode(s.id, smaller, evidence.Memory{SuspectedRuns: memory.SuspectedRuns}, definitions, previous)
}

// admittedDigests takes a catalog that may be nil.
func admittedDigests(c *store.Catalog) map[string]bool {
	if c == nil {
		return nil
	}
	digests := make(map[string]bool, len(c.Verdict.Tools))
	for _, tool := range c.Verdict.Tools {
		digests[tool.Digest] = tool.Admitted
	}
	return digests
}

func (s *State) setRecord(record review.Record) {
	if !record.Equal(s.Wanted.record) {
		s.Wanted.Review = record.Payload().Compress()
	}
	s.Wanted.record = record
}

// maxUnreported bounds the changes that wait while the status cannot be written.
const maxUnreported = 10_000

// recordChanges adds changes to the review record, the status and the news.
func (s *State) recordChanges(changes []v1alpha1.ToolChange) {
	if len(changes) == 0 {
		return
	}
	s.setRecord(s.Wanted.record.With(changes))
	newest := slices.Clone(changes[:min(len(changes), v1alpha1.MaxRecentChanges)])
	slices.Reverse(newest)
	recent := slices.Concat(newest, s.Report.RecentChanges)
	s.Report.RecentChanges = recent[:min(len(recent), v1alpha1.MaxRecentChanges)]
	s.News.Changes = slices.Concat(s.News.Changes[max(0, len(s.News.Changes)-maxUnreported):], changes)
}
