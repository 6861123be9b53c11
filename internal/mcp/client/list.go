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
	// Repeats are the lists of tools that ListOptions.Repeat asked for.
	Repeats [][][]byte
	Content Content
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
	Repeat func(listed [][]byte, repeats [][][]byte) bool
	// Content has the kinds to list beside the tools, as far as the server declares them.
	Content []*wire.Kind
	// Unlisted has the names of views and skills to ask for, although no list may have them.
	Unlisted []string
	// KeepsResults keeps what a snapshot needs, such as the HTML of views.
	KeepsResults bool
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
		_, _ = session.call(brief, session.pingMethod, Params{}) // any answer, or none, has used up a turn
		cancel()
	}
	listing := &Listing{Server: session.server, Greeting: session.greeting}
	if wire.Tool.IsDeclaredIn(jsonscan.Member(session.greeting, "capabilities")) {
		if listing.Tools, err = c.listPages(ctx, session, wire.Tool, limit); err != nil {
			return nil, err
		}
	}
	for limit.used <= maxRepeatBytes && len(listing.Tools) > 0 && options.repeats(listing.Tools, listing.Repeats) {
		repeated, err := c.listPages(ctx, session, wire.Tool, limit)
		if err != nil {
			break
		}
		listing.Repeats = append(listing.Repeats, repeated)
	}
	listing.Content = c.listContent(ctx, session, listing.Tools, limit, options)
	return listing, nil
}

func (o ListOptions) repeats(listed [][]byte, repeats [][][]byte) bool {
	return o.Repeat != nil && o.Repeat(listed, repeats)
}

// maxRepeatBytes keeps a large list from being held in memory several times.
const maxRepeatBytes = 4 << 20

func (c *Client) listPages(ctx context.Context, session *session, kind *wire.Kind, limit *allowance) ([][]byte, error) {
	var (
		items  [][]byte
		cursor *string
		seen   = map[[sha256.Size]byte]bool{}
	)
	for pages := 1; ; pages++ {
		// An empty cursor is legal, but more often a server's way to say "no more". What it
		// brings may be the whole list again, which must not count against the limits.
		doubtful := cursor != nil && *cursor == ""
		if pages > wire.MaxPages && !doubtful {
			return nil, tooManyPages(kind)
		}
		usedBefore := limit.used
		if doubtful {
			limit.used = 0
		}
		reply, err := session.call(ctx, kind.ListMethod, Params{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		// Many servers declare a capability, and lack one of its methods.
		hasNone := kind != wire.Tool && cursor == nil && reply.Code() == wire.CodeMethodNotFound
		if hasNone || doubtful && reply.Code() == wire.CodeInvalidParams {
			return items, nil
		}
		if reply.Result == nil || !reply.Succeeded() {
			return nil, c.refusal(reply, kind.ListMethod)
		}
		done := limit.onDecode.begin()
		page, next, err := splitPage(kind, reply.Result)
		done()
		if err != nil {
			return nil, err
		}
		if doubtful {
			if !bringsNewItem(kind, page, items) {
				return items, nil
			}
			if err := limit.charge(usedBefore); err != nil {
				return nil, err
			}
		}

		items = append(items, page...)
		switch {
		case len(items) > kind.MaxItems:
			return nil, tooManyItems(kind)
		case pages > wire.MaxPages:
			return nil, tooManyPages(kind)
		case next == nil:
			return items, nil
		}
		key := sha256.Sum256([]byte(*next))
		if *next != "" && seen[key] {
			return nil, failure.New(failure.CursorLoop,
				"The server answered %s with the cursor %s twice, so its pages loop and the list never ends. "+
					"Make it leave out nextCursor on the last page.", kind.ListMethod, c.Quote(*next))
		}
		seen[key], cursor = true, next
	}
}

func tooManyPages(kind *wire.Kind) error {
	return failure.New(failure.TooManyPages,
		"The server's answer to %s is over the limit of 1,000 pages. "+
			"Raise the server's page size, or fix its paging.", kind.ListMethod)
}

func splitPage(kind *wire.Kind, result []byte) (items [][]byte, next *string, err error) {
	fields, _ := jsonscan.Members(result, kind.ListMember, "nextCursor")
	if items, err = splitItems(kind, fields[kind.ListMember]); err != nil || isNull(fields["nextCursor"]) {
		return items, nil, err
	}
	if json.Unmarshal(fields["nextCursor"], &next) != nil {
		return nil, nil, failure.New(failure.NotMCP, "The server answered %s with a nextCursor that is not a string. "+
			"Make it send a string, or leave the field out on the last page.", kind.ListMethod)
	}
	return items, next, nil
}

// bringsNewItem compares names, since a server may word or order the same items differently each time.
func bringsNewItem(kind *wire.Kind, page, known [][]byte) bool {
	names := make(map[string]bool, len(known))
	for _, item := range known {
		names[kind.NameOf(item)] = true
	}
	return slices.ContainsFunc(page, func(item []byte) bool { return !names[kind.NameOf(item)] })
}
