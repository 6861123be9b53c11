package client

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// refusal explains a reply that is not the result asked for. It quotes JSON-RPC errors, and never any other body.
func (c *Client) refusal(reply *Reply, method string) error {
	cause := failure.From(c.explainRefusal(reply, method))
	cause.RetryAfter = reply.RetryAfter()
	return cause
}

func (c *Client) explainRefusal(reply *Reply, method string) error {
	answer := "The server answered " + method + " with " + c.Describe(reply)
	switch status := reply.Status; {
	case status == http.StatusUnauthorized:
		return failure.New(failure.Unauthorized,
			"%s.%s Give credentials that it accepts in spec.auth (CLI: --token-env or --header).", answer,
			c.challenge(reply))
	case status == http.StatusForbidden:
		return failure.New(failure.Forbidden,
			"%s.%s Check that the credentials may list tools, and that the server allows the host name %s. "+
				"The setting is allowedHosts in TypeScript and allowed_hosts in Python. "+
				"On a loopback address, go-sdk allows only loopback names.", answer, c.challenge(reply), c.URL.Host)
	case status == http.StatusMisdirectedRequest:
		return failure.New(failure.HostNotAllowed,
			"%s. Add %s to the server's host allow-list (in Python, transport_security's allowed_hosts).",
			answer, c.URL.Host)
	case status == http.StatusTooManyRequests:
		return failure.New(failure.RateLimited,
			"%s. Raise the server's rate limit for mcpadmit, or increase spec.interval.", answer)
	case status >= http.StatusInternalServerError, reply.Code() == wire.CodeInternalError:
		return failure.New(failure.ServerError,
			"%s. Check the logs of the server and of any proxy in front of it.", answer)
	case status/100 == 3:
		return failure.New(failure.Redirected,
			"%s, a redirect that cannot be followed. Use the MCP endpoint itself as the URL.", answer)
	case reply.Code() == wire.CodeUnsupportedVersion:
		return failure.New(failure.UnsupportedProtocol,
			"%s. mcpadmit speaks 2024-11-05 to %s; upgrade the server or mcpadmit.", answer, wire.ModernVersion)
	case reply.Code() == wire.CodeHeaderMismatch:
		return failure.New(failure.RequestRejected,
			"%s. Make every proxy on the way forward the Mcp-* headers.", answer)
	case status == http.StatusNotFound && reply.Code() != wire.CodeMethodNotFound:
		return failure.New(failure.NotFound, "%s. Check the URL's path, which is often /mcp or /sse.", answer)
	case reply.Error != nil:
		return failure.New(failure.RequestRejected, "%s. Check the server's logs.", answer)
	case !reply.Succeeded():
		return failure.New(failure.NotMCP,
			"%s and no MCP result. Check that the URL is an MCP endpoint; its path is often /mcp or /sse.", answer)
	}
	return c.explainOddSuccess(reply, answer)
}

// explainOddSuccess is for a 2xx response without a usable result.
func (c *Client) explainOddSuccess(reply *Reply, answer string) error {
	switch kind := mediaType(reply.Header); {
	case reply.Result != nil:
		return failure.New(failure.NotMCP,
			"%s, but the result does not have the shape that MCP defines. Fix the server, or upgrade its SDK.", answer)
	case reply.hasOtherID:
		return failure.New(failure.NotMCP,
			"%s, but the id of the result is missing or differs from that of the request. "+
				"Make the server copy the request's id.", answer)
	case reply.brokenAt > 0:
		return failure.New(failure.NotMCP,
			"%s, but its message is not valid JSON at byte %d, so most clients cannot read any of it. "+
				"Make the server write it with a JSON library.", answer, reply.brokenAt)
	case reply.isMerelyAccepted():
		return failure.New(failure.NotMCP,
			"%s and no reply. It probably sends replies on a GET stream, which Streamable HTTP does not allow. "+
				"Make it reply in the response to the POST.", answer)
	case reply.hasEndpoint:
		return failure.New(failure.NotMCP,
			"%s and an endpoint event, as HTTP+SSE does, but did not open such a stream again. "+
				"Check the server's logs.", answer)
	case kind == "text/html":
		return failure.New(failure.LoginPage,
			"%s and a web page, probably a login page. "+
				"Check the URL's path, or give credentials that the proxy accepts without an interactive login.",
			answer)
	default:
		return failure.New(failure.NotMCP,
			"%s and a body of type %s that holds no JSON-RPC reply. "+
				"Check that the URL is an MCP endpoint, and that the server labels an event stream "+
				"as text/event-stream.",
			answer, c.Quote(kind))
	}
}

// Describe says in a few safe words what a reply was.
func (c *Client) Describe(reply *Reply) string {
	switch {
	case c.process != nil && reply.Error != nil:
		return fmt.Sprintf("error %d %s", reply.Error.Code, c.Quote(reply.Error.Message))
	case c.process != nil:
		return "a message"
	case reply.Error == nil:
		return fmt.Sprintf("HTTP %d", reply.Status)
	}
	return fmt.Sprintf("HTTP %d, error %d %s", reply.Status, reply.Error.Code, c.Quote(reply.Error.Message))
}

var (
	challengeScheme = regexp.MustCompile(`^\s*([^\s,]+)`)
	challengeScope  = regexp.MustCompile(`(?i)[\s,]scope\s*=\s*(?:"([^"]*)"|([^\s,]+))`)
)

func (c *Client) challenge(reply *Reply) string {
	header := strings.Join(reply.Header.Values("WWW-Authenticate"), ", ")
	scheme := challengeScheme.FindStringSubmatch(header)
	if scheme == nil {
		return ""
	}
	asked := " It asks for the scheme " + c.Quote(scheme[1])
	if scope := challengeScope.FindStringSubmatch(header); scope != nil {
		asked += " with the scope " + c.Quote(scope[1]+scope[2])
	}
	return asked + "."
}
