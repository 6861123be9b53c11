package guard

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// relay takes one reply that may hold a list to the caller.
type relay struct {
	*exchange
	response *http.Response
	// hasSentHeader is false as long as the reply can still be replaced by an error.
	hasSentHeader bool

	out     output
	scanner scanner
	// events is nil unless a client may read the reply as an event stream, and stream unless it is one.
	events *eventFilter
	stream *stream
}

// framing is how a client finds the messages in a reply.
type framing int

const (
	plainJSON framing = iota
	eventStream
	// ambiguous is text that is not labelled as a stream, but that a client may read as one.
	ambiguous
)

func (x *exchange) newRelay(response *http.Response, f framing) *relay {
	g := x.guard
	r := &relay{exchange: x, response: response}
	r.out = output{send: r.send, share: share{budget: g.memory}}
	r.scanner = scanner{out: &r.out, newList: x.newList, shortensTTL: x.request.has(methodList)}
	if g.Audit {
		r.scanner.out = &output{send: func([]byte) error { return nil }, share: share{budget: g.memory}}
	}
	switch isShort := response.ContentLength >= 0 && response.ContentLength <= bufferBytes; {
	case f == eventStream:
		r.stream = &stream{relay: r}
		r.events = &eventFilter{out: &r.out, messages: r, rewriteEndpoint: r.stream.announceEndpoint}
	case f == ambiguous:
		r.events = &eventFilter{out: &r.out, messages: r, hasBegun: true, isBareJSON: true}
	case isShort, x.request.has(methodList) && !g.Audit:
		r.out.holds++ // so that it goes out in one piece, with its length
	}
	return r
}

// run returns an error if the reply is unusable, or the caller has gone.
func (r *relay) run() error {
	defer r.close()
	if r.stream != nil {
		r.stream.open()
		defer r.stream.close()
	}
	bulk := share{budget: r.guard.memory}
	defer bulk.release()
	// A stream may wait for hours, so between its messages it does without a pooled buffer.
	var small []byte
	if r.events != nil {
		small = make([]byte, 512)
	}
	for {
		pool, buffer := buffers, small
		if bulk.held > 0 {
			pool = bulkBuffers
		}
		isPooled := r.events == nil || r.scanner.depth > 0
		if isPooled {
			buffer = pool.Get()
		}
		n, readErr := r.response.Body.Read(buffer)
		err := r.take(buffer[:n], n == len(buffer), readErr)
		if isPooled {
			pool.Put(buffer)
		}
		switch {
		case err != nil || readErr != nil:
			return err
		case r.scanner.depth == 0:
			bulk.release()
		case n == bufferBytes && bulk.held == 0:
			bulk.tryTake(bulkBytes)
		}
	}
}

// take handles the outcome of one read. isFull is true if more bytes are likely to be there already.
func (r *relay) take(p []byte, isFull bool, readErr error) (err error) {
	if r.stream != nil {
		r.stream.mutex.Lock()
		defer r.stream.mutex.Unlock()
	}
	switch {
	case r.events != nil:
		err = r.events.write(p)
	case r.scanner.first == 0 && !r.guard.Audit:
		r.write(bytes.TrimPrefix(p, []byte("\uFEFF")))
	default:
		r.write(p)
	}
	switch {
	case err != nil:
		return err
	case r.scanner.failure != nil && !r.guard.Audit && !r.canReplaceEvent():
		return r.scanner.failure
	case errors.Is(readErr, io.EOF):
		return r.finish()
	case readErr != nil:
		return readErr
	case r.out.holds > 0, r.scanner.failure != nil && !r.guard.Audit, isFull && r.scanner.depth > 0:
		return r.out.err
	}
	r.out.flush()
	if r.stream != nil {
		r.stream.sendWaiting()
	}
	if !r.hasSentHeader {
		return r.out.err
	}
	return cmp.Or(r.out.err, r.controller.Flush())
}

// write implements messageFilter.
func (r *relay) write(p []byte) {
	if r.guard.Audit {
		r.out.write(p)
	}
	if r.stream != nil {
		r.stream.noteData(p)
	}
	r.scanner.write(p)
}

// endMessage implements messageFilter. A client waits for a reply with its request's ID, whatever else it gets.
func (r *relay) endMessage() (replacement []byte, err error) {
	if r.stream != nil {
		r.stream.noteMessage()
	}
	id, failure := r.scanner.endMessage()
	if !isID(id) {
		id = r.request.id()
	}
	switch {
	case r.guard.Audit:
		r.scanner.out.discard()
		r.scanner.out.hasSent = false
		if failure != nil {
			r.guard.reportAuditedReply(failure)
		}
		return nil, nil
	case failure == nil:
		return nil, nil
	case id == nil || !r.canReplaceEvent():
		return nil, failure
	}
	r.reportUnusableReply(failure)
	return asEvent(encode(newErrorResponse(id, wire.CodeInternalError, failure.Error()))), nil
}

func (r *relay) canReplaceEvent() bool {
	return r.stream != nil && !r.events.isBareJSON && !r.out.hasSent
}

func (r *relay) finish() error {
	if r.events != nil {
		if err := r.events.finish(); err != nil {
			return err
		}
	} else if err := r.finishJSON(); err != nil {
		return err
	}
	if !r.hasSentHeader {
		r.response.Header.Set("Content-Length", strconv.Itoa(r.out.size))
		r.sendHeader()
	}
	r.out.flush()
	return r.out.err
}

func (r *relay) finishJSON() error {
	isOtherText := r.scanner.first != 0 && !r.scanner.isJSON()
	if _, err := r.endMessage(); err != nil {
		return err
	}
	switch status := r.response.StatusCode; {
	case !isOtherText, !r.request.has(methodList):
	case status >= http.StatusMultipleChoices: // such as a login page
	case status != http.StatusAccepted:
		return r.guard.unlessAudit(errUnreadableList)
	// An HTTP+SSE server says "Accepted", and sends the list on its stream.
	case !r.guard.Audit:
		r.out.discard()
	}
	return nil
}

func (r *relay) sendHeader() {
	r.hasSentHeader = true
	maps.Copy(r.writer.Header(), r.response.Header)
	r.writer.WriteHeader(r.response.StatusCode)
}

func (r *relay) send(p []byte) error {
	if !r.hasSentHeader {
		r.sendHeader()
	}
	// A caller that does not read must not keep its share of the memory.
	if r.out.share.held > 0 {
		_ = r.controller.SetWriteDeadline(time.Now().Add(stallTimeout))
		defer func() { _ = r.controller.SetWriteDeadline(time.Time{}) }()
	}
	_, err := r.writer.Write(p)
	return err
}

func (r *relay) close() {
	_, _ = r.scanner.endMessage() // it frees a list that was broken off
	r.scanner.out.discard()
	r.out.discard()
}
