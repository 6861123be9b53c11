package probe

import (
	"context"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
)

// SettleLive sends one tool real lying calls, and stops at the first that is not refused, so
// the tool runs once at most. Only the CLI does this, at its user's request.
func (r *Result) SettleLive(ctx context.Context, client *mcpclient.Client, target Target, timeout time.Duration) {
	if r.Memory.Outcomes[target.key()].HonestRejected {
		return // every lie would be refused, for the wrong reason
	}
	if halt := r.Status.Halt; r.rest(target) != nil || halt != nil && halt.Name == target.Label() {
		return // it may have run already
	}
	outcome := Outcome{Unverified: obstacle(target.Tool)}
	if outcome.Unverified == "" {
		outcome = newSender(client, timeout).lieLive(ctx, target)
	}
	if r.Memory.Outcomes == nil {
		r.Memory.Outcomes = map[string]Outcome{}
	}
	r.Memory.Outcomes[target.key()] = outcome
}

func (s *sender) lieLive(ctx context.Context, target Target) Outcome {
	outcome := Outcome{live: true}
	for _, l := range []lie{differingHeader, missingHeader, absentArgument} {
		isOrphan := l.description == absentArgument.description
		for _, header := range target.Headers {
			if isOrphan && header.Required {
				continue
			}
			a, problem := s.send(ctx, unspoiled.lyingCall(target.Tool, header, l))
			switch {
			case problem != nil:
				outcome.Unverified = "the live call got " + problem.reply
			case a.isHeaderMismatch():
				if isOrphan {
					outcome.orphan = Refused
				}
				continue
			// For a listed tool, invalid arguments are noticed after the headers. For a hidden one, the error may be "unknown tool".
			case a.Result == nil && (target.Hidden || a.Code() != mcpclient.CodeInvalidParams):
				outcome.Unverified = "the server refused the live call for another reason, with " + s.client.Describe(a.Reply)
			case isOrphan:
				outcome.orphan = Accepted
			default:
				outcome.Passed = []PassedLie{{Header: header.Name, Lie: l.description}}
				outcome.Unverified = "the live calls ended at the first that passed"
			}
			return outcome
		}
	}
	return outcome
}
