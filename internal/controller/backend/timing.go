package backend

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/failure"
)

const (
	// maxDoubt is how long a loss must last. A server that is starting may list half its tools,
	// and a stray reply may make it look old. A shorter spec.interval takes its place.
	maxDoubt = 30 * time.Second
	// comebackTime is how long a pod may take to restart, or to be replaced on another node.
	// Until then, the want of a ready pod is no reason to let in one that would cost tools.
	comebackTime = 5 * time.Minute
	// gateWriteTime is how long an open gate may take to show on its pod, before the status reports that it does not.
	gateWriteTime = 10 * time.Second

	// maxProbeWait bounds the wait of a verdict whose first batch of probes keeps being interrupted.
	maxProbeWait = 10 * time.Second
	// maxProbePause is the longest retry of a probe that a verdict waits for. It covers a stray reply.
	maxProbePause = 2 * time.Second

	// checkGrace is how long a cluster policy waits for a check that has neither failed nor ended.
	// Without it, a restart of the manager or a new policy would empty the catalogs of healthy backends.
	checkGrace = 2 * time.Minute
	// firstCatalogWait is how long a governed backend may be without a catalog.
	// Until it has one, a forged one could stand in its place.
	firstCatalogWait = 30 * time.Second

	// quietRetry follows one stray failure, which is not worth a write or an alert.
	quietRetry = 250 * time.Millisecond
	// firstBackoff and maxBackoff space the retries of a failure that has been reported.
	firstBackoff, maxBackoff = time.Second, time.Minute
	// firstEmptyRetry follows an empty list. A server that was deployed with its backend may still be starting.
	firstEmptyRetry = 2 * time.Second
	// witnessAge is how old a pod's listing must be, before another pod's failure has it listed again.
	witnessAge = time.Second
)

func doubtWindow(p *policy.Policy) time.Duration { return min(maxDoubt, p.Interval) }

// Backoff returns the wait after a number of failures in a row.
func Backoff(failures int, p *policy.Policy) time.Duration {
	return failure.Backoff(failures, firstBackoff, min(maxBackoff, p.Interval))
}

// draw returns a number that looks random. It is the same for the same step, so that Step stays pure.
func (f *facts) draw(now time.Time) uint32 {
	sum := sha256.Sum256(fmt.Append(nil, f.id, f.step, now.UnixNano()))
	return binary.BigEndian.Uint32(sum[:])
}

// jitter takes up to a tenth off, so that backends created together drift apart.
func (f *facts) jitter(d time.Duration, now time.Time) time.Duration {
	return d - d/10_000*time.Duration(f.draw(now)%1000)
}

// Earliest returns the first of the times, where zero means never.
func Earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, at := range times {
		if first.IsZero() || !at.IsZero() && at.Before(first) {
			first = at
		}
	}
	return first
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func isDue(at, now time.Time) bool { return !at.IsZero() && !now.Before(at) }

// doubt is about something that a listing has shown, and that is believed once it is seen again after a window.
// The zero value is no doubt.
type doubt struct{ until time.Time }

func newDoubt(p *policy.Policy, now time.Time) doubt { return doubt{now.Add(doubtWindow(p))} }

func (d doubt) wasRaised() bool { return !d.until.IsZero() }

// isOpen takes the time of the last listing.
func (d doubt) isOpen(listedAt time.Time) bool { return listedAt.Before(d.until) }

// relistAt returns when a listing would end the doubt, or zero if it has ended.
func (d doubt) relistAt(listedAt time.Time) time.Time {
	if d.isOpen(listedAt) {
		return d.until
	}
	return time.Time{}
}
