package policy

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Changes says what happened to each tool between two verdicts. With no previous verdict, only
// excluded and guarded tools count: a first listing is no news. A tool that is waiting has not been added yet.
func Changes(previous *Verdict, next Verdict, now metav1.Time) []v1alpha1.ToolChange {
	var changes []v1alpha1.ToolChange
	note := func(tool *Tool, change v1alpha1.ChangeType) {
		entry := v1alpha1.ToolChange{
			Time: now, Name: tool.Label(), Change: change, Digest: v1alpha1.Digest(tool.Digest),
		}
		switch change {
		case v1alpha1.ToolExcluded:
			entry.Reason = tool.Cause().Rule
		case v1alpha1.ToolGuarded:
			entry.Reason = tool.GuardedFor().Rule
		}
		changes = append(changes, entry)
	}

	var before map[rule.Item]*Tool
	if previous != nil {
		before = previous.Judged()
	}
	after := next.Judged()
	for i := range next.Tools {
		tool := &next.Tools[i]
		if after[tool.Item()] != tool {
			continue // it is waiting, or has a duplicate name
		}
		old := before[tool.Item()]
		switch {
		case old == nil && previous != nil:
			note(tool, v1alpha1.ToolAdded)
		case old != nil && old.Digest != tool.Digest:
			note(tool, v1alpha1.ToolChanged)
		}
		switch {
		case !tool.Admitted && (old == nil || old.Admitted || old.Cause().Rule != tool.Cause().Rule):
			note(tool, v1alpha1.ToolExcluded)
		case tool.Guarded() && (old == nil || !old.Guarded() || old.Pinned() != tool.Pinned()):
			note(tool, v1alpha1.ToolGuarded)
		case tool.Exportable() && old != nil && !old.Exportable():
			note(tool, v1alpha1.ToolReadmitted)
		}
	}
	for _, item := range slices.SortedFunc(maps.Keys(before), rule.CompareItems) {
		if after[item] == nil {
			note(before[item], v1alpha1.ToolRemoved)
		}
	}
	return changes
}
