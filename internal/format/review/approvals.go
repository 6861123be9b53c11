package review

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Approvals is what one generation of a backend approves.
type Approvals struct {
	Generation int64
	Digests    map[string]v1alpha1.DigestList
	// ApprovedBy names whoever added a digest last.
	ApprovedBy string
}

// Differ reports whether a digest was added or withdrawn.
func (a Approvals) Differ(other Approvals) bool {
	return a.Generation != other.Generation && !maps.EqualFunc(a.Digests, other.Digests, slices.Equal)
}

// WithApprovals returns the record with the digests that were added or withdrawn in its history.
func (r Record) WithApprovals(previous, next Approvals, now metav1.Time) Record {
	added, withdrawn := without(next.Digests, previous.Digests), without(previous.Digests, next.Digests)
	if len(added)+len(withdrawn) == 0 {
		return r
	}

	approvedBy := ""
	// After several edits, the name may belong to only one of them.
	if next.Generation == previous.Generation+1 {
		approvedBy = safetext.Line(next.ApprovedBy, 256)
	}
	h, _ := r.storedHistory() // one that cannot be read is replaced
	for _, a := range withdrawn {
		r.catchUp(h, a.item)
		h.add(a.item, Event{Time: now, Change: DigestWithdrawn, Digest: a.digest})
	}
	for _, a := range added {
		r.catchUp(h, a.item)
		h.add(a.item, Event{Time: now, Change: DigestApproved, Digest: a.digest, ApprovedBy: approvedBy})
	}
	r.packedHistory = h.pack()
	return r
}

type approval struct {
	item   rule.Item
	digest string
}

// without returns the approvals that others lacks.
func without(digests, others map[string]v1alpha1.DigestList) (rest []approval) {
	for name, list := range digests {
		for _, digest := range list {
			if !slices.Contains(others[name], digest) {
				rest = append(rest, approval{rule.ItemNamed(name), string(digest)})
			}
		}
	}
	return rest
}
