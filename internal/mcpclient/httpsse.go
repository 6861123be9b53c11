package mcpclient

import (
	"context"
	"net/http"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// connectSSE opens the HTTP+SSE transport of 2024-11-05. It returns nil, nil if the URL offers no stream.
func (c *Client) connectSSE(ctx context.Context, limit *allowance) (*session, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", eventStream)
	response, err := c.Do(request)
	if err != nil {
		return nil, err
	}
	closeStream := func() { _ = response.Body.Close() }
	if response.StatusCode != http.StatusOK || mediaType(response.Header) != eventStream {
		closeStream()
		if response.StatusCode == http.StatusUnauthorized {
			return nil, c.refusal(&Reply{Status: response.StatusCode, Header: response.Header}, "GET")
		}
		return nil, nil
	}

	events := newEventReader(limit.meter(response.Body), MaxListingBytes)
	endpoint, err := c.awaitEndpoint(ctx, response, events)
	if err != nil {
		closeStream()
		return nil, err
	}
	header := http.Header{}
	call := func(ctx context.Context, sent message) (*Reply, error) {
		reply, err := c.deliver(ctx, endpoint, sent, header, limit)
		if err == nil && lostSession(reply) {
			return nil, c.endpointLost(reply, sent.Method, endpoint)
		}
		if err != nil || !reply.Succeeded() {
			return reply, err
		}
		if err := reply.await(events, sent.ID); err != nil {
			return nil, c.Explain(ctx, err)
		}
		return reply, nil
	}
	reply, err := call(ctx, c.newInitialize())
	if err != nil {
		closeStream()
		return nil, err
	}
	header = sessionHeaders(reply)
	header.Del(sessionHeader)
	return c.finishHandshake(ctx, reply, legacyTransport{endpoint: endpoint, header: header, call: call, close: closeStream}, limit)
}

// endpointLost cannot tell another replica from a proxy that does not route the endpoint. It leaves out the query, which holds the session.
func (c *Client) endpointLost(reply *Reply, method, endpoint string) error {
	location, _, _ := strings.Cut(endpoint, "?")
	return failure.New(failure.SessionLost,
		"The server opened an HTTP+SSE stream, and then answered %s at the stream's endpoint %s with %s. If it has several replicas, "+
			"turn on session affinity in the load balancer. Otherwise, make sure that any proxy routes that endpoint to the server.", method, c.Quote(location), c.Describe(reply))
}

// awaitEndpoint returns where to post. The HTTP client refuses it if it is on another origin.
func (c *Client) awaitEndpoint(ctx context.Context, response *http.Response, events *eventReader) (string, error) {
	first, err := events.next()
	if err != nil {
		return "", c.Explain(ctx, err)
	}
	endpoint, err := response.Request.URL.Parse(strings.TrimSpace(string(first.data)))
	if first.name != "endpoint" || err != nil {
		return "", failure.New(failure.NotMCP, "The URL serves an event stream that does not begin with an MCP endpoint. Check its path.")
	}
	endpoint.User = nil
	return endpoint.String(), nil
}
