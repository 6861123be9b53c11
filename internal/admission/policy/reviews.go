package policy

import (
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/change"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Reviews holds what approval must know of the definitions whose own digests are not approved, since those are gone
// by the time that most verdicts are made. It is never changed once made.
type Reviews struct {
	// sorted holds, by digest, the digest of a definition with its sets in order.
	sorted map[string]string
	// bases holds, by name, the approved definition that was served last, for the tools that have an unapproved one.
	bases map[string]*rule.Tool
	// comparisons holds, by digest, those of unapproved definitions with their bases.
	comparisons map[string]comparison
	// deferred holds the compared definitions that are not at hand. The catalog will need them,
	// so their approval counts only once they have been listed again.
	deferred map[string]bool
	// unread holds the definitions of which nothing is known, since they were not at hand.
	unread map[string]bool
}

type comparison struct {
	Pin
	// obstacle says why the base cannot stand in, or is "".
	obstacle string
	// isRecalled is true if it comes from a catalog, which could be forged.
	isRecalled bool
}

// Review is one batch of work for Policy.Review.
type Review struct {
	Tools []*rule.Tool
	// Definitions returns nil for a definition that is not at hand.
	Definitions func(*rule.Tool) []byte
	// LastServed returns the digest of the definition that callers got last under a name, or "".
	LastServed func(name string) string
	Earlier    Reviews
	// HasListing is true if a server has just been listed. Only then are further definitions compared.
	HasListing bool
	// MayLackBases is true if the catalog holds no definitions, so that the earlier bases may be lost.
	MayLackBases bool
}

// RecallReviews returns what a stored verdict tells. Its comparisons count only until the definitions are at hand.
func RecallReviews(v Verdict) Reviews {
	r := Reviews{sorted: v.ApprovedAs}
	for _, tool := range v.Tools {
		if tool.Pin != nil && r.comparisons == nil {
			r.comparisons = map[string]comparison{}
		}
		if tool.Pin != nil {
			r.comparisons[tool.Digest] = comparison{Pin: *tool.Pin, isRecalled: true}
		}
	}
	return r
}

// Bases returns the approved definitions that tools may be pinned to, by name.
func (r Reviews) Bases() []*rule.Tool {
	return slices.SortedFunc(maps.Values(r.bases), rule.Compare)
}

// IsUnread reports whether a definition may be approved in another order, or be fit for a pin, for all that is known.
func (r Reviews) IsUnread(tool *rule.Tool) bool { return r.unread[tool.Digest] }

// Review returns the reviews of these tools alone. A tool whose own digest is approved costs it nothing.
func (p *Policy) Review(work Review) Reviews {
	if len(p.Approval.Digests) == 0 {
		return Reviews{}
	}
	r := reviewer{*p, work}
	r.Known.Reviews = Reviews{
		sorted: map[string]string{}, bases: map[string]*rule.Tool{}, comparisons: map[string]comparison{},
		deferred: map[string]bool{}, unread: map[string]bool{},
	}
	for _, tool := range work.Tools {
		_, isCompared := r.Known.Reviews.comparisons[tool.Digest]
		unreadable := []*rule.Rule{rule.MalformedTool, rule.ToolTooLarge, rule.MalformedContent, rule.ContentTooLarge}
		if isCompared || slices.ContainsFunc(unreadable, tool.Has) {
			continue
		}
		_, wasCompared := work.Earlier.comparisons[tool.Digest]
		if r.approvesInAnyOrder(tool) && !tool.IsContent() && wasCompared && work.Definitions(tool) == nil {
			r.Known.Reviews.deferred[tool.Digest] = true
		}
		if r.Approves(tool) || !p.RequiresApproval() || !work.HasListing && !wasCompared {
			continue
		}
		if base := r.baseOf(tool.Name); base != nil {
			r.compare(base, tool)
		}
	}
	return r.Known.Reviews
}

// reviewer fills in the reviews of its own copy of a policy.
type reviewer struct {
	Policy
	work Review
}

func (r *reviewer) approvesInAnyOrder(tool *rule.Tool) bool {
	sorted := r.Known.Reviews.sorted
	if r.Approves(tool) || len(r.Approval.Digests[tool.Name]) == 0 || sorted[tool.Digest] != "" {
		return r.Approves(tool)
	}
	digest := r.work.Earlier.sorted[tool.Digest]
	if digest == "" {
		digest = rule.SortedDigest(r.work.Definitions(tool))
	}
	if digest != "" {
		sorted[tool.Digest] = digest
	} else {
		r.Known.Reviews.unread[tool.Digest] = true
	}
	return r.Approves(tool)
}

// baseOf returns nil unless the definition that was served last is still approved, and at hand.
func (r *reviewer) baseOf(name string) *rule.Tool {
	if base := r.Known.Reviews.bases[name]; base != nil || len(r.Approval.Digests[name]) == 0 {
		return base
	}
	last := &rule.Tool{Name: name, Digest: r.work.LastServed(name)}
	if last.Digest == "" || !r.approvesInAnyOrder(last) {
		return nil
	}
	base := r.work.Earlier.bases[name]
	if base == nil || base.Digest != last.Digest || r.work.MayLackBases {
		base = new(rule.Reinspect(r.work.Definitions(last))) // without a definition, it has no name
	}
	if base.Name != name {
		return nil
	}
	r.Known.Reviews.bases[name] = base
	return base
}

func (r *reviewer) compare(base, tool *rule.Tool) {
	comparisons, earlier := r.Known.Reviews.comparisons, r.work.Earlier.comparisons[tool.Digest]
	if earlier.Digest == base.Digest {
		comparisons[tool.Digest] = earlier
	}
	if earlier.Digest == base.Digest && !earlier.isRecalled {
		return
	}
	approved, definition := r.work.Definitions(base), r.work.Definitions(tool)
	if approved == nil || definition == nil {
		return
	}
	changes := change.Compare(approved, definition)
	compared := comparison{Pin: Pin{Digest: base.Digest, Classes: change.NameClasses(changes)}}
	compared.Outline, _ = rule.Unordered(definition)
	if obstacle := change.FirstThatEndsPin(changes); obstacle != nil {
		compared.obstacle = safetext.Line(obstacle.Message, rule.MaxMessageBytes/2)
	}
	comparisons[tool.Digest] = compared
}

// Approves reports whether a definition is approved, in its own order or in any, whether or not approval is required.
func (p *Policy) Approves(tool *rule.Tool) bool { return p.approvalOf(tool) != "" }

// approvalOf returns the digest in the spec that approves a definition, or "".
func (p *Policy) approvalOf(tool *rule.Tool) string {
	if p.Known.Reviews.deferred[tool.Digest] {
		return ""
	}
	for _, digest := range [...]string{tool.Digest, p.Known.Reviews.sorted[tool.Digest]} {
		if slices.Contains(p.Approval.Digests[tool.Name], v1alpha1.Digest(digest)) {
			return digest
		}
	}
	return ""
}

// approvedAs returns Verdict.ApprovedAs.
func (p *Policy) approvedAs(tools []Tool) (digests map[string]string) {
	note := func(name, digest string) {
		approval := p.approvalOf(&rule.Tool{Name: name, Digest: digest})
		if approval != "" && approval != digest && digests == nil {
			digests = map[string]string{}
		}
		if approval != "" && approval != digest {
			digests[digest] = approval
		}
	}
	for i := 0; i < len(tools) && len(p.Known.Reviews.sorted) > 0; i++ {
		tool := &tools[i]
		note(tool.Name, tool.Served().Digest)
		for _, alternative := range tool.Alternatives() {
			note(tool.Name, alternative.Digest)
		}
	}
	return digests
}
