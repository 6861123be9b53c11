package probe

import (
	"context"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
)

// calibration is proof, gathered with made-up names, that the backend stops spoiled calls.
type calibration struct {
	*sender
	spoiler
	// stop is the reply to a spoiled call whose headers passed.
	stop answer
	// wrongName is the reply to one whose Mcp-Name did not.
	wrongName answer
}

// agreeingCalls makes it likely that every replica is asked before a real tool is named.
const agreeingCalls = 20

const answersAnything = "the server answers an invalid call to a made-up tool with a result, so a probe could run a real one"

// calibrate returns the first spoiler that qualifies, or else why none does, or the trouble that hid the answer.
func (s *sender) calibrate(ctx context.Context) (_ *calibration, why string, _ *trouble) {
	var lost *trouble
	why = "the server did not refuse invalid calls to made-up tools in a way that shows that it stops before dispatch"
	for _, candidate := range spoilers {
		c := &calibration{sender: s, spoiler: candidate}
		qualified, objection, problem := c.qualify(ctx)
		switch {
		case qualified:
			return c, "", nil
		case objection == answersAnything:
			return nil, objection, nil
		case problem != nil && problem.kind == blocked:
			return nil, "", problem
		case problem != nil:
			lost = problem // the spoiler itself may be what crashes this server
		case objection != "":
			why = objection
		}
	}
	return nil, why, lost
}

func (c *calibration) qualify(ctx context.Context) (qualified bool, objection string, problem *trouble) {
	const secondName, wrongName = 1, 2
	for step := range wrongName + 1 + agreeingCalls {
		name := madeUpName()
		headerName := name
		if step == wrongName {
			headerName = madeUpName()
		}
		a, problem := c.send(ctx, c.call(name, headerName))
		switch {
		case problem != nil:
			return false, "", problem
		case a.succeeded():
			return false, answersAnything, nil
		case step < secondName:
			if c.stop = a; !c.namesSpoiledField(a) {
				return false, "", nil
			}
		case step == wrongName:
			if c.wrongName = a; !a.isHeaderMismatch() {
				return false, "the server does not answer a wrong Mcp-Name with 400 and -32020 before it validates the call", nil
			}
		case !a.sameAs(c.stop):
			return false, "the server's replies to the same invalid call differ, as when its replicas do", nil
		}
	}
	return true, "", nil
}

func (c *calibration) namesSpoiledField(a answer) bool {
	const pythonStopReply = "Invalid request parameters"
	return (a.Code() == mcpclient.CodeInvalidRequest || a.Code() == mcpclient.CodeInvalidParams) &&
		(strings.Contains(a.Error.Message, c.field) || a.Error.Message == pythonStopReply)
}
