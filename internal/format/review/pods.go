package review

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Pods is what speaks against pods and revisions. It is kept here, and not in the status, to outlast a restore too.
// Nothing in it outweighs what a check finds.
type Pods struct {
	Groups []PodGroup `json:"groups,omitempty"`
	// Held has the revisions that the readiness gate holds back, and the tools for which it does.
	Held map[string][]HeldTool `json:"held,omitempty"`
	// Unlisted are the admitted tools that a held pod lacks, so that the review of its release can name them.
	Unlisted []rule.Item `json:"unlisted,omitempty"`
}

// PodGroup holds pods of one revision against which the same is known.
type PodGroup struct {
	Revision string      `json:"revision"`
	UIDs     []types.UID `json:"uids"`
	// Suspected has the tools that have failed their probes on a like pod, with the rules that they broke.
	Suspected map[rule.Item][]string `json:"suspected,omitempty"`
	// Failed are those that were seen to fail on these.
	Failed []rule.Item `json:"failed,omitempty"`
	// FailedAs identifies the run of the pod's containers in which they did.
	FailedAs string `json:"failedAs,omitempty"`
	// FailedAt is when they last failed anew, in seconds since 1970.
	FailedAt int64 `json:"failedAt,omitzero"`
	// SilentSince is the Unix time since which they have not answered, if they do not.
	SilentSince int64 `json:"silentSince,omitzero"`
}

// HeldTool is a tool that a revision would cost, and the rule that would exclude it.
type HeldTool struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	Rule   string `json:"rule"`
}
