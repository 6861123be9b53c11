package evidence

import (
	"slices"
	"time"
)

// Calibration is proof, gathered with made-up names, that the server stops spoiled calls.
type Calibration struct {
	// Spoiler is the index of the way in which calls are spoiled.
	Spoiler int
	// Stop is the reply to a spoiled call whose headers passed.
	Stop Answer
	// WrongName is the reply to one whose Mcp-Name did not.
	WrongName Answer
}

// Calibration returns nil until the round has one.
func (l Ledger) Calibration() *Calibration { return l.work.calibration }

// AnswersAnything reports whether a made-up tool has given a result in this round.
func (l Ledger) AnswersAnything() bool { return l.work.answersAnything }

// RecordAnswersAnything records that a made-up tool has given a result.
func (b *Batch) RecordAnswersAnything() { b.work.answersAnything = true }

// RecordCalibration takes in one that has qualified.
func (b *Batch) RecordCalibration(c Calibration) {
	b.work.finish(taskID{kind: CalibrationTask})
	b.work.calibration = &c
	b.work.wary = false
	b.work.disqualified = 0
}

// Recalibrate forgets the calibration, whole or in progress, and the answers that were judged by it.
func (b *Batch) Recalibrate() { b.work.recalibrate() }

// Disqualify records that the server's own answers rule out a calibration. The first time in a round, it returns a
// setback, unless isFinal is set. Otherwise every tool that is due is unverified.
func (b *Batch) Disqualify(why string, isFinal bool) error {
	b.work.rewind(taskID{kind: CalibrationTask})
	b.work.wary = true
	b.work.disqualified++
	if !isFinal && b.work.disqualified < 2 {
		first := &Setback{Obstruction: Obstruction{Why: why}}
		if b.hasEnforced() {
			first.RetryAfter = secondOpinionAfter
		}
		return first
	}
	for _, t := range b.dueTasks() {
		if t.Kind == ToolTask {
			b.Record(t.Target, Outcome{Unverified: why})
		} else if t.Kind.IsTrait() {
			b.recordTrait(t.Kind, Unclear)
		}
	}
	return nil
}

type oddReply struct {
	summary string
	at      time.Time
}

const maxNoise = 32

// HeardNoise records an odd reply to a made-up name.
func (b *Batch) HeardNoise(summary string, now time.Time) {
	w := &b.work
	w.noise = append(slices.Clip(w.noise[max(0, len(w.noise)+1-maxNoise):]), oddReply{summary, now})
}

// TimesHeard counts how often made-up names have got a reply since a time.
func (l Ledger) TimesHeard(summary string, since time.Time) int {
	count := 0
	for _, heard := range l.work.noise {
		if heard.summary == summary && !heard.at.Before(since) {
			count++
		}
	}
	return count
}

// IsUsualNoise reports whether made-up names have got a reply since a time, or more than once on the day before it.
func (l Ledger) IsUsualNoise(summary string, since time.Time) bool {
	return l.TimesHeard(summary, since) > 0 || l.TimesHeard(summary, since.Add(-noiseLastsFor)) > 1
}
