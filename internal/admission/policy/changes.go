package policy

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// Changes says what happened to each tool between two verdicts. With no previous
// verdict, only exclusions count: a first listing is no news.
func Changes(previous *Verdict, next Verdict, now metav1.Time) []v1alpha1.ToolChange {
	var changes []v1alpha1.ToolChange
	note := func(tool *Tool, change v1alpha1.ChangeType) {
		entry := v1alpha1.ToolChange{Time: now, Name: tool.Label(), Change: change, Digest: v1alpha1.Digest(tool.Digest)}
		if change == v1alpha1.ToolExcluded {
			entry.Reason = tool.Cause().Rule
		}
		changes = append(changes, entry)
	}

	var before map[string]*Tool
	if previous != nil {
		before = previous.ByLabel()
	}
	after := next.ByLabel()
	for i := range next.Tools {
		tool := &next.Tools[i]
		if after[tool.Label()] != tool {
			continue // a duplicate name
		}
		old := before[tool.Label()]
		switch {
		case old == nil && previous != nil:
			note(tool, v1alpha1.ToolAdded)
		case old != nil && old.Digest != tool.Digest:
			note(tool, v1alpha1.ToolChanged)
		}
		switch {
		case !tool.Admitted && (old == nil || old.Admitted || old.Cause().Rule != tool.Cause().Rule):
			note(tool, v1alpha1.ToolExcluded)
		case tool.Admitted && old != nil && !old.Admitted:
			note(tool, v1alpha1.ToolReadmitted)
		}
	}
	if previous != nil {
		for i := range previous.Tools {
			if tool := &previous.Tools[i]; before[tool.Label()] == tool && after[tool.Label()] == nil {
				note(tool, v1alpha1.ToolRemoved)
			}
		}
	}
	return changes
}

// ByLabel indexes the listed tools. Of several with one name, the first stands for all.
func (v Verdict) ByLabel() map[string]*Tool {
	index := make(map[string]*Tool, len(v.Tools))
	for i := range v.Tools {
		if label := v.Tools[i].Label(); index[label] == nil {
			index[label] = &v.Tools[i]
		}
	}
	return index
}
