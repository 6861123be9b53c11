package client

import (
	"context"
	"net/http"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// connectSSE opens the HTTP+SSE transport of 2024-11-05. It returns nil, nil if the URL offers no stream.
// byPost is for a server that has answered a POST with such a stream, and may not take a GET.
func (c *Client) connectSSE(ctx context.Context, limit *allowance, version string, byPost bool) (*session, error) {
	request, err := c.newGet(ctx, nil)
	if byPost {
		request, err = newPost(ctx, c.URL.String(), initializedNotification, nil)
	}
	if err != nil {
		return nil, err
	}
	response, err := c.Do(request) //nolint:bodyclose // closeStream closes it
	if err != nil {
		return nil, err
	}
	closeStream := func() { _ = response.Body.Close() }
	if !isEventStream(response) {
		closeStream()
		if response.StatusCode == http.StatusUnauthorized {
			return nil, c.refusal(&Reply{Status: response.StatusCode, Header: response.Header}, "GET")
		}
		return nil, nil
	}

	events := newEventReader(limit.meter(response.Body), wire.MaxListingBytes)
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
		if err != nil {
			return nil, c.unfinished(ctx, sent, "It had not started a response.", err)
		}
		if !reply.Succeeded() {
			return reply, nil
		}
		defer context.AfterFunc(ctx, closeStream)() // nothing else ends a read of the stream
		if err := reply.await(events, sent.ID, func(data []byte) {
			c.answerRequest(ctx, endpoint, header, data)
		}); err != nil {
			return nil,
				c.unfinished(ctx, sent, "It accepted the request, and sent no reply on its HTTP+SSE stream.", err)
		}
		return reply, nil
	}
	reply, err := call(ctx, c.newInitialize(version))
	if err != nil {
		closeStream()
		return nil, err
	}
	header = sessionHeaders(reply)
	header.Del(wire.SessionHeader)
	return c.finishHandshake(ctx, reply,
		legacyTransport{endpoint: endpoint, header: header, call: call, close: closeStream}, limit)
}

// endpointLost cannot tell another replica from a proxy that does not route the endpoint.
// It leaves out the query, which holds the session.
func (c *Client) endpointLost(reply *Reply, method, endpoint string) error {
	location, _, _ := strings.Cut(endpoint, "?")
	return failure.New(failure.SessionLost,
		"The server opened an HTTP+SSE stream, and then answered %s at the stream's endpoint %s with %s. "+
			"If it has several replicas, "+
			"turn on session affinity in the load balancer. "+
			"Otherwise, make sure that any proxy routes that endpoint to the server.", method, c.Quote(location),
		c.Describe(reply))
}

// awaitEndpoint returns where to post. The HTTP client refuses it if it is on another origin.
func (c *Client) awaitEndpoint(ctx context.Context, response *http.Response, events *eventReader) (string, error) {
	first, err := events.next()
	if err != nil {
		return "", c.unfinished(ctx, message{Method: "the request for an HTTP+SSE stream"},
			"It had opened the stream, but had not sent the endpoint event.", err)
	}
	endpoint, err := response.Request.URL.Parse(strings.TrimSpace(string(first.data)))
	if first.name != "endpoint" || err != nil {
		return "",
			failure.New(failure.NotMCP,
				"The server refused initialize as a POST, and answered a GET with an event stream that does not "+
					"begin with an endpoint event. Check the URL's path.")
	}
	endpoint.User = nil
	return endpoint.String(), nil
}
