package review

import (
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

// WithApprovals returns the record with the digests that were added or withdrawn since the last call in its history.
// The first call of a process has nothing to compare, so a new backend or a restart writes nothing.
func (r Record) WithApprovals(next Approvals, now metav1.Time) Record {
	previous := r.approvals
	if previous != nil && previous.Generation == next.Generation {
		return r
	}
	r.approvals = &next
	if previous == nil {
		return r
	}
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
		r.catchUp(h, a.label)
		h.add(a.label, Event{Time: now, Change: DigestWithdrawn, Digest: a.digest})
	}
	for _, a := range added {
		r.catchUp(h, a.label)
		h.add(a.label, Event{Time: now, Change: DigestApproved, Digest: a.digest, ApprovedBy: approvedBy})
	}
	r.packedHistory = h.pack()
	return r
}

type approval struct{ label, digest string }

// without returns the approvals that others lacks.
func without(digests, others map[string]v1alpha1.DigestList) (rest []approval) {
	for name, list := range digests {
		for _, digest := range list {
			if !slices.Contains(others[name], digest) {
				rest = append(rest, approval{(&rule.Tool{Name: name, Digest: string(digest)}).Label(), string(digest)})
			}
		}
	}
	return rest
}
