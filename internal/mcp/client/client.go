// Package client lists what an MCP server declares, keeping each item's own bytes.
//
// It speaks JSON-RPC over net/http itself. An SDK client drops bad tools and unknown
// fields, and hides the HTTP status and the headers that probes are about.
package client

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/version"
)

// Client talks to one MCP endpoint.
type Client struct {
	*egress.Client
	// process is set for a stdio server.
	process  *process
	withheld wire.Withheld
	// lastID is that of our last call, and answers counts the server's requests.
	lastID, answers atomic.Int64
}

// New wraps an HTTP client.
func New(client *egress.Client) *Client { return &Client{Client: client} }

// Close ends idle connections, or the stdio server.
func (c *Client) Close() {
	c.Client.Close()
	if c.process != nil {
		_ = c.process.stop() // how it ends says nothing of its list
	}
}

func self() wire.Implementation {
	return wire.Implementation{Name: "mcpadmit", Version: version.String()}
}

// Meta is the _meta of a modern request.
type Meta struct {
	ProtocolVersion string              `json:"io.modelcontextprotocol/protocolVersion"`
	Info            wire.Implementation `json:"io.modelcontextprotocol/clientInfo"`
	Capabilities    *Capabilities       `json:"io.modelcontextprotocol/clientCapabilities,omitzero"`
}

// Params holds the parameters of every modern request that mcpadmit sends.
type Params struct {
	Meta          *Meta           `json:"_meta,omitzero"`
	Cursor        *string         `json:"cursor,omitzero"`
	Name          string          `json:"name,omitzero"`
	URI           string          `json:"uri,omitzero"`
	Arguments     map[string]any  `json:"arguments,omitzero"`
	Notifications map[string]bool `json:"notifications,omitzero"`
	// RequestState must be a string. Probes set it in order to be refused.
	RequestState int `json:"requestState,omitzero"`
}

// Request is a modern request, with headers that the caller may change.
type Request struct {
	Method string
	Params Params
	Header http.Header
}

// NewRequest returns a valid modern request. The client fills in its capabilities, unless they are set to nil.
func NewRequest(method string) Request {
	return Request{
		Method: method,
		Params: Params{Meta: &Meta{ProtocolVersion: wire.ModernVersion, Info: self(), Capabilities: &Capabilities{}}},
		Header: http.Header{wire.VersionHeader: {wire.ModernVersion}, wire.MethodHeader: {method}},
	}
}

type message struct {
	JSONRPC string `json:"jsonrpc"`
	ID      int64  `json:"id,omitzero"`
	Method  string `json:"method"`
	Params  any    `json:"params,omitzero"`
}

func (c *Client) newCall(method string, params any) message {
	return message{JSONRPC: "2.0", ID: c.lastID.Add(1), Method: method, Params: params}
}

func (c *Client) newModernCall(request Request) message {
	if meta := *request.Params.Meta; meta.Capabilities != nil {
		meta.Capabilities = capabilitiesWithout(c.withheld)
		request.Params.Meta = &meta
	}
	return c.newCall(request.Method, request.Params)
}

func encode(sent any) ([]byte, error) {
	body, err := json.Marshal(sent, json.Deterministic(true))
	if err != nil {
		return nil, failure.New(failure.NotMCP,
			"The server answered a listing with a cursor that is not valid UTF-8. Make it send plain text.")
	}
	return body, nil
}

func newPost(ctx context.Context, endpoint string, sent any, header http.Header) (*http.Request, error) {
	body, err := encode(sent)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	return request, nil
}

const maxProbeReplyBytes = 1 << 20

// Send sends a request on a connection of its own. If the reply could not be read to
// its end, it returns both what is known of it and an error.
func (c *Client) Send(ctx context.Context, request Request) (*Reply, error) {
	return c.exchange(ctx, c.newModernCall(request), request.Header,
		&allowance{limit: maxProbeReplyBytes, isProbe: true})
}

// allowance bounds the bytes, after decompression, that a series of replies may have.
type allowance struct {
	limit, used int
	// onRead, if set, is told of each piece of a reply. It may block.
	onRead   func(bytes int) error
	onDecode DecodeHook
	// isProbe is true for a single request. It has a connection of its own, which ends unless keepsConnection is set.
	isProbe, keepsConnection bool
	// streamsStayOpen is set once a response has not ended after its reply.
	streamsStayOpen bool
}

func (a *allowance) endsConnection() bool { return a.isProbe && !a.keepsConnection }

// maxReadBytes bounds what is read before onRead hears of it.
const maxReadBytes = 64 << 10

func (a *allowance) meter(body io.Reader) io.Reader {
	return readerFunc(func(buffer []byte) (int, error) {
		n, readErr := body.Read(buffer[:min(len(buffer), maxReadBytes)])
		if err := a.take(n); err != nil {
			return 0, err
		}
		return n, readErr
	})
}

func (a *allowance) take(n int) error {
	if err := a.charge(n); err != nil || a.onRead == nil || n == 0 {
		return err
	}
	return a.onRead(n)
}

func (a *allowance) charge(n int) error {
	a.used += n
	if a.used > a.limit {
		return failure.New(failure.ListingTooLarge,
			"The server's replies are over the limit of %d MiB for one listing. "+
				"Shrink the definitions, or split the server.", a.limit>>20)
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(buffer []byte) (int, error) { return f(buffer) }
