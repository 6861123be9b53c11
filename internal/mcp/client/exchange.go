package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// exchange sends one call and reads its reply.
// With an error, the reply holds what is known of it, and is nil if the call was never sent.
func (c *Client) exchange(ctx context.Context, sent message, header http.Header, limit *allowance) (*Reply, error) {
	if c.process != nil {
		return c.exchangeOverStdio(ctx, sent, limit)
	}
	var wasSent atomic.Bool
	trace := &httptrace.ClientTrace{
		GetConn:      func(string) { wasSent.Store(false) }, // a token request or a redirect may have come first
		WroteHeaders: func() { wasSent.Store(true) },
	}
	request, err := newPost(httptrace.WithClientTrace(ctx, trace), c.URL.String(), sent, header)
	if err != nil {
		return nil, err
	}
	request.Close = limit.endsConnection()
	response, err := c.Do(request)
	if err != nil && wasSent.Load() && failure.Is(err, failure.Timeout, failure.ConnectionFailed) {
		return &Reply{}, c.unfinished(ctx, sent, "It had not started a response.", err)
	}
	if err != nil {
		return nil, err
	}

	reply := &Reply{Status: response.StatusCode, Header: response.Header, onDecode: limit.onDecode}
	usedBefore := limit.used
	err = c.readResponse(ctx, response, reply, sent, header, limit)
	if err != nil && reply.Succeeded() { // otherwise the status says more than the broken body
		return reply,
			c.unfinished(ctx, sent, fmt.Sprintf("It had sent %d bytes of an HTTP %d response, but no complete reply.",
				limit.used-usedBefore, reply.Status), err)
	}
	return reply, nil
}

// maxResumptions bounds a server that keeps closing its stream, however short its pauses.
const maxResumptions = 100

// readResponse reads the reply from a response. If its event stream ends early and its events have IDs, it is resumed.
func (c *Client) readResponse(
	ctx context.Context, response *http.Response, reply *Reply, sent message, header http.Header, limit *allowance,
) error {
	header = maps.Clone(header)
	if header == nil {
		header = sessionHeaders(reply)
	}
	// Probes are single requests, and a modern server neither asks the client nor resumes.
	var answer func([]byte)
	if !limit.isProbe {
		answer = func(data []byte) { c.answerRequest(ctx, c.URL.String(), header, data) }
	}
	var position streamPosition
	for resumptions := 0; ; resumptions++ {
		err := reply.read(response, limit.meter(response.Body), sent.ID, answer, &position)
		if err == nil && !reply.hasEndpoint {
			limit.drain(response.Body)
			err = limit.chargeCookies(response)
		}
		_ = response.Body.Close()
		_, isFinal := errors.AsType[*failure.Error](err)
		canResume := position.lastID != "" && httpguts.ValidHeaderFieldValue(position.lastID) && answer != nil &&
			resumptions < maxResumptions
		if err == nil || isFinal || !canResume || ctx.Err() != nil {
			return err
		}
		if response, err = c.resume(ctx, sent, header, position); err != nil {
			return err
		}
	}
}

func (c *Client) resume(
	ctx context.Context, sent message, header http.Header, position streamPosition,
) (*http.Response, error) {
	select {
	case <-time.After(max(position.retry, 50*time.Millisecond)):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	request, err := c.newGet(ctx, header)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Last-Event-ID", position.lastID)
	response, err := c.Do(request)
	if err != nil {
		return nil, err
	}
	if isEventStream(response) {
		return response, nil
	}
	_ = response.Body.Close()
	return nil, failure.New(failure.ConnectionFailed,
		"The server closed its stream before the reply to %s, and answered the GET that resumes it with HTTP %d. "+
			"Give the server an event store, or make it keep the stream open.",
		sent.Method, response.StatusCode)
}

func (c *Client) newGet(ctx context.Context, header http.Header) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL.String(), nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Accept", eventStream)
	return request, nil
}

func isEventStream(response *http.Response) bool {
	return response.StatusCode == http.StatusOK && mediaType(response.Header) == eventStream
}

// unfinished explains a call that was sent, and whose reply did not come. progress says how far it got.
func (c *Client) unfinished(ctx context.Context, sent message, progress string, err error) error {
	if known, ok := errors.AsType[*failure.Error](err); ok && known.Reason != failure.Timeout &&
		known.Reason != failure.ConnectionFailed {
		return known
	}
	what := sent.Method
	if params, ok := sent.Params.(Params); ok && params.Cursor != nil {
		what = "a later page of " + what
	}
	switch cause := failure.From(c.Explain(ctx, err)); {
	case cause.Reason == failure.Timeout:
		return failure.New(failure.Timeout,
			"The server did not finish answering %s in time. %s Look in its logs for a handler that hangs, "+
				"check that no proxy buffers the response, or raise the timeout.", what, progress)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return failure.New(failure.ConnectionFailed,
			"The server ended its response to %s too early. "+
				"%s Look in its logs for a crash, and check any proxy's timeouts.", what, progress)
	default:
		return failure.New(cause.Reason, "The server was sent %s. %s %s", what, progress, cause.Message)
	}
}
