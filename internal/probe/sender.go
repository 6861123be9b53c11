package probe

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/time/rate"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
)

// trouble is why a step got no usable reply.
type trouble struct {
	kind troubleKind
	// reply describes what came instead. It holds no text from the backend, so that retries do not change it.
	reply string
	// unauthorized holds for a 401, which a retry does not mend.
	unauthorized bool
	// culprit names the tool whose probe met it, if any.
	culprit string
}

type troubleKind int

const (
	// blocked: the request was turned away before it could do anything.
	blocked troubleKind = iota
	// doubtful: a 5xx, a timeout or an unknown error. On a real name, the tool may have run.
	doubtful
	// ran: a result on a real name.
	ran
)

const (
	requestsPerSecond = 50
	maxRequestTime    = 10 * time.Second
	maxRetryAfter     = 5 * time.Second
	maxAttempts       = 4
)

type sender struct {
	client  *mcpclient.Client
	pace    *rate.Limiter
	timeout time.Duration
}

func newSender(client *mcpclient.Client, timeout time.Duration) *sender {
	return &sender{client: client, pace: rate.NewLimiter(requestsPerSecond, 1), timeout: min(timeout, maxRequestTime)}
}

// attempt paces one exchange, and repeats it after a 429.
func (s *sender) attempt(ctx context.Context, exchange func(context.Context) (*mcpclient.Reply, error)) (*mcpclient.Reply, *trouble) {
	for attempts := 1; ; attempts++ {
		if s.pace.Wait(ctx) != nil {
			return nil, &trouble{kind: blocked, reply: "the check was cancelled"}
		}
		bounded, cancel := context.WithTimeout(ctx, s.timeout)
		reply, err := exchange(bounded)
		cancel()
		switch {
		case failure.Is(err, failure.ListingTooLarge, failure.ListingTooDeep) && reply != nil && reply.Succeeded():
			reply.Result = []byte("{}") // no error is that big
			return reply, nil
		case failure.Is(err, failure.AddressDenied, failure.DNSFailed, failure.ConnectionRefused, failure.TLSFailed,
			failure.TokenRequestFailed, failure.LookupFailed):
			return nil, &trouble{kind: blocked, reply: string(failure.From(err).Reason)}
		case err != nil:
			return nil, &trouble{kind: doubtful, reply: string(failure.From(err).Reason)}
		case reply.Status >= http.StatusInternalServerError && reply.Result == nil:
			return nil, &trouble{kind: doubtful, reply: httpStatus(reply)}
		case reply.Status == http.StatusUnauthorized:
			return nil, &trouble{kind: blocked, reply: httpStatus(reply), unauthorized: true}
		case reply.Status != http.StatusTooManyRequests:
			return reply, nil
		}
		if wait := retryAfter(reply.Header); attempts == maxAttempts || wait > maxRetryAfter || sleep(ctx, wait) != nil {
			return nil, &trouble{kind: blocked, reply: httpStatus(reply)}
		}
	}
}

// send sends a call whose body names no real tool.
func (s *sender) send(ctx context.Context, c call) (answer, *trouble) {
	reply, problem := s.attempt(ctx, func(ctx context.Context) (*mcpclient.Reply, error) { return s.client.Send(ctx, c.Request) })
	return answer{Reply: reply, names: c.names}, problem
}

// The codes with which a request is refused before dispatch.
var refusalCodes = []int{
	mcpclient.CodeParseError, mcpclient.CodeInvalidRequest, mcpclient.CodeMethodNotFound, mcpclient.CodeInvalidParams,
	mcpclient.CodeHeaderMismatch, mcpclient.CodeMissingCapability, mcpclient.CodeUnsupportedVersion,
}

// sendReal sends a call that names a real tool, and treats all but a plain refusal as a sign that it ran.
func (s *sender) sendReal(ctx context.Context, c call) (answer, *trouble) {
	a, problem := s.send(ctx, c)
	switch {
	case problem != nil:
		return a, problem
	case a.Result != nil:
		return a, &trouble{kind: ran, reply: "a result"}
	case a.Status == http.StatusForbidden, slices.Contains(refusalCodes, a.Code()):
		return a, nil
	case a.Error != nil:
		return a, &trouble{kind: doubtful, reply: "error " + strconv.Itoa(a.Code())}
	case a.Succeeded():
		return a, &trouble{kind: doubtful, reply: httpStatus(a.Reply) + " without JSON-RPC"}
	}
	return a, nil
}

func httpStatus(reply *mcpclient.Reply) string { return "HTTP " + strconv.Itoa(reply.Status) }

// summary describes a reply without the backend's own words, which may hold ids and made-up names.
func (a answer) summary() string {
	switch {
	case a.Result != nil:
		return "a result"
	case a.Error != nil:
		return httpStatus(a.Reply) + " with error " + strconv.Itoa(a.Code())
	}
	return httpStatus(a.Reply)
}

// succeeded reports a result without isError: the server did something for a call that it should have refused.
func (a answer) succeeded() bool {
	var result struct {
		IsError bool `json:"isError"`
	}
	return a.Result != nil && (json.Unmarshal(a.Result, &result, canonical.Lenient...) != nil || !result.IsError)
}

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 16); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	return time.Second
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
