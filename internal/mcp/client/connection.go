package client

import (
	"context"

	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Connection sends a probe on a new connection, and can then list the tools of the replica that has answered it.
type Connection struct{ client *Client }

// Connect returns a connection, and the context for its requests, which carries a balancer's cookies.
// Close the connection after use.
func (c *Client) Connect(ctx context.Context) (*Connection, context.Context) {
	return &Connection{&Client{Client: c.Fork(), withheld: c.withheld}}, egress.WithCookies(ctx)
}

// Close ends the connection.
func (c *Connection) Close() { c.client.Close() }

// Send is like Client.Send, and leaves the connection open.
func (c *Connection) Send(ctx context.Context, request Request) (*Reply, error) {
	limit := &allowance{limit: maxProbeReplyBytes, isProbe: true, keepsConnection: true}
	return c.client.exchange(ctx, c.client.newModernCall(request), request.Header, limit)
}

// ListNames returns the names of the tools. onRead is as in ListOptions, and may be nil.
func (c *Connection) ListNames(ctx context.Context, onRead func(bytes int) error) (map[string]bool, error) {
	limit := &allowance{limit: wire.MaxListingBytes, onRead: onRead}
	tools, err := c.client.listPages(ctx, c.client.modernSession(wire.Server{}, nil, limit), wire.Tool, limit)
	names := make(map[string]bool, len(tools))
	for _, tool := range tools {
		names[wire.NameOf(tool)] = true
	}
	return names, err
}
