package probe

import (
	"context"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// SettleLive sends one tool real lying calls, and stops at the first that is not refused, so
// the tool runs once at most. Only the CLI does this, at its user's request.
func SettleLive(
	ctx context.Context, client *mcpclient.Client, l evidence.Ledger, target evidence.Target,
) evidence.Ledger {
	if !l.MayCallLive(target) {
		return l
	}
	outcome := evidence.Outcome{Unverified: obstacle(target.Tool)}
	if outcome.Unverified == "" {
		outcome = newSender(client, l.Timeout()).lieLive(ctx, target)
	}
	batch := l.Begin()
	batch.RecordLive(target, outcome)
	return batch.Ledger
}

func (s *sender) lieLive(ctx context.Context, target evidence.Target) evidence.Outcome {
	outcome := evidence.Outcome{Live: true}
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
			case a.IsHeaderMismatch():
				if isOrphan {
					outcome.Orphan = evidence.Refused
				}
				continue
			// For a listed tool, invalid arguments are noticed after the headers.
			// For a hidden one, the error may be "unknown tool".
			case !a.Result && (target.Hidden || a.Code != wire.CodeInvalidParams):
				outcome.Unverified = string(objectTo("the live call failed for another reason: it", a))
			case isOrphan:
				outcome.Orphan = evidence.Accepted
			default:
				outcome.Passed = []evidence.PassedLie{{Header: header.Name, Lie: l.description}}
				outcome.Unverified = "the live test stopped at the first call that the server accepted"
			}
			return outcome
		}
	}
	return outcome
}
