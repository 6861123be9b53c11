package probe

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/internal/rule"
)

// usualRefusals is how many lies a tool must refuse, so that a lenient replica is likely to be met.
const usualRefusals = 8

const routedElsewhere = "calls for it are routed to a server that behaves unlike the one that was calibrated"

// checkRoute makes sure that calls for this tool reach a server that behaves like the calibrated
// one, where a router reads Mcp-Name or a prefix of the name. No body names the tool yet.
func (p *prober) checkRoute(tool *rule.Tool) (same bool, _ error) {
	c := p.Ledger.work.calibration
	sibling := tool.Name + "_" + madeUpName()
	for _, step := range []struct {
		call call
		want answer
	}{{c.call(madeUpName(), tool.Name), c.wrongName}, {c.call(sibling, sibling), c.stop}} {
		a, err := p.ask(func() (answer, error) {
			a, err := p.sendMadeUp(step.call)
			// A success is final: asking again would run that server's handler again.
			if err != nil || a.success || a.sameAs(step.want) {
				return a, err
			}
			if err := p.confirmCalibration(); err != nil {
				return a, err
			}
			return a, &probeError{excuse: excuse{why: routedElsewhere}}
		})
		if err != nil || a.success {
			return false, err
		}
	}
	return true, nil
}

// askReal sends a call that names a real tool. Its answer is the stop reply or has the code -32020; all else is an error.
func (p *prober) askReal(target Target, c call) (answer, error) {
	return p.ask(func() (answer, error) {
		signs, stop := &p.Ledger.signs, p.Ledger.work.calibration.stop
		if signs.suspects[target.Label()].inARow > 0 {
			if err := p.awaitCalm(); err != nil {
				return answer{}, err
			}
		}
		a, err := p.send(p.ctx, c)
		switch {
		case err != nil:
			return a, err
		case a.result:
			p.Ledger.recordHalt(target)
			return a, p.mayHaveRun()
		case a.code == mcpclient.CodeHeaderMismatch:
			signs.answered(target)
			return answer{status: a.status, code: a.code}, nil
		case a.sameAs(stop):
			signs.answered(target)
			return stop, nil
		}
		return a, p.suspect(target, a)
	})
}

// awaitCalm lets a tool be tried again only while a made-up name gets the stop reply. The pause lets a rate limit recover.
func (p *prober) awaitCalm() error {
	if err := p.pause(time.Second); err != nil {
		return err
	}
	return p.confirmCalibration()
}

// suspect counts an odd reply against a tool, unless a made-up name gets it too.
func (p *prober) suspect(target Target, a answer) error {
	work := &p.Ledger.work
	if !work.noise[a.summary()] {
		_ = p.confirmCalibration() // for what it adds to the noise
	}
	if p.Ledger.signs.suspect(target, a.summary(), work.noise[a.summary()], time.Now()) {
		work.stall = nil
		return p.mayHaveRun()
	}
	return noise(a.summary())
}

func (p *prober) mayHaveRun() error {
	p.Outcomes["may_have_run"]++
	p.Probed = true
	return errMayHaveRun
}

// probeTool sends the control and the lies. With an error, the outcome holds the lies that passed before it.
func (p *prober) probeTool(target Target) (Outcome, error) {
	same, err := p.checkRoute(target.Tool)
	if !same {
		return Outcome{Unverified: routedElsewhere}, err
	}
	control, err := p.askReal(target, p.Ledger.work.calibration.honestCall(target.Tool))
	if err != nil {
		return Outcome{}, err
	}
	if control.code == mcpclient.CodeHeaderMismatch {
		return Outcome{HonestRejected: true}, nil
	}
	return p.tellLies(target)
}

// tellLies goes through both lies about every header, as often as it takes.
func (p *prober) tellLies(target Target) (Outcome, error) {
	c := p.Ledger.work.calibration
	var outcome Outcome
	needed := refusalsNeeded(usualRefusals, len(p.Ledger.evidence[target.key()].Passed) > 0)
	wasRefused := map[PassedLie]bool{}
	for told := 0; told < needed; {
		for _, header := range target.Headers {
			for _, l := range []lie{differingHeader, missingHeader} {
				a, err := p.askReal(target, c.lyingCall(target.Tool, header, l))
				if err != nil {
					return outcome, err
				}
				told++
				this, refused := PassedLie{Header: header.Name, Lie: l.description}, a.code == mcpclient.CodeHeaderMismatch
				if refused && a.status != http.StatusBadRequest {
					outcome.Unverified = "a call whose header " + l.description + " got " + a.summary() + ", not 400 with -32020"
					return outcome, nil
				}
				if before, ok := wasRefused[this]; ok && before != refused {
					outcome.mixed = true
				}
				wasRefused[this] = refused
				if !refused {
					outcome.Passed = withPassed(outcome.Passed, this)
					needed = usualRefusals
				}
			}
		}
	}
	return outcome, nil
}

// probeTraits tries the lies that a server treats alike for all its tools.
func (p *prober) probeTraits(target Target) error {
	traits, err := p.tellTraitLies(target)
	if errors.Is(err, errMayHaveRun) {
		traits = p.Ledger.traits.unclear()
	} else if err != nil {
		return err
	}
	p.Ledger.recordTraits(traits)
	p.Ledger.signs.acquit(target)
	p.Probed = true
	return nil
}

func (p *prober) tellTraitLies(target Target) (Traits, error) {
	before := p.Ledger.traits
	same, err := p.checkRoute(target.Tool)
	if !same {
		return before.unclear(), err
	}
	// Leaving out a required argument makes the call invalid once more.
	header := target.Headers[max(0, slices.IndexFunc(target.Headers, func(h rule.Header) bool { return h.Required }))]
	passes := func(l lie, hasPassed bool) (bool, error) {
		for range refusalsNeeded(1, hasPassed) {
			a, err := p.askReal(target, p.Ledger.work.calibration.lyingCall(target.Tool, header, l))
			if err != nil || a.code != mcpclient.CodeHeaderMismatch {
				return err == nil, err
			}
		}
		return false, nil
	}

	traits := Traits{Orphan: Refused}
	orphanPasses, err := passes(absentArgument, before.Orphan == Accepted)
	if err != nil {
		return Traits{}, err
	}
	if orphanPasses {
		traits.Orphan = Accepted
		p.Ledger.recordAcceptedOrphan()
	}
	traits.RepeatedAccepted, err = passes(repeatedHeader, before.RepeatedAccepted)
	return traits, err
}
