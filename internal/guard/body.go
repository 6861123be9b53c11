package guard

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
)

// A caller stalls if it takes long over one step of a body or a list.
const (
	stepBytes = 32 << 10
	// stallTimeout ends a stall, and stallPatience one that others wait for.
	stallTimeout, stallPatience = 30 * time.Second, 2 * time.Second
)

// bodyGrowth is large, since each step copies all that has arrived.
const bodyGrowth = 8

// readBody leaves the rest of the body unread if it refuses.
func (g *Guard) readBody(w http.ResponseWriter, r *request) *refusal {
	if r.ContentLength > g.MaxBodyBytes {
		return g.bodyTooLarge()
	}
	r.isWhole = r.ContentLength == 0
	limit := int(r.ContentLength)
	if limit < 0 {
		limit = int(g.MaxBodyBytes) + 1
	}
	upload := &upload{share: r.share, controller: http.NewResponseController(w)}
	for !r.isWhole && len(r.body) < limit {
		size := min(len(r.body)+stepBytes, limit)
		if r.ContentLength < 0 && r.body == nil {
			size = min(freeBytes, limit)
		}
		var err error
		r.body, err = r.share.grow(r.Context(), r.body, size, bodyGrowth, limit)
		if err != nil {
			return &refusal{reason: overloaded, message: err.Error()}
		}
		n, err := upload.read(r.Body, r.body[len(r.body):cap(r.body)], size-len(r.body))
		r.body = r.body[:len(r.body)+n]
		r.isWhole = errors.Is(err, io.EOF) || len(r.body) == int(r.ContentLength)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return &refusal{
				reason: stalled,
				message: "the body came too slowly. The limit for each 32 KiB " +
					"is 30 seconds, or 2 seconds while other requests wait for memory",
			}
		case err != nil && !r.isWhole:
			return &refusal{reason: unreadable, message: "the body was cut short"}
		}
	}
	if len(r.body) > int(g.MaxBodyBytes) {
		return g.bodyTooLarge()
	}
	return nil
}

func (g *Guard) bodyTooLarge() *refusal {
	return &refusal{
		reason:  tooLarge,
		message: fmt.Sprintf("the body is over the limit of %d bytes, which --max-body-bytes sets", g.MaxBodyBytes),
	}
}

// upload breaks off the read of a caller that stalls.
type upload struct {
	share      *share
	controller *http.ResponseController

	mutex sync.Mutex
	timer *time.Timer
	// since is when the current step began, or zero between steps.
	since time.Time
}

// read is io.ReadAtLeast, but keeps the end of a body apart from one that is cut short.
func (u *upload) read(body io.Reader, buffer []byte, atLeast int) (n int, err error) {
	u.mutex.Lock()
	u.since = time.Now()
	u.timer = time.AfterFunc(stallPatience, u.check)
	u.mutex.Unlock()

	for n < atLeast && err == nil {
		var more int
		more, err = body.Read(buffer[n:])
		n += more
	}

	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.since = time.Time{}
	u.timer.Stop()
	return n, err
}

func (u *upload) check() {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	switch stall := time.Since(u.since); {
	case u.since.IsZero():
	case stall >= stallTimeout, stall >= stallPatience && u.share.holdsUpOthers():
		_ = u.controller.SetReadDeadline(time.Now()) // every HTTP server supports it
	default:
		u.timer.Reset(stallPatience)
	}
}

func (r *request) dropBody() {
	r.body, r.messages = nil, nil
	if r.share != nil {
		r.share.release()
	}
}

// readRest reads what is left of a refused body. Many clients read no reply until they have sent all of it,
// and would only see their connection break.
func (r *request) readRest(controller *http.ResponseController, to io.Writer) {
	_ = controller.SetReadDeadline(time.Now().Add(stallTimeout))
	_, _ = io.Copy(to, r.Body) // the refusal stands however that ends
}

// moveBodyTo gives the very bytes that were judged to the outgoing request, and keeps no reference to them.
func (r *request) moveBodyTo(out *http.Request) {
	body := r.body
	r.body = nil
	for i, m := range r.messages {
		r.messages[i] = inbound.Message{ID: slices.Clone(m.ID), Method: m.Method, Version: m.Version}
	}
	if !r.isWhole { // only in an audit
		out.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
		return
	}
	out.ContentLength, out.TransferEncoding, out.Trailer = int64(len(body)), nil, nil
	switch {
	case len(body) == 0:
		out.Body = nil
		return
	case r.share.held == 0:
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		out.Body, _ = out.GetBody()
	default:
		sendOnce(out, &body, sync.OnceFunc(r.share.release))
		r.share = nil
	}
	// With GetBody, the transport sends a request again if a connection that was closing did not take it.
	// With one of these headers, it would do so even after the call has run.
	if out.Header["Idempotency-Key"] != nil || out.Header["X-Idempotency-Key"] != nil {
		out.GetBody = nil
	}
}

// sendOnce lets go of a body as soon as it is sent, since the reply may take hours.
func sendOnce(out *http.Request, body *[]byte, release func()) {
	// A second try follows the first at once, so it hardly ever finds the body collected.
	kept := weak.Make(body)
	out.GetBody = func() (io.ReadCloser, error) {
		body := kept.Value()
		if body == nil {
			return nil, errors.New("the server closed its connection before it took the request")
		}
		sent := &sentBody{release: release}
		sent.body.Store(body)
		return sent, nil
	}
	out.Body, _ = out.GetBody()
	runtime.KeepAlive(body)
}

// sentBody ends when it is read to its end, or closed. HTTP/2 closes it only once the reply has ended.
type sentBody struct {
	body    atomic.Pointer[[]byte]
	sent    int
	release func()
}

func (b *sentBody) Read(p []byte) (int, error) {
	body := b.body.Load()
	if body == nil || b.sent == len(*body) {
		return 0, cmp.Or(b.Close(), io.EOF)
	}
	n := copy(p, (*body)[b.sent:])
	b.sent += n
	return n, nil
}

func (b *sentBody) Close() error {
	b.body.Store(nil)
	b.release()
	return nil
}
