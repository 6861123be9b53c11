package evidence

import (
	"maps"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// work is how far a round has come. It is not stored, so a restart costs one calibration and part of one tool.
type work struct {
	attempts map[taskID]attempt
	// stall holds up all tasks. A failure counts against the whole round until it is shown to concern one task.
	stall *backoff

	calibration *Calibration
	// answersAnything is true once a made-up tool has "run" in this round.
	answersAnything bool
	// disqualified counts this round's calibrations that the server's own answers ended.
	disqualified int
	// wary is true from such a calibration to the next that succeeds.
	wary bool
	// noise holds the last odd replies that made-up names have got, the oldest first.
	noise []oddReply
}

// Setback is the error for a request that showed nothing, and is to be sent again.
type Setback struct {
	Obstruction
	RetryAfter time.Duration
}

func (s *Setback) Error() string { return s.Why }

// Noise returns the error for a reply that is no evidence.
func Noise(reply string) *Setback {
	return &Setback{Obstruction: Obstruction{"probes get " + reply, RetryFix}}
}

// attempt is a task that has begun.
type attempt struct {
	// answers are the usable replies so far.
	// An interrupted task starts again, and is given these instead of sending their requests.
	answers []Answer
	// furthest is the most answers that it ever had. Only going beyond that is progress.
	furthest int
	// backoff is set while this task alone keeps failing.
	backoff *backoff
}

// backoff is a series of failures with no progress between them. It is never changed once made.
type backoff struct {
	since, retryAt time.Time
	failures       int
	cause          Obstruction
	// lasting is true once retries have shown that it is no stray reply.
	lasting bool
	// byHalt is true if nothing is sent, since a tool may have run.
	byHalt bool
	// suspectedOn is the revision of the pod on which a tool may have run, if that is why nothing is sent.
	suspectedOn string
}

// after returns the series with one more failure. b may be nil.
func (b *backoff) after(err *Setback, s settings, now time.Time) *backoff {
	next := backoff{since: now}
	if b != nil {
		next = *b
	}
	wait := failure.Backoff(next.failures+1, firstRetry, min(s.interval, maxRetry))
	if lastChance := next.since.Add(s.grace - lastRetryLead); now.Before(lastChance) {
		wait = min(wait, lastChance.Sub(now))
	}
	next.retryAt = now.Add(max(wait, err.RetryAfter))
	next.failures++
	next.cause = err.Obstruction
	next.lasting = next.lasting || now.Sub(next.since) >= lastingAfter
	return &next
}

func (b *backoff) isLasting() bool { return b != nil && b.lasting }

func (b *backoff) notBefore(at time.Time) time.Time {
	if b != nil && b.retryAt.After(at) {
		return b.retryAt
	}
	return at
}

func (w work) clone() work {
	attempts := make(map[taskID]attempt, len(w.attempts))
	maps.Copy(attempts, w.attempts)
	w.attempts = attempts
	return w
}

// changeBackoffs applies a change to a copy of every backoff.
func (w *work) changeBackoffs(change func(*backoff)) {
	changed := func(b *backoff) *backoff {
		if b == nil {
			return nil
		}
		next := *b
		change(&next)
		return &next
	}
	w.stall = changed(w.stall)
	for id, a := range w.attempts {
		a.backoff = changed(a.backoff)
		w.attempts[id] = a
	}
}

func (w *work) startRound() {
	w.recalibrate()
	w.answersAnything, w.disqualified = false, 0
	for id, a := range w.attempts {
		// While it fails, getting as far as last time must not pass for progress.
		if w.stall == nil && a.backoff == nil {
			delete(w.attempts, id)
		} else {
			w.rewind(id)
		}
	}
}

// recalibrate forgets the calibration, and the answers that were judged by it.
func (w *work) recalibrate() {
	w.calibration = nil
	for id := range w.attempts {
		if id.kind >= CalibrationTask {
			w.rewind(id)
		}
	}
}

func (w *work) rewind(id taskID) {
	a := w.attempts[id]
	a.answers = nil
	w.attempts[id] = a
}

func (w *work) addAnswer(id taskID, got Answer) {
	a := w.attempts[id]
	a.answers = append(slices.Clip(a.answers), got)
	if len(a.answers) > a.furthest {
		a.furthest, a.backoff, w.stall = len(a.answers), nil, nil
	}
	w.attempts[id] = a
}

func (w *work) finish(id taskID) {
	if id.key != "" {
		delete(w.attempts, id)
	} else {
		w.attempts[id] = attempt{furthest: w.attempts[id].furthest}
	}
}

// fail counts a failure against the task, if it is known to fail alone, and otherwise against the round.
func (w *work) fail(id taskID, err *Setback, s settings, now time.Time) {
	a := w.attempts[id]
	if a.backoff == nil {
		w.stall = w.stall.after(err, s, now)
		return
	}
	a.backoff = a.backoff.after(err, s, now)
	w.attempts[id] = a
}

// singleOut moves the stall to one task, so that the others go on.
func (w *work) singleOut(id taskID) {
	a := w.attempts[id]
	a.backoff, w.stall = w.stall, nil
	w.attempts[id] = a
}
