package export

import (
	"maps"
	"slices"
	"time"
)

// settler delays additions to one exported object, since each write may restart a gateway.
type settler struct {
	written bool
	// offered are the sorted names of the last write, and waiting those that have come since.
	offered, waiting          []string
	waitingSince, lastArrival time.Time
}

// maxSettles bounds the wait of an addition on a backend that never stops adding.
const maxSettles = 10

// next returns the names to export now, and when the rest are due; zero if none wait.
// Exclusions never wait, and neither does the first list.
func (e *settler) next(admitted []string, now time.Time, settle time.Duration) (names []string, due time.Time) {
	in := func(sorted []string) func(string) bool {
		return func(name string) bool {
			_, found := slices.BinarySearch(sorted, name)
			return found
		}
	}
	additions := slices.DeleteFunc(slices.Clone(admitted), in(e.offered))
	if !e.written || len(additions) == 0 {
		e.waiting = nil
		return admitted, time.Time{}
	}
	if len(e.waiting) == 0 {
		e.waitingSince = now
	}
	if len(slices.DeleteFunc(slices.Clone(additions), in(e.waiting))) > 0 {
		e.lastArrival = now
	}
	e.waiting = additions

	due = e.lastArrival.Add(settle)
	if latest := e.waitingSince.Add(maxSettles * settle); latest.Before(due) {
		due = latest
	}
	if !now.Before(due) {
		return admitted, time.Time{}
	}
	return slices.DeleteFunc(slices.Clone(admitted), in(additions)), due
}

// exempt spares names the wait, if they are admitted.
func (e *settler) exempt(names map[string]bool) {
	if len(names) > 0 {
		all := slices.AppendSeq(slices.Clone(e.offered), maps.Keys(names))
		slices.Sort(all)
		e.offered = slices.Compact(all)
	}
}

// wrote records that the object now reflects names.
func (e *settler) wrote(names []string, allOfThem bool) {
	e.written, e.offered = true, names
	if allOfThem {
		e.waiting = nil
	}
}
