package guard

import (
	"bytes"
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
)

// outcome is how a call has ended.
type outcome string

const (
	outcomeOK outcome = "ok"
	// outcomeToolError is a result with isError, and outcomeError a JSON-RPC error of the server.
	outcomeToolError outcome = "tool_error"
	outcomeError     outcome = "error"
	outcomeRefused   outcome = "refused"
	// outcomeAccepted is for a call whose reply takes another stream, as it does over HTTP+SSE.
	outcomeAccepted outcome = "accepted"
	// outcomeFailed is an HTTP error or a broken reply, and outcomeCancelled a caller that has gone.
	outcomeFailed    outcome = "failed"
	outcomeCancelled outcome = "cancelled"
)

// loggedCall is what the call log and the metrics know of one call. It holds no part of the body.
type loggedCall struct {
	// place is that of its message in the request.
	place   int
	id      []byte
	tool    *calledTool
	traceID string

	outcome  outcome
	duration time.Duration
	// reason and rule say why it is refused or, in an audit, would be.
	reason, rule string
	// wouldRefuse has the call rules that it has failed without being refused for them.
	wouldRefuse []string
}

func (g *Guard) beginCalls(r *request, current *decisions) {
	messages := r.messages
	if messages == nil {
		messages = inbound.Apparent(r.body)
	}
	for i := range messages {
		m := &messages[i]
		if m.Method != methodCall || m.Name == nil {
			continue
		}
		call := loggedCall{place: i, id: bytes.Clone(m.ID), tool: current.tool(*m.Name)}
		if g.CallLog != nil {
			call.traceID = cmp.Or(traceIDIn(m.TraceParent), traceIDIn(r.Header.Get("Traceparent")))
		}
		r.calls = append(r.calls, call)
	}
}

// traceIDIn takes a W3C traceparent, and returns "" for anything else.
func traceIDIn(traceParent string) string {
	const start, end = len("00-"), len("00-") + 32
	if len(traceParent) <= end || traceParent[start-1] != '-' || traceParent[end] != '-' ||
		strings.Trim(traceParent[start:end], "0123456789abcdef") != "" {
		return ""
	}
	return strings.Clone(traceParent[start:end])
}

// noteRefusal gives the reason to every call, since a batch is refused as a whole.
func (r *request) noteRefusal(refused *refusal) {
	for i := range r.calls {
		r.calls[i].reason = refused.name
		if refused.rule != "" && refused.about == &r.messages[r.calls[i].place] {
			r.calls[i].rule = refused.rule
		}
	}
}

// answerCall takes a response on the request's own stream. A server may spell an ID in another way than the caller.
func (r *request) answerCall(id []byte, ended outcome) {
	for i := range r.calls {
		call := &r.calls[i]
		if call.outcome == "" && (!r.isBatch || canonicalID(call.id) == canonicalID(id)) {
			call.outcome, call.duration = ended, time.Since(r.started)
			return
		}
	}
}

// canonicalID returns "" for what is not JSON, which no request has for its ID.
func canonicalID(id []byte) string {
	form, _ := canonical.Form(id)
	return string(form)
}

// settleCalls ends those that have had no answer.
func (r *request) settleCalls(ended outcome) {
	for i := range r.calls {
		if call := &r.calls[i]; call.outcome == "" {
			call.outcome, call.duration = ended, time.Since(r.started)
		}
	}
}

// settleCallsBy takes the status of a reply that has been passed on whole.
func (r *request) settleCallsBy(status int) {
	if status < http.StatusMultipleChoices {
		r.settleCalls(outcomeAccepted)
	} else {
		r.settleCalls(outcomeFailed)
	}
}

func (g *Guard) endCalls(r *request) {
	if len(r.calls) == 0 {
		return
	}
	if r.Context().Err() != nil {
		r.settleCalls(outcomeCancelled)
	}
	r.settleCalls(outcomeFailed)
	for i := range r.calls {
		r.calls[i].count()
		if g.CallLog != nil {
			g.logCall(r, &r.calls[i])
		}
	}
}
