package probe

import (
	"errors"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// calibration is one with the spoiler that it is about.
type calibration struct {
	spoiler
	evidence.Calibration
}

// calibration takes a batch that has one.
func (p *prober) calibration() *calibration {
	found := p.Calibration()
	return &calibration{spoilers[found.Spoiler], *found}
}

// agreeingCalls makes it likely that every replica is asked before a real tool is named.
const agreeingCalls = 20

const answersAnything = "the server answers an invalid call to a made-up tool with a result, " +
	"so a probe could run a real one"

// objection is the error for an answer of the server's own that disqualifies a spoiler.
type objection string

func (o objection) Error() string { return string(o) }

func objectTo(what string, a evidence.Answer) objection {
	if a.Message == "" {
		return objection(what + " got " + a.Summary())
	}
	return objection(what + " got " + a.Summary() + " " + safetext.Quote(a.Message))
}

// unusable is the error for a calibration that must start again, and shows nothing.
type unusable struct{ *evidence.Setback }

// calibrate finds a spoiler that the server stops.
func (p *prober) calibrate() error {
	p.begin(evidence.Task{Kind: evidence.CalibrationTask})
	found, err := p.findSpoiler()
	if again, ok := errors.AsType[unusable](err); ok {
		p.Recalibrate()
		return again.Setback
	}
	if why, ok := errors.AsType[objection](err); ok {
		// A result is no stray reply, and asking again would run the server's handler again.
		return p.Disqualify(string(why), why == answersAnything)
	}
	if err == nil {
		p.RecordCalibration(found.Calibration)
	}
	return err
}

func (p *prober) findSpoiler() (*calibration, error) {
	if p.AnswersAnything() {
		return nil, objection(answersAnything)
	}
	var firstObjection, crash error
	for i, candidate := range spoilers {
		c := &calibration{candidate, evidence.Calibration{Spoiler: i}}
		err := p.qualify(c)
		why, objected := errors.AsType[objection](err)
		switch {
		case errors.Is(err, errCrashes):
			crash = unusable{evidence.Noise(c.Stop.Summary())}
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
	if c.WrongName, err = p.askMadeUp(c.call(madeUpName(), madeUpName())); err != nil {
		return err
	}
	if !c.WrongName.IsHeaderMismatch() {
		return disqualify("the server must refuse a wrong Mcp-Name with HTTP 400 and error -32020 before it "+
			"validates the call, but such a call", c.WrongName)
	}
	// Trying until it succeeds must not let a lenient replica slip through.
	for range p.RefusalsNeeded(p.current, agreeingCalls) {
		if err := p.agree(c); err != nil {
			return err
		}
	}
	return nil
}

func (p *prober) findStopReply(c *calibration) error {
	for range 2 {
		var err error
		if c.Stop, err = p.ask(func() (evidence.Answer, error) {
			return p.send(p.madeUpCtx, c.madeUpCall())
		}); err != nil {
			return err
		}
		if c.namesSpoiledField(c.Stop) {
			return nil
		}
		if c.Stop.IsJudgement() {
			return disqualify("a probe might run the tool, because the server was not seen to stop invalid calls "+
				"before dispatch: an invalid call to a made-up tool", c.Stop)
		}
	}
	return errCrashes
}

func (p *prober) agree(c *calibration) error {
	a, err := p.askMadeUp(c.madeUpCall())
	switch {
	case err != nil, a.SameAs(c.Stop):
		return err
	case c.namesSpoiledField(a): // both replicas stop the call, as in a rollout from one SDK to another
		return unusable{
			&evidence.Setback{
				Obstruction: evidence.Obstruction{
					Why: "the server refused the same invalid call with different messages, " +
						"probably because its replicas differ", Fix: evidence.RetryFix,
				},
			},
		}
	}
	return disqualify("the server's replies differ, probably because its replicas do: it refused an invalid call, "+
		"and then the same call", a)
}

func disqualify(what string, a evidence.Answer) objection {
	if a.Success {
		return answersAnything
	}
	return objectTo(what, a)
}

func (c *calibration) madeUpCall() call {
	name := madeUpName()
	return c.call(name, name)
}

func (c *calibration) namesSpoiledField(a evidence.Answer) bool {
	const pythonStopReply = "Invalid request parameters"
	return (a.Code == wire.CodeInvalidRequest || a.Code == wire.CodeInvalidParams) &&
		(strings.Contains(a.Message, c.field) || a.Message == pythonStopReply)
}

func (p *prober) askMadeUp(c call) (evidence.Answer, error) {
	return p.ask(func() (evidence.Answer, error) { return p.sendMadeUp(c) })
}

// sendMadeUp takes all but the server's judgement as noise, and remembers it as such for real names.
func (p *prober) sendMadeUp(c call) (evidence.Answer, error) {
	a, err := p.send(p.madeUpCtx, c)
	if err != nil || a.IsJudgement() {
		return a, err
	}
	p.HeardNoise(a.Summary(), time.Now())
	return a, evidence.Noise(a.Summary())
}

// confirmCalibration returns nil if a made-up name still gets the stop reply.
// If the server judges it otherwise, the calibration is dropped.
func (p *prober) confirmCalibration() error {
	a, err := p.sendMadeUp(p.calibration().madeUpCall())
	if err != nil || a.SameAs(p.calibration().Stop) {
		return err
	}
	p.HeardNoise(a.Summary(), time.Now())
	p.Recalibrate()
	return evidence.Noise(a.Summary() + ", unlike the earlier calls to made-up tools")
}
