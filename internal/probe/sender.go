package probe

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/time/rate"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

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

func (s *sender) send(ctx context.Context, c call) (evidence.Answer, error) {
	return s.exchange(ctx, c.names, func(ctx context.Context) (*mcpclient.Reply, error) {
		return s.client.Send(ctx, c.Request)
	})
}

func (s *sender) sendOn(ctx context.Context, connection *mcpclient.Connection, c call) (evidence.Answer, error) {
	return s.exchange(ctx, c.names, func(ctx context.Context) (*mcpclient.Reply, error) {
		return connection.Send(ctx, c.Request)
	})
}

func (s *sender) sendInitialize(ctx context.Context) (evidence.Answer, error) {
	var opened string
	a, err := s.exchange(ctx, nil, func(ctx context.Context) (reply *mcpclient.Reply, err error) {
		opened, reply, err = s.client.TryLegacy(ctx)
		return reply, err
	})
	a.Opened = opened
	return a, err
}

// exchange returns a *evidence.Setback if the request cannot have reached a handler.
func (s *sender) exchange(
	ctx context.Context, names []string, do func(context.Context) (*mcpclient.Reply, error),
) (evidence.Answer, error) {
	if err := s.pace.Wait(ctx); err != nil {
		return evidence.Answer{}, errBatchOver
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
		return evidence.Answer{}, errBatchOver
	case failure.Is(err, failure.ListingTooLarge, failure.ListingTooDeep):
		return evidence.Answer{Status: reply.Status, Result: true, Success: true}, nil // no error is that big
	case err != nil &&
		(!written.Load() || failure.Is(err, failure.TokenRequestFailed, failure.TLSFailed, failure.Redirected)):
		return evidence.Answer{}, evidence.Noise(evidence.Answer{Broken: string(failure.From(err).Reason)}.Summary())
	case err != nil:
		return evidence.Answer{Broken: string(failure.From(err).Reason)}, nil
	}
	a := evidence.Answer{
		Status: reply.Status, Code: reply.Code(), Result: reply.Result != nil, Success: succeeded(reply), Names: names,
	}
	if reply.Error != nil {
		// Redacting comes first, since masking would disguise a credential.
		a.Message = safetext.Bound(
			evidence.Mask(s.client.Secrets().Redact(reply.Error.Message), names), maxMessageBytes)
	}
	if wasTurnedAway(a) {
		turnedAway := evidence.Noise(a.Summary())
		turnedAway.RetryAfter = reply.RetryAfter()
		return a, turnedAway
	}
	return a, nil
}

func wasTurnedAway(a evidence.Answer) bool {
	switch {
	case a.Result:
		return false
	case a.Status == http.StatusTooManyRequests, a.Status == http.StatusServiceUnavailable,
		a.Status == http.StatusUnauthorized:
		return true
	}
	return a.Code == 0 && a.Status >= http.StatusMultipleChoices && a.Status < http.StatusInternalServerError
}

// succeeded reports a result without isError: the server did something for a call that it should have refused.
func succeeded(reply *mcpclient.Reply) bool {
	var result struct {
		IsError bool `json:"isError"`
	}
	return reply.Result != nil &&
		(json.Unmarshal(reply.Result, &result, canonical.Lenient...) != nil || !result.IsError)
}
