package probe

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/time/rate"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// probeError is a request that showed nothing, and is to be sent again.
type probeError struct {
	obstruction
	retryAfter time.Duration
}

func (e *probeError) Error() string { return e.why }

// noise is the error for a reply that is no evidence.
func noise(reply string) *probeError {
	return &probeError{obstruction: obstruction{"probes get " + reply, retryFix}}
}

const (
	requestsPerSecond = 50
	maxRequestTime    = 10 * time.Second
	maxMessageBytes   = 2 << 10
)

// sender paces requests, and sorts those that were turned away from those that were delivered.
type sender struct {
	client  *mcpclient.Client
	pace    *rate.Limiter
	timeout time.Duration
}

func newSender(client *mcpclient.Client, timeout time.Duration) *sender {
	return &sender{client: client, pace: rate.NewLimiter(requestsPerSecond, 1), timeout: min(timeout, maxRequestTime)}
}

func (s *sender) send(ctx context.Context, c call) (answer, error) {
	return s.exchange(ctx, c.names, func(ctx context.Context) (*mcpclient.Reply, error) { return s.client.Send(ctx, c.Request) })
}

func (s *sender) sendInitialize(ctx context.Context) (answer, error) {
	var opened string
	a, err := s.exchange(ctx, nil, func(ctx context.Context) (reply *mcpclient.Reply, err error) {
		opened, reply, err = s.client.TryLegacy(ctx)
		return reply, err
	})
	a.opened = opened
	return a, err
}

// exchange returns a *probeError if the request cannot have reached a handler.
func (s *sender) exchange(ctx context.Context, names []string, do func(context.Context) (*mcpclient.Reply, error)) (answer, error) {
	if err := s.pace.Wait(ctx); err != nil {
		return answer{}, errSliceOver
	}
	var written atomic.Bool
	bounded, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	reply, err := do(httptrace.WithClientTrace(bounded, &httptrace.ClientTrace{
		GetConn:      func(string) { written.Store(false) }, // a token request or a redirect may have come first
		WroteHeaders: func() { written.Store(true) },
	}))

	switch {
	case ctx.Err() != nil:
		return answer{}, errSliceOver
	case failure.Is(err, failure.ListingTooLarge, failure.ListingTooDeep):
		return answer{status: reply.Status, result: true, success: true}, nil // no error is that big
	case err != nil && (!written.Load() || failure.Is(err, failure.TokenRequestFailed, failure.TLSFailed, failure.Redirected)):
		return answer{}, noise(answer{broken: string(failure.From(err).Reason)}.summary())
	case err != nil:
		return answer{broken: string(failure.From(err).Reason)}, nil
	}
	a := answer{status: reply.Status, code: reply.Code(), result: reply.Result != nil, success: succeeded(reply), names: names}
	if reply.Error != nil {
		// Redacting comes first, since masking would disguise a credential.
		a.message = safetext.Bound(mask(s.client.Secrets().Redact(reply.Error.Message), names), maxMessageBytes)
	}
	if wasTurnedAway(a) {
		turnedAway := noise(a.summary())
		turnedAway.retryAfter = reply.RetryAfter()
		return a, turnedAway
	}
	return a, nil
}

func wasTurnedAway(a answer) bool {
	switch {
	case a.result:
		return false
	case a.status == http.StatusTooManyRequests, a.status == http.StatusServiceUnavailable, a.status == http.StatusUnauthorized:
		return true
	}
	return a.code == 0 && a.status >= http.StatusMultipleChoices && a.status < http.StatusInternalServerError
}

// succeeded reports a result without isError: the server did something for a call that it should have refused.
func succeeded(reply *mcpclient.Reply) bool {
	var result struct {
		IsError bool `json:"isError"`
	}
	return reply.Result != nil && (json.Unmarshal(reply.Result, &result, canonical.Lenient...) != nil || !result.IsError)
}
