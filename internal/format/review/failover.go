package review

import (
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// The record is written before the catalog, and the status after it.
// A manager may stop between any two of these writes. This file lets the next one report each change once.

// Split parts changes into those that are new, and those that the record already ends with. The latter get their
// recorded times. They were written by a manager that stopped before it could write the catalog.
func (r Record) Split(changes []v1alpha1.ToolChange) (fresh, recorded []v1alpha1.ToolChange) {
	if len(changes) == 0 {
		return nil, nil
	}
	history, _ := r.History() // one that cannot be read has recorded nothing
	last := map[string]Event{}
	for _, change := range changes {
		last[change.Name] = eventOf(change)
	}
	for _, change := range changes {
		if seen := history.Tools[rule.ItemLabelled(change.Name)].lastSeen(); seen.isSameAs(last[change.Name]) {
			change.Time = seen.Time
			recorded = append(recorded, change)
		} else {
			fresh = append(fresh, change)
		}
	}
	return fresh, recorded
}

// Unreported returns the changes that a status lacks, the oldest first. recent is status.recentChanges.
// Call it only if the last catalog was written and its status was not.
func (r Record) Unreported(recent []v1alpha1.ToolChange) []v1alpha1.ToolChange {
	history, _ := r.History()
	var all []v1alpha1.ToolChange
	for _, item := range slices.SortedFunc(maps.Keys(history.Tools), rule.CompareItems) {
		for _, e := range history.Tools[item].Events {
			if e.topic() != aboutApproval {
				all = append(all, v1alpha1.ToolChange{
					Time:    e.Time,
					Name:    item.Label,
					Change:  e.Change,
					Reason:  e.Reason,
					Classes: safetext.Bound(e.Classes, 64),
					Digest:  v1alpha1.Digest(e.Digest),
				})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b v1alpha1.ToolChange) int { return a.Time.Compare(b.Time.Time) })
	if len(recent) == 0 || len(all) == 0 {
		return all
	}
	// Times are in seconds, so the newest changes may have the time of the last reported one.
	reportedAt, newest := recent[0].Time, all[len(all)-1].Time
	return slices.DeleteFunc(all, func(change v1alpha1.ToolChange) bool {
		isOld := change.Time.Before(&reportedAt) || change.Time.Equal(&reportedAt) && change.Time.Before(&newest)
		return isOld || IsAmong(change, recent)
	})
}

// IsAmong reports whether a list has the very same change.
func IsAmong(change v1alpha1.ToolChange, changes []v1alpha1.ToolChange) bool {
	return slices.ContainsFunc(changes, func(other v1alpha1.ToolChange) bool {
		return other.Name == change.Name && other.Time.Equal(&change.Time) && eventOf(other).isSameAs(eventOf(change))
	})
}
