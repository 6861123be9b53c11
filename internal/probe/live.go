package probe

import (
	"context"

	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// SettleLive sends one tool real lying calls, and stops at the first that is not refused, so
// the tool runs once at most. Only the CLI does this, at its user's request.
func SettleLive(ctx context.Context, client *mcpclient.Client, l Ledger, target Target) Ledger {
	if l.evidence[target.key()].HonestRejected {
		return l // every lie would be refused, for the wrong reason
	}
	_, suspected := l.signs.suspects[target.Label()]
	if suspected || l.signs.quarantineOf(target) != nil || l.signs.halt != nil && l.signs.halt.Name == target.Label() {
		return l // it may have run already
	}
	outcome := Outcome{Unverified: obstacle(target.Tool)}
	if outcome.Unverified == "" {
		outcome = newSender(client, l.subject.policy.timeout).lieLive(ctx, target)
	}
	l = l.clone()
	delete(l.evidence, target.key()) // a real call outweighs what an inert one suggested
	l.record(target, outcome)
	return l
}

func (s *sender) lieLive(ctx context.Context, target Target) Outcome {
	outcome := Outcome{live: true}
	for _, l := range []lie{differingHeader, missingHeader, absentArgument} {
		isOrphan := l.description == absentArgument.description
		for _, header := range target.Headers {
			if isOrphan && header.Required {
				continue
			}
			a, err := s.send(ctx, unspoiled.lyingCall(target.Tool, header, l))
			switch {
			case err != nil:
				outcome.Unverified = "the live call was inconclusive: " + err.Error()
			case a.isHeaderMismatch():
				if isOrphan {
					outcome.orphan = Refused
				}
				continue
			// For a listed tool, invalid arguments are noticed after the headers. For a hidden one, the error may be "unknown tool".
			case !a.result && (target.Hidden || a.code != wire.CodeInvalidParams):
				outcome.Unverified = string(objectTo("the live call failed for another reason: it", a))
			case isOrphan:
				outcome.orphan = Accepted
			default:
				outcome.Passed = []PassedLie{{Header: header.Name, Lie: l.description}}
				outcome.Unverified = "the live test stopped at the first call that the server accepted"
			}
			return outcome
		}
	}
	return outcome
}
