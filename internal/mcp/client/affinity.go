package client

import (
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// A balancer keeps a listing on one replica by its connection or by a cookie. This file keeps the connection.

const (
	maxDrainBytes = 64 << 10
	maxDrainTime  = 500 * time.Millisecond
)

// drain reads what is left of a response, since net/http reuses a connection only after that.
// A server that leaves its streams open is waited for once in a listing.
func (a *allowance) drain(body io.ReadCloser) {
	if a.endsConnection() || a.streamsStayOpen {
		return
	}
	impatience := time.AfterFunc(maxDrainTime, func() { _ = body.Close() })
	_, _ = io.CopyN(io.Discard, body, maxDrainBytes)
	a.streamsStayOpen = !impatience.Stop()
}

// chargeCookies counts cookies like a reply's body, since they are kept as long.
func (a *allowance) chargeCookies(response *http.Response) error {
	size := 0
	for _, line := range response.Header.Values("Set-Cookie") {
		size += len(line)
	}
	return a.take(size)
}

// lostSession reports a reply that says that the server does not know our session.
// The specification asks for 404, and the TypeScript and Python SDKs also use 400.
func lostSession(reply *Reply) bool {
	const codeServerError, codeSessionNotFound = -32000, -32001
	isAboutTheRequest := !slices.Contains(
		[]int{0, wire.CodeInvalidRequest, codeServerError, codeSessionNotFound}, reply.Code())
	return (reply.Status == http.StatusNotFound || reply.Status == http.StatusBadRequest) && !isAboutTheRequest
}

func (c *Client) sessionLost(reply *Reply, method string) error {
	return failure.New(failure.SessionLost,
		"The server opened a session, and then answered %s in that session with %s. "+
			"This happened twice, so requests probably reach different replicas. "+
			"Turn on session affinity in the load balancer, or make the server stateless.", method, c.Describe(reply))
}
