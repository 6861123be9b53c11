package client

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Listing is a server's whole list.
type Listing struct {
	wire.Server
	// Greeting is the result of server/discover or of initialize. A saved listing may lack it.
	Greeting []byte
	Tools    [][]byte
	// Repeats are the lists that ListOptions.Repeat asked for.
	Repeats [][][]byte
	// snapshot is the one that the listing was read from, if any. It may hold other results too.
	snapshot []byte
}

// ListOptions tune a listing.
type ListOptions struct {
	// LastVersion is the protocol of the last listing, if any.
	// It keeps a passing fault from being taken for an older server.
	LastVersion string
	// Timeout is what the caller allows for the listing. If it is set, server/discover gets only a part of it.
	Timeout time.Duration
	// OnRead, if set, is told of each piece of a reply before it is kept. It may block, and its error ends the listing.
	OnRead func(bytes int) error
	// OnDecode, if set, is told when the client is busy with a reply, and so does not wait for the server.
	OnDecode DecodeHook
	// SkipsTurn sends one more request first, so that a round-robin balancer takes the listing to another replica.
	SkipsTurn bool
	// Repeat, if set, says whether to list once more, on the same connection. A repeat that fails is left out.
	Repeat func(*Listing) bool
}

// DecodeHook is called before a reply is decoded, and what it returns is called afterwards.
type DecodeHook func() (done func())

func (hook DecodeHook) begin() (done func()) {
	if hook == nil {
		return func() {}
	}
	return hook()
}

// List returns every tool, or a failure. Only ctx bounds its time.
func (c *Client) List(ctx context.Context, options ListOptions) (*Listing, error) {
	listing, err := c.listOnce(ctx, options)
	if failure.Is(err, failure.SessionLost) {
		return c.listOnce(ctx, options)
	}
	return listing, err
}

func (c *Client) listOnce(ctx context.Context, options ListOptions) (*Listing, error) {
	ctx = egress.WithCookies(ctx)
	limit := &allowance{limit: wire.MaxListingBytes, onDecode: options.OnDecode}
	if options.OnRead != nil {
		var mutex sync.Mutex // a session's GET stream is read beside its replies
		limit.onRead = func(bytes int) error {
			mutex.Lock()
			defer mutex.Unlock()
			return options.OnRead(bytes)
		}
	}
	session, err := c.connect(ctx, limit, options)
	if err != nil {
		return nil, err
	}
	defer session.close()
	if options.SkipsTurn {
		brief, cancel := context.WithTimeout(ctx, options.Timeout/10)
		_, _ = session.ping(brief) // any answer, or none, has used up a turn
		cancel()
	}
	tools, err := c.listPages(ctx, session, limit)
	if err != nil {
		return nil, err
	}
	listing := &Listing{Server: session.server, Greeting: session.greeting, Tools: tools}
	for limit.used <= maxRepeatBytes && options.Repeat != nil && options.Repeat(listing) {
		repeated, err := c.listPages(ctx, session, limit)
		if err != nil {
			break
		}
		listing.Repeats = append(listing.Repeats, repeated)
	}
	return listing, nil
}

// maxRepeatBytes keeps a large list from being held in memory several times.
const maxRepeatBytes = 4 << 20

func (c *Client) listPages(ctx context.Context, session *session, limit *allowance) ([][]byte, error) {
	var (
		tools  [][]byte
		cursor *string
		seen   = map[[sha256.Size]byte]bool{}
	)
	for pages := 1; ; pages++ {
		// An empty cursor is legal, but more often a server's way to say "no more". What it
		// brings may be the whole list again, which must not count against the limits.
		doubtful := cursor != nil && *cursor == ""
		if pages > wire.MaxPages && !doubtful {
			return nil, tooManyPages()
		}
		usedBefore := limit.used
		if doubtful {
			limit.used = 0
		}
		reply, err := session.list(ctx, cursor)
		if err != nil {
			return nil, err
		}
		if doubtful && reply.Code() == wire.CodeInvalidParams {
			return tools, nil
		}
		if reply.Result == nil || !reply.Succeeded() {
			return nil, c.refusal(reply, "tools/list")
		}
		done := limit.onDecode.begin()
		page, next, err := splitPage(reply.Result)
		done()
		if err != nil {
			return nil, err
		}
		if doubtful {
			if !bringsNewTool(page, tools) {
				return tools, nil
			}
			if err := limit.charge(usedBefore); err != nil {
				return nil, err
			}
		}

		tools = append(tools, page...)
		switch {
		case len(tools) > wire.MaxTools:
			return nil, tooManyTools()
		case pages > wire.MaxPages:
			return nil, tooManyPages()
		case next == nil:
			return tools, nil
		}
		key := sha256.Sum256([]byte(*next))
		if *next != "" && seen[key] {
			return nil, failure.New(failure.CursorLoop,
				"The server answered tools/list with the cursor %s twice, so its pages loop and the list never ends. "+
					"Make it leave out nextCursor on the last page.", c.Quote(*next))
		}
		seen[key], cursor = true, next
	}
}

func tooManyPages() error {
	return failure.New(failure.TooManyPages,
		"The server's answer to tools/list is over the limit of 1,000 pages. "+
			"Raise the server's page size, or fix its paging.")
}

func splitPage(result []byte) (tools [][]byte, next *string, err error) {
	fields, _ := jsonscan.Members(result, "tools", "nextCursor")
	if tools, err = splitTools(fields["tools"]); err != nil || isNull(fields["nextCursor"]) {
		return tools, nil, err
	}
	if json.Unmarshal(fields["nextCursor"], &next) != nil {
		return nil, nil,
			failure.New(failure.NotMCP, "The server answered tools/list with a nextCursor that is not a string. "+
				"Make it send a string, or leave the field out on the last page.")
	}
	return tools, next, nil
}

// bringsNewTool compares names, since a server may word or order the same tools differently each time.
func bringsNewTool(page, known [][]byte) bool {
	names := make(map[string]bool, len(known))
	for _, tool := range known {
		names[wire.NameOf(tool)] = true
	}
	return slices.ContainsFunc(page, func(tool []byte) bool { return !names[wire.NameOf(tool)] })
}
