package probe

import (
	"net/http"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// usualRefusals is how many lies a tool must refuse, so that a lenient replica is likely to be met.
const usualRefusals = 8

const routedElsewhere = "calls for this tool seem to be routed to another server, where a probe might run it"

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
			return a, &probeError{obstruction: obstruction{why: routedElsewhere}}
		})
		if err != nil || a.success {
			return false, err
		}
	}
	return true, nil
}

// probeTool sends the control and the lies. With an error, the outcome holds the lies that passed before it.
func (p *prober) probeTool(t task) (Outcome, error) {
	target := t.target
	same, err := p.checkRoute(target.Tool)
	if !same {
		return Outcome{Unverified: routedElsewhere}, err
	}
	control, err := p.askReal(t, p.Ledger.work.calibration.honestCall(target.Tool))
	if err != nil {
		return Outcome{}, err
	}
	if control.code == wire.CodeHeaderMismatch {
		return Outcome{HonestRejected: true}, nil
	}
	return p.tellLies(t)
}

// tellLies goes through both lies about every header, as often as it takes.
func (p *prober) tellLies(t task) (Outcome, error) {
	target, c := t.target, p.Ledger.work.calibration
	var outcome Outcome
	needed := refusalsNeeded(usualRefusals, p.Ledger.wasCaught(target))
	wasRefused := map[PassedLie]bool{}
	for told := 0; told < needed; {
		for _, header := range target.Headers {
			for _, l := range []lie{differingHeader, missingHeader} {
				a, err := p.askReal(t, c.lyingCall(target.Tool, header, l))
				if err != nil {
					return outcome, err
				}
				told++
				this, refused := PassedLie{Header: header.Name, Lie: l.description}, a.code == wire.CodeHeaderMismatch
				if refused && a.status != http.StatusBadRequest {
					outcome.Unverified = "a call whose header " + l.description + " got " + a.summary() + ", not HTTP 400 with error -32020"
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

// probeTrait tells a lie that a server treats alike for all its tools.
func (p *prober) probeTrait(t task) error {
	treatment, err := p.tellTraitLie(t)
	if err != nil {
		return err
	}
	p.Ledger.recordTrait(t.kind, treatment)
	if p.Ledger.signs.suspects[t.target.Label()].unexplained > 0 {
		p.Ledger.signs.endProbe(t.target)
	}
	p.Probed = true
	return nil
}

func (p *prober) tellTraitLie(t task) (Treatment, error) {
	same, err := p.checkRoute(t.target.Tool)
	if !same {
		return Unclear, err
	}
	// Leaving out a required argument makes the call invalid once more.
	l, suits := absentArgument, func(h rule.Header) bool { return h.Required }
	switch t.kind {
	case repeatedTask:
		l = repeatedHeader
	case unsafeIntegerTask:
		l, suits = unsafeInteger, isUnbounded
	}
	header := t.target.Headers[max(0, slices.IndexFunc(t.target.Headers, suits))]
	for range refusalsNeeded(1, p.Ledger.isAccepted(t.kind)) {
		a, err := p.askReal(t, p.Ledger.work.calibration.lyingCall(t.target.Tool, header, l))
		if err != nil || a.code != wire.CodeHeaderMismatch {
			return Accepted, err
		}
	}
	return Refused, nil
}
