package probe

import (
	"context"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/rule"
)

// refusedLies is how many lies a tool must refuse, so that a lenient replica is likely to be met.
const refusedLies = 8

// checkRoute makes sure that calls for this tool reach a server that behaves like the calibrated
// one, where a router reads Mcp-Name or a prefix of the name. No body names the tool yet.
func (c *calibration) checkRoute(ctx context.Context, tool *rule.Tool) (same bool, _ *trouble) {
	byHeader, problem := c.send(ctx, c.call(madeUpName(), tool.Name))
	if problem != nil || !byHeader.sameAs(c.wrongName) {
		return false, problem
	}
	sibling := tool.Name + "_" + madeUpName()
	byPrefix, problem := c.send(ctx, c.call(sibling, sibling))
	return problem == nil && byPrefix.sameAs(c.stop), problem
}

// probeTool sends the control and the lies. With trouble, the outcome holds what was proven before it.
func (c *calibration) probeTool(ctx context.Context, tool *rule.Tool) (Outcome, *trouble) {
	var outcome Outcome
	control, problem := c.sendReal(ctx, c.honestCall(tool))
	switch {
	case problem != nil:
		return outcome, problem
	case control.isHeaderMismatch():
		return Outcome{HonestRejected: true}, nil
	case !control.sameAs(c.stop):
		return Outcome{Unverified: "a call with honest headers got " + control.summary() + ", not the refusal that made-up tools get"}, nil
	}

	standing := slices.Clone(tool.Headers)
	for refused := 0; refused < refusedLies && len(standing) > 0; {
		for _, header := range slices.Clone(standing) {
			for _, l := range []lie{differingHeader, missingHeader} {
				a, problem := c.sendReal(ctx, c.lyingCall(tool, header, l))
				if problem != nil {
					return outcome, problem
				}
				if a.isHeaderMismatch() {
					refused++
					continue
				}
				if !a.sameAs(c.stop) {
					outcome.Unverified = "a call whose header " + l.description + " got " + a.summary() + ", not 400 with -32020"
					return outcome, nil
				}
				outcome.Passed = append(outcome.Passed, PassedLie{Header: header.Name, Lie: l.description})
				standing = slices.DeleteFunc(standing, func(h rule.Header) bool { return h.Name == header.Name })
				break
			}
		}
	}
	return outcome, nil
}

// probeTraits tries the lies that a server treats alike for all its tools.
func (c *calibration) probeTraits(ctx context.Context, tool *rule.Tool) (Traits, *trouble) {
	// Leaving out a required argument makes the call invalid once more.
	header := tool.Headers[max(0, slices.IndexFunc(tool.Headers, func(h rule.Header) bool { return h.Required }))]
	traits := Traits{Orphan: Unclear}
	orphan, problem := c.sendReal(ctx, c.lyingCall(tool, header, absentArgument))
	switch {
	case problem != nil:
		return Traits{}, problem
	case orphan.isHeaderMismatch():
		traits.Orphan = Refused
	case orphan.sameAs(c.stop):
		traits.Orphan = Accepted
	default:
		return traits, nil
	}
	repeated, problem := c.sendReal(ctx, c.lyingCall(tool, header, repeatedHeader))
	traits.RepeatedAccepted = problem == nil && repeated.sameAs(c.stop)
	return traits, problem
}
