package client

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// standalone is the GET stream that real clients keep open beside a session. Servers send
// their own requests on it, and some wrongly send their replies there too.
type standalone struct {
	// replies is closed when the stream has ended, or could not be opened.
	replies chan []byte
	stop    context.CancelFunc
}

// maxOpenTime is how long a listing waits for the stream.
// A request that the server makes before it is open may be lost.
const maxOpenTime = 300 * time.Millisecond

func (c *Client) openStandalone(ctx context.Context, header http.Header, limit *allowance) *standalone {
	ctx, stop := context.WithCancel(ctx)
	s, opened := &standalone{replies: make(chan []byte, 4), stop: stop}, make(chan struct{})
	go func() {
		defer close(s.replies)
		body := c.getStandalone(ctx, header)
		close(opened)
		if body == nil {
			return
		}
		defer body.Close()
		events := newEventReader((&allowance{limit: wire.MaxListingBytes, onRead: limit.onRead}).meter(body),
			wire.MaxListingBytes)
		for next, err := events.next(); err == nil; next, err = events.next() {
			if jsonscan.Member(next.data, "method") != nil {
				c.answerRequest(ctx, c.URL.String(), header, next.data)
				continue
			}
			select {
			case s.replies <- next.data:
			default: // nothing waits for it
			}
		}
	}()
	select {
	case <-opened:
	case <-time.After(maxOpenTime):
	}
	return s
}

// getStandalone returns nil if the server offers no such stream.
func (c *Client) getStandalone(ctx context.Context, header http.Header) io.ReadCloser {
	request, err := c.newGet(ctx, header)
	if err != nil {
		return nil
	}
	request.Close = true // it must not take the connection that keeps the session with its replica
	response, err := c.Do(request)
	if err != nil {
		return nil
	}
	if !isEventStream(response) {
		_ = response.Body.Close()
		return nil
	}
	return response.Body
}

// await fills in a reply from the stream. It leaves the reply empty if the stream ends first.
func (s *standalone) await(ctx context.Context, reply *Reply, id int64) error {
	defer context.AfterFunc(ctx, s.stop)()
	for data := range s.replies {
		if accepted, err := reply.accept(data, id); accepted || err != nil {
			return err
		}
	}
	return ctx.Err()
}

// close waits, so that nothing is read once the listing has given back its memory.
func (s *standalone) close() {
	s.stop()
	for range s.replies { // it ends when the reader has
	}
}
