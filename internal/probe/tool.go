package probe

import (
	"net/http"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// usualRefusals is how many lies a tool must refuse, so that a lenient replica is likely to be met.
const usualRefusals = 8

const routedElsewhere = "calls for this tool seem to be routed to another server, where a probe might run it"

// checkRoute makes sure that calls for this tool reach a server that behaves like the calibrated
// one, where a router reads Mcp-Name or a prefix of the name. No body names the tool yet.
func (p *prober) checkRoute(tool *rule.Tool) (same bool, _ error) {
	c := p.calibration()
	sibling := tool.Name + "_" + madeUpName()
	for _, step := range []struct {
		call call
		want evidence.Answer
	}{{c.call(madeUpName(), tool.Name), c.WrongName}, {c.call(sibling, sibling), c.Stop}} {
		a, err := p.ask(func() (evidence.Answer, error) {
			a, err := p.sendMadeUp(step.call)
			// A success is final: asking again would run that server's handler again.
			if err != nil || a.Success || a.SameAs(step.want) {
				return a, err
			}
			if err := p.confirmCalibration(); err != nil {
				return a, err
			}
			return a, &evidence.Setback{Obstruction: evidence.Obstruction{Why: routedElsewhere}}
		})
		if err != nil || a.Success {
			return false, err
		}
	}
	return true, nil
}

// probeTool sends the control and the lies. With an error, the outcome holds the lies that passed before it.
func (p *prober) probeTool(t evidence.Task) (evidence.Outcome, error) {
	target := t.Target
	same, err := p.checkRoute(target.Tool)
	if !same {
		return evidence.Outcome{Unverified: routedElsewhere}, err
	}
	control, err := p.askReal(t, p.calibration().honestCall(target.Tool))
	if err != nil {
		return evidence.Outcome{}, err
	}
	if control.Code == wire.CodeHeaderMismatch {
		return evidence.Outcome{HonestRejected: true}, nil
	}
	return p.tellLies(t)
}

// tellLies goes through both lies about every header, as often as it takes.
func (p *prober) tellLies(t evidence.Task) (evidence.Outcome, error) {
	target, c := t.Target, p.calibration()
	var outcome evidence.Outcome
	needed := p.RefusalsNeeded(t, usualRefusals)
	wasRefused := map[evidence.PassedLie]bool{}
	for told := 0; told < needed; {
		for _, header := range target.Headers {
			for _, l := range []lie{differingHeader, missingHeader} {
				ask := p.askLie
				if outcome.HasPassed(header.Name) {
					ask = p.askReal // another lie that passes changes no verdict, and needs no listing
				}
				a, err := ask(t, c.lyingCall(target.Tool, header, l))
				if err != nil {
					return outcome, err
				}
				told++
				this, refused := evidence.PassedLie{Header: header.Name, Lie: l.description},
					a.Code == wire.CodeHeaderMismatch
				if refused && a.Status != http.StatusBadRequest {
					outcome.Unverified = "a call whose header " + l.description + " got " + a.Summary() +
						", not HTTP 400 with error -32020"
					return outcome, nil
				}
				if before, ok := wasRefused[this]; ok && before != refused {
					outcome.Mixed = true
				}
				wasRefused[this] = refused
				if !refused {
					outcome.Passed = evidence.WithPassed(outcome.Passed, this)
					needed = usualRefusals
				}
			}
		}
	}
	return outcome, nil
}

// probeTrait tells a lie that a server treats alike for all its tools.
func (p *prober) probeTrait(t evidence.Task) error {
	treatment, err := p.tellTraitLie(t)
	if err != nil {
		return err
	}
	p.RecordTrait(t, treatment)
	return nil
}

func (p *prober) tellTraitLie(t evidence.Task) (evidence.Treatment, error) {
	same, err := p.checkRoute(t.Target.Tool)
	if !same {
		return evidence.Unclear, err
	}
	// Leaving out a required argument makes the call invalid once more.
	l, suits := absentArgument, func(h rule.Header) bool { return h.Required }
	switch t.Kind {
	case evidence.RepeatedTask:
		l = repeatedHeader
	case evidence.UnsafeIntegerTask:
		l, suits = unsafeInteger, evidence.IsUnbounded
	}
	header := t.Target.Headers[max(0, slices.IndexFunc(t.Target.Headers, suits))]
	for range p.RefusalsNeeded(t, 1) {
		a, err := p.askLie(t, p.calibration().lyingCall(t.Target.Tool, header, l))
		if err != nil || a.Code != wire.CodeHeaderMismatch {
			return evidence.Accepted, err
		}
	}
	return evidence.Refused, nil
}
