package client

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Notifications are tiny and rare. A stream that sends more than this is cut off.
const (
	maxStreamBytes  = 256 << 10
	streamAllowance = 10 * time.Second
)

// Errors that end Listen.
var (
	ErrNotOffered = errors.New("the server does not announce changes to its lists")
	ErrFlood      = errors.New("the server floods the stream")
)

// Listen calls changed for each announced change of the list, until ctx or the stream ends. It also
// calls it once the server has acknowledged, since a change before that was not announced.
func (c *Client) Listen(
	ctx context.Context, acknowledgeWithin time.Duration, changed func(acknowledgement bool),
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	impatience := time.AfterFunc(acknowledgeWithin, cancel)
	defer impatience.Stop()

	listen := NewRequest("subscriptions/listen")
	listen.Params.Notifications = map[string]bool{}
	for _, topic := range wire.Topics {
		listen.Params.Notifications[topic.Filter()] = true
	}
	request, err := newPost(ctx, c.URL.String(), c.newModernCall(listen), listen.Header)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := c.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !isEventStream(response) {
		return c.refusal(&Reply{Status: response.StatusCode, Header: response.Header}, listen.Method)
	}

	events := newEventReader(floodGuard(response.Body), maxStreamBytes)
	for {
		next, err := events.next()
		if errors.Is(err, ErrFlood) {
			return err
		}
		if err != nil {
			return c.Explain(ctx, err)
		}
		method := wire.TextAt(next.data, "method")
		switch {
		case method == "notifications/subscriptions/acknowledged":
			if len(wire.TopicsOfSubscription(next.data)) == 0 {
				return ErrNotOffered
			}
			impatience.Stop()
			changed(true)
		case slices.ContainsFunc(wire.Topics, func(topic wire.Topic) bool { return topic.Notification() == method }):
			changed(false)
		}
	}
}

func floodGuard(stream io.Reader) io.Reader {
	var windowStart time.Time
	var used int
	return readerFunc(func(buffer []byte) (int, error) {
		n, err := stream.Read(buffer)
		if time.Since(windowStart) > streamAllowance {
			windowStart, used = time.Now(), 0
		}
		used += n
		if used > maxStreamBytes {
			return 0, ErrFlood
		}
		return n, err
	})
}
