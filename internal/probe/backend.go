package probe

import (
	"context"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
)

// standardHeaders is what a wrong Mcp-Method and a wrong Mcp-Name showed.
type standardHeaders struct {
	passed []string
	// lenient holds if a made-up tool "ran".
	lenient bool
	// unclear holds after a 5xx or a timeout. Some servers fail like that on every bad header, which must not cost them their round.
	unclear bool
}

func (s *sender) probeStandardHeaders(ctx context.Context) (found standardHeaders, _ *trouble) {
	// A conforming server refuses this before it builds the list.
	list := call{Request: mcpclient.NewRequest("tools/list")}
	list.Header.Set(mcpclient.MethodHeader, "prompts/list")
	switch a, problem := s.send(ctx, list); {
	case problem != nil && problem.kind == blocked:
		return found, problem
	case problem != nil:
		found.unclear = true
	case a.Result != nil:
		found.passed = append(found.passed, "tools/list passed with the header Mcp-Method: prompts/list")
	}

	// A server may notice one spoiler before it looks at headers, so the call must pass with both.
	for _, candidate := range spoilers {
		a, problem := s.send(ctx, candidate.call(madeUpName(), madeUpName()))
		if problem != nil && problem.kind == blocked {
			return found, problem
		}
		found.unclear = found.unclear || problem != nil
		if problem == nil && a.Result != nil {
			found.lenient = a.succeeded()
			break
		}
		if problem != nil || !slices.Contains([]int{mcpclient.CodeInvalidParams, mcpclient.CodeInvalidRequest, mcpclient.CodeMethodNotFound}, a.Code()) {
			return found, nil
		}
	}
	found.passed = append(found.passed, "a call whose Mcp-Name named another tool than its body did not get -32020")
	return found, nil
}

// probeBackend makes the backend-wide findings, at the start of a pass. An unclear answer leaves the last one.
func (p *pass) probeBackend(ctx context.Context) (lenient bool, _ *trouble) {
	if p.result.Status.Cursor != "" {
		return false, nil
	}
	memory := &p.result.Memory
	found, problem := p.probeStandardHeaders(ctx)
	if len(found.passed) > 0 || problem == nil && !found.unclear {
		memory.StandardPassed = strings.Join(found.passed, ", and ")
	}
	if problem != nil || len(p.Targets) == 0 {
		return found.lenient, problem
	}

	var version string
	_, problem = p.attempt(ctx, func(ctx context.Context) (reply *mcpclient.Reply, err error) {
		version, reply, err = p.client.TryLegacy(ctx)
		return reply, err
	})
	if problem == nil {
		memory.LegacyVersion = version
	} else if problem.kind == blocked {
		return false, problem
	}
	return found.lenient, nil
}
