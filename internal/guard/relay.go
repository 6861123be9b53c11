package guard

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/guard/served"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// relay takes one reply that may hold a list to the caller.
type relay struct {
	*exchange
	response *http.Response
	// hasSentHeader is false as long as the reply can still be replaced by an error.
	hasSentHeader bool

	out      output
	scanner  scanner
	messages messageFilter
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
	r.out = output{send: r.send, share: g.memory.share(forHoldingBack)}
	r.scanner = scanner{out: &r.out, newFilter: x.newFilter, shortensTTL: x.asksForItems()}
	// No client takes a list from an error page, or from a document that it has fetched without a message.
	isForMCP := f != plainJSON || len(x.request.messages) > 0
	r.scanner.cutsOtherText = isForMCP && response.StatusCode < http.StatusMultipleChoices
	r.messages = enforcer{r}
	if g.Audit {
		r.scanner.out = &output{send: sendToNobody, share: g.memory.share(forHoldingBack)}
		r.messages = auditor{r}
	}
	if len(x.request.calls) > 0 {
		r.scanner.endResponse = x.request.answerCall
	}
	if x.request.has(methodInitialize) {
		r.scanner.declare = withListChanged
	}
	switch isShort := response.ContentLength >= 0 && response.ContentLength <= bufferBytes; {
	case f == eventStream:
		r.stream = &stream{relay: r}
		r.messages = r.stream.listeningTo(r.messages)
		r.events = &eventFilter{out: &r.out, messages: r.messages, rewriteEndpoint: r.stream.announceEndpoint}
	case f == ambiguous:
		r.events = &eventFilter{out: &r.out, messages: r.messages, hasBegun: true, isBareJSON: true}
	case isShort, x.asksForItems():
		r.out.holds++ // so that it goes out in one piece, with its length
	}
	return r
}

// asksForItems reports whether the reply depends on the catalog.
func (x *exchange) asksForItems() bool {
	r, c := x.request, x.guard.decisions.Load().catalog
	lists := func(kind *wire.Kind) bool { return kind.ListMethod != "" && r.has(kind.ListMethod) }
	return x.reads.first != "" || r.has(methodDiscover) || r.has(wire.Skill.GetMethod) || lists(wire.Tool) ||
		slices.ContainsFunc(wire.ContentKinds, lists) || lists(wire.Resource) && served.JudgesResources(c)
}

// run returns an error if the reply is unusable, or the caller has gone.
func (r *relay) run() error {
	defer r.close()
	// The body may take long, and a client or a gateway may wait only so long for the header.
	if r.stream != nil || r.response.ContentLength < 0 && r.out.holds == 0 {
		r.sendHeader()
	}
	if r.stream != nil {
		r.stream.open()
		defer r.stream.close()
	}
	if err := r.take(nil, false, nil); err != nil { // which flushes the header
		return err
	}

	bulk := r.guard.memory.share(forSpeed)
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
		isPooled := r.events == nil || r.scanner.Depth > 0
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
		case r.scanner.Depth == 0:
			bulk.release()
		case n == bufferBytes && bulk.held == 0:
			bulk.tryTake(bulkBytes)
		}
	}
}

// take handles the outcome of one read. isFull is true if more bytes are likely to be there already.
func (r *relay) take(p []byte, isFull bool, readErr error) error {
	if r.stream != nil {
		r.stream.mutex.Lock()
		defer r.stream.mutex.Unlock()
	}
	if err := r.filter(p); err != nil {
		return err
	}
	failure := r.messages.failure()
	switch {
	case failure != nil && !r.canReplaceEvent():
		return failure
	case errors.Is(readErr, io.EOF):
		return r.finish()
	case readErr != nil:
		return readErr
	}
	isHeldBack := r.out.holds > 0 || failure != nil
	expectsMore := isFull && r.scanner.Depth > 0
	switch {
	case isHeldBack && r.stream != nil:
		return cmp.Or(r.out.err, r.controller.Flush()) // the events before the one that is held back
	case isHeldBack, expectsMore:
		return r.out.err
	}
	return r.flush()
}

func (r *relay) filter(p []byte) error {
	if r.events != nil {
		return r.events.write(p)
	}
	r.messages.write(p)
	return nil
}

func (r *relay) flush() error {
	r.out.flush()
	if r.stream != nil {
		r.stream.sendWaiting()
	}
	if !r.hasSentHeader {
		return r.out.err
	}
	return cmp.Or(r.out.err, r.controller.Flush())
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

// finishJSON gives an error that names the cause in place of a list that is not valid.
func (r *relay) finishJSON() error {
	if _, err := r.messages.endMessage(); err != nil {
		return err
	}
	// An HTTP+SSE server says "Accepted", and a login page is no list either.
	status := r.response.StatusCode
	isList := r.request.has(methodList) && status < http.StatusMultipleChoices && status != http.StatusAccepted
	if isList && r.out.size > 0 && !r.out.hasSent && !r.out.isJSON() {
		return r.guard.unlessAudit(errUnreadableList)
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
