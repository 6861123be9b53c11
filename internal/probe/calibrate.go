package probe

import (
	"errors"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// calibration is proof, gathered with made-up names, that the backend stops spoiled calls. It is never changed once it has qualified.
type calibration struct {
	spoiler
	// stop is the reply to a spoiled call whose headers passed.
	stop answer
	// wrongName is the reply to one whose Mcp-Name did not.
	wrongName answer
}

// agreeingCalls makes it likely that every replica is asked before a real tool is named.
const agreeingCalls = 20

// secondOpinionAfter lets a server that is starting finish, before it costs tools that were admitted.
const secondOpinionAfter = 5 * time.Second

const answersAnything = "the server answers an invalid call to a made-up tool with a result, so a probe could run a real one"

// objection is the error for an answer of the server's own that disqualifies a spoiler.
type objection string

func (o objection) Error() string { return string(o) }

func objectTo(what string, a answer) objection {
	if a.message == "" {
		return objection(what + " got " + a.summary())
	}
	return objection(what + " got " + a.summary() + " " + safetext.Quote(a.message))
}

// unusable is the error for a calibration that must start again, and shows nothing.
type unusable struct{ *probeError }

// calibrate finds a spoiler. If the server rules that out twice in a round, every tool that is due is unverified.
func (p *prober) calibrate() error {
	id, work := taskID{kind: calibrationTask}, &p.Ledger.work
	p.begin(id)
	found, err := p.findSpoiler()
	if again, ok := errors.AsType[unusable](err); ok {
		work.rewind(id)
		return again.probeError
	}
	why, objected := errors.AsType[objection](err)
	if !objected {
		if err == nil {
			work.finish(id)
			work.calibration, work.wary, work.disqualified = found, false, 0
		}
		return err
	}

	work.rewind(id)
	work.wary = true
	work.disqualified++
	// A result is no stray reply, and asking again would run the server's handler again.
	if why != answersAnything && work.disqualified < 2 {
		first := &probeError{obstruction: obstruction{why: string(why)}}
		if p.Ledger.hasEnforced() {
			first.retryAfter = secondOpinionAfter
		}
		return first
	}
	for _, t := range p.Ledger.dueTasks() {
		if t.kind == toolTask {
			p.record(t.target, Outcome{Unverified: string(why)})
		} else if t.kind.isTrait() {
			p.Ledger.recordTrait(t.kind, Unclear)
		}
	}
	return nil
}

func (p *prober) findSpoiler() (*calibration, error) {
	if p.Ledger.work.answersAnything {
		return nil, objection(answersAnything)
	}
	var firstObjection, crash error
	for _, candidate := range spoilers {
		c := &calibration{spoiler: candidate}
		err := p.qualify(c)
		why, objected := errors.AsType[objection](err)
		switch {
		case errors.Is(err, errCrashes):
			crash = unusable{noise(c.stop.summary())}
		case !objected:
			return c, err
		case why == answersAnything && crash == nil:
			return nil, why
		case firstObjection == nil:
			firstObjection = why
		}
	}
	if crash != nil {
		return nil, crash // that spoiler may qualify another time
	}
	return nil, firstObjection
}

var errCrashes = errors.New("the spoiler itself may be what crashes this server")

func (p *prober) qualify(c *calibration) error {
	if err := p.findStopReply(c); err != nil {
		return err
	}
	if err := p.agree(c); err != nil {
		return err
	}
	var err error
	if c.wrongName, err = p.askMadeUp(c.call(madeUpName(), madeUpName())); err != nil {
		return err
	}
	if !c.wrongName.isHeaderMismatch() {
		return disqualify("the server must refuse a wrong Mcp-Name with HTTP 400 and error -32020 before it validates the call, but such a call", c.wrongName)
	}
	// Trying until it succeeds must not let a lenient replica slip through.
	for range refusalsNeeded(agreeingCalls, p.Ledger.work.wary) {
		if err := p.agree(c); err != nil {
			return err
		}
	}
	return nil
}

func (p *prober) findStopReply(c *calibration) error {
	for range 2 {
		var err error
		if c.stop, err = p.ask(func() (answer, error) { return p.send(p.madeUpCtx, c.madeUpCall()) }); err != nil {
			return err
		}
		if c.namesSpoiledField(c.stop) {
			return nil
		}
		if c.stop.isJudgement() {
			return disqualify("a probe might run the tool, because the server was not seen to stop invalid calls before dispatch: an invalid call to a made-up tool", c.stop)
		}
	}
	return errCrashes
}

func (p *prober) agree(c *calibration) error {
	a, err := p.askMadeUp(c.madeUpCall())
	switch {
	case err != nil, a.sameAs(c.stop):
		return err
	case c.namesSpoiledField(a): // both replicas stop the call, as in a rollout from one SDK to another
		return unusable{&probeError{obstruction: obstruction{"the server refused the same invalid call with different messages, probably because its replicas differ", retryFix}}}
	}
	return disqualify("the server's replies differ, probably because its replicas do: it refused an invalid call, and then the same call", a)
}

func disqualify(what string, a answer) objection {
	if a.success {
		return answersAnything
	}
	return objectTo(what, a)
}

func (c *calibration) madeUpCall() call {
	name := madeUpName()
	return c.call(name, name)
}

func (c *calibration) namesSpoiledField(a answer) bool {
	const pythonStopReply = "Invalid request parameters"
	return (a.code == wire.CodeInvalidRequest || a.code == wire.CodeInvalidParams) &&
		(strings.Contains(a.message, c.field) || a.message == pythonStopReply)
}

func (p *prober) askMadeUp(c call) (answer, error) {
	return p.ask(func() (answer, error) { return p.sendMadeUp(c) })
}

// sendMadeUp takes all but the server's judgement as noise, and remembers it as such for real names.
func (p *prober) sendMadeUp(c call) (answer, error) {
	a, err := p.send(p.madeUpCtx, c)
	if err != nil || a.isJudgement() {
		return a, err
	}
	p.Ledger.work.heardNoise(a.summary(), time.Now())
	return a, noise(a.summary())
}

// confirmCalibration returns nil if a made-up name still gets the stop reply. If the server judges it otherwise, the calibration is dropped.
func (p *prober) confirmCalibration() error {
	work := &p.Ledger.work
	a, err := p.sendMadeUp(work.calibration.madeUpCall())
	if err != nil || a.sameAs(work.calibration.stop) {
		return err
	}
	work.heardNoise(a.summary(), time.Now())
	work.recalibrate()
	return noise(a.summary() + ", unlike the earlier calls to made-up tools")
}
