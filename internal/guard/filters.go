package guard

import (
	"errors"

	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// messageFilter takes the messages of a reply: its whole body, or the data of each event.
type messageFilter interface {
	write([]byte)
	// failure is why the current message must not reach the caller, or nil.
	failure() error
	// endMessage returns the event to send in place of such a message, or else the failure.
	endMessage() (replacement []byte, err error)
}

// enforcer passes on what the scanner leaves of each message.
type enforcer struct{ *relay }

func (e enforcer) write(p []byte) { e.scanner.write(p) }

func (e enforcer) failure() error {
	if e.isCutEvent() {
		return nil
	}
	return e.scanner.failure
}

// isCutEvent is true for an event that was not JSON before the scanner cut it. A client skips it either way,
// so it must end neither the stream nor the request.
func (e enforcer) isCutEvent() bool {
	return e.stream != nil && errors.Is(e.scanner.failure, errNotJSON)
}

// endMessage answers in the server's place, since a client waits for a reply with its request's ID.
func (e enforcer) endMessage() (replacement []byte, err error) {
	isCutEvent := e.isCutEvent()
	id, failure := e.scanner.endMessage()
	if isCutEvent {
		e.reportUnusableReply(failure)
	}
	if failure == nil || isCutEvent {
		return nil, nil
	}
	if !inbound.IsID(id) {
		id = e.request.id()
	}
	if id == nil || !e.canReplaceEvent() {
		return nil, failure
	}
	e.reportUnusableReply(failure)
	return asEvent(encode(newErrorResponse(id, codeOf(failure), failure.Error()))), nil
}

// codeOf returns the JSON-RPC code for a reply that must not reach the caller.
func codeOf(failure error) int {
	if errors.As(failure, new(refusedContent)) {
		return notAdmitted.code
	}
	return wire.CodeInternalError
}

// auditor passes on each message as it is. Its scanner writes to nobody, and only logs.
type auditor struct{ *relay }

func (a auditor) write(p []byte) {
	a.out.write(p)
	a.scanner.write(p)
}

func (auditor) failure() error { return nil }

func (a auditor) endMessage() (replacement []byte, err error) {
	_, failure := a.scanner.endMessage()
	a.scanner.out.endMessage()
	return nil, a.guard.unlessAudit(failure)
}
