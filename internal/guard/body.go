package guard

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Limits on reading requests.
const (
	// smallBodyBytes is what a request may hold without a share of the budget,
	// so that large ones cannot hold up usual ones.
	smallBodyBytes = 64 << 10
	// largeBodies is how many bodies of the largest size the budget holds.
	largeBodies = 8
	bodyTimeout = 30 * time.Second
)

// readBody leaves the rest of the body unread if it refuses.
func (g *Guard) readBody(w http.ResponseWriter, r *request) *refusal {
	if r.ContentLength == 0 {
		r.isWhole = true
		return nil
	}
	if r.ContentLength > g.MaxBodyBytes {
		return g.bodyTooLarge()
	}
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout)) // every HTTP server supports it

	refused := r.readUpTo(min(smallBodyBytes, g.MaxBodyBytes))
	if refused == nil && !r.isWhole {
		refused = g.readLargeBody(controller, r)
	}
	if refused == nil && !r.isWhole {
		refused = g.bodyTooLarge()
	}
	if refused == nil || g.Audit {
		_ = controller.SetReadDeadline(time.Time{}) // it would end the reply's stream
	}
	return refused
}

// readLargeBody waits for a share of the budget, and keeps as much of it as the body turns out to need.
func (g *Guard) readLargeBody(controller *http.ResponseController, r *request) *refusal {
	share := r.ContentLength
	if share < 0 {
		share = g.MaxBodyBytes
	}
	ctx, cancel := context.WithTimeout(r.Context(), bodyTimeout)
	defer cancel()
	if g.memory.Acquire(ctx, share) != nil {
		return &refusal{reason: overloaded, message: "too many large requests are under way"}
	}
	_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout))
	refused := r.readUpTo(g.MaxBodyBytes)

	kept := min(share, int64(cap(r.body)))
	g.memory.Release(share - kept)
	r.releaseShare = sync.OnceFunc(func() { g.memory.Release(kept) })
	return refused
}

func (g *Guard) bodyTooLarge() *refusal {
	return &refusal{reason: tooLarge, message: fmt.Sprintf("the body is over the limit of %d bytes", g.MaxBodyBytes)}
}

// readUpTo reads until the body ends, or has more than limit bytes.
func (r *request) readUpTo(limit int64) *refusal {
	if r.ContentLength > 0 && r.ContentLength <= limit {
		r.body = slices.Grow(r.body, int(r.ContentLength)-len(r.body))
		n, err := io.ReadFull(r.Body, r.body[len(r.body):r.ContentLength])
		r.body = r.body[:len(r.body)+n]
		return r.endBody(err, true)
	}
	var err error
	r.body, err = io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(r.body), r.Body), limit+1))
	return r.endBody(err, int64(len(r.body)) <= limit)
}

func (r *request) endBody(err error, isWhole bool) *refusal {
	if err != nil {
		return &refusal{reason: unreadable, message: "the body was cut short, or took over " + bodyTimeout.String()}
	}
	r.isWhole = isWhole
	return nil
}

func (r *request) isLarge() bool { return r.releaseShare != nil }

// moveBodyTo gives the very bytes that were judged to the outgoing request, and keeps no reference to them.
func (r *request) moveBodyTo(out *http.Request) {
	body := r.body
	r.body = nil
	for i, m := range r.messages {
		r.messages[i] = Message{ID: slices.Clone(m.ID), Method: m.Method, Version: m.Version}
	}
	if !r.isWhole { // only in an audit
		out.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
		return
	}
	out.ContentLength, out.TransferEncoding, out.Trailer = int64(len(body)), nil, nil
	switch {
	case len(body) == 0:
		out.Body = nil
	case r.isLarge():
		// A MultiReader lets go of a reader that has ended, and the reply may stream for hours after that.
		end := bodyEnd(r.releaseShare)
		out.Body = readCloser{io.MultiReader(bytes.NewReader(body), end), end}
	case out.Header["Idempotency-Key"] != nil || out.Header["X-Idempotency-Key"] != nil:
		// Given GetBody, the transport would repeat this call even after it has run.
		out.Body = io.NopCloser(bytes.NewReader(body))
	default:
		// With GetBody, the transport sends a request again if a closed connection took none of it.
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		out.Body, _ = out.GetBody()
	}
}

type readCloser struct {
	io.Reader
	io.Closer
}

// bodyEnd is called when a body has been read or is closed. HTTP/2 closes it only once the reply has ended.
type bodyEnd func()

func (f bodyEnd) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func (f bodyEnd) Close() error {
	f()
	return nil
}
