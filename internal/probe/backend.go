package probe

import (
	"context"

	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
)

// probeStandardHeaders returns what passed that should not have, and whether a made-up tool "ran".
func (s *sender) probeStandardHeaders(ctx context.Context) (passed string, lenient bool, _ *trouble) {
	// A conforming server refuses this before it builds the list.
	list := call{Request: mcpclient.NewRequest("tools/list")}
	list.Header.Set(mcpclient.MethodHeader, "prompts/list")
	a, problem := s.send(ctx, list)
	if problem != nil {
		return "", false, problem
	}
	if a.Result != nil {
		passed = "tools/list passed with the header Mcp-Method: prompts/list"
	}

	// A server may notice one spoiler before it looks at headers, so the call must pass with both.
	validated := 0
	for _, candidate := range spoilers {
		a, problem := s.send(ctx, candidate.call(madeUpName(), madeUpName()))
		switch {
		case problem != nil && problem.kind == blocked:
			return "", false, problem
		case problem != nil:
		case a.Result != nil:
			return wrongNamePassed(passed), a.succeeded(), nil
		case a.Code() == mcpclient.CodeInvalidParams, a.Code() == mcpclient.CodeInvalidRequest, a.Code() == mcpclient.CodeMethodNotFound:
			validated++
		default:
			return passed, false, nil
		}
	}
	if validated == len(spoilers) {
		return wrongNamePassed(passed), false, nil
	}
	return passed, false, nil
}

func wrongNamePassed(also string) string {
	const finding = "a call whose Mcp-Name named another tool than its body did not get -32020"
	if also == "" {
		return finding
	}
	return also + ", and " + finding
}

func (s *sender) probeLegacy(ctx context.Context) (version string, _ *trouble) {
	_, problem := s.attempt(ctx, func(ctx context.Context) (reply *mcpclient.Reply, err error) {
		version, reply, err = s.client.TryLegacy(ctx)
		return reply, err
	})
	if problem != nil && problem.kind == blocked {
		return "", problem
	}
	return version, nil // a server that fails on initialize opens no older version
}
