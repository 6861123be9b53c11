package client

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Content is what a server declares beside its tools.
type Content struct {
	// Definitions are as wire.Kind.Define gives them.
	Definitions [][]byte
	// Repeats are those that ListOptions.Repeat asked for.
	Repeats [][][]byte
	// Failures says why some kinds could not be listed, or only in part.
	Failures map[*wire.Kind]*failure.Error
	// Skipped are the kinds that the server may have, and that were not asked for.
	Skipped []*wire.Kind

	// results is nil unless a snapshot is wanted.
	results *results
}

// contentSource is a server, or a snapshot of one.
type contentSource interface {
	list(*wire.Kind) ([][]byte, error)
	// read returns the result of resources/read.
	read(uri string) ([]byte, error)
}

// contentOf goes through the kinds that a greeting declares. open returns the source for one, or nil to skip it.
func contentOf(greeting []byte, tools [][]byte, secrets safetext.Secrets, open func(*wire.Kind) contentSource) Content {
	content := Content{Failures: map[*wire.Kind]*failure.Error{}}
	for _, kind := range wire.ContentKinds {
		if kind.Capability != nil && !kind.IsDeclaredIn(jsonscan.Member(greeting, "capabilities")) {
			continue
		}
		source := open(kind)
		var listed [][]byte
		var err error
		switch {
		case source == nil:
			content.Skipped = append(content.Skipped, kind)
		case kind == wire.Instructions:
			listed = instructionsIn(greeting)
		case kind == wire.View:
			listed, err = readViews(source, tools, secrets.ForDefinitions())
		default:
			listed, err = source.list(kind)
		}
		if err != nil {
			content.Failures[kind] = failure.From(err)
		}
		for _, item := range listed {
			content.Definitions = append(content.Definitions, kind.Define(item))
		}
	}
	return content
}

func instructionsIn(greeting []byte) [][]byte {
	text := jsonscan.Member(greeting, wire.Instructions.GetMember)
	if isNull(text) || string(text) == `""` {
		return nil
	}
	return [][]byte{text}
}

// listContent never fails, since content must cost no tool.
func (c *Client) listContent(
	ctx context.Context, s *session, tools [][]byte, limit *allowance, options ListOptions,
) Content {
	lister := &contentLister{client: c, session: s, tools: tools, limit: limit, options: options}
	if options.KeepsResults {
		lister.results = &results{}
	}
	content := lister.listAll(ctx)
	content.results, lister.results = lister.results, nil
	// A kind that has failed is not asked for again.
	lister.options.Content = slices.DeleteFunc(slices.Clone(options.Content), func(kind *wire.Kind) bool {
		return content.Failures[kind] != nil
	})
	for len(content.Definitions) > 0 && options.repeats(content.Definitions, content.Repeats) {
		repeated, ok := lister.repeat(ctx)
		if !ok {
			break
		}
		content.Repeats = append(content.Repeats, repeated)
	}
	return content
}

// contentLister is the contentSource of a live server.
type contentLister struct {
	client  *Client
	session *session
	tools   [][]byte
	limit   *allowance
	options ListOptions
	results *results

	// ctx and end are those of the kind that is being listed.
	ctx context.Context
	end func()
	// isBroken is true after a call that got no reply, which may have taken its session with it.
	isBroken bool
}

// patience is the time for one kind, so that one that hangs holds up neither the tools nor the other kinds for long.
func (l *contentLister) patience() time.Duration {
	const usualTimeout = 30 * time.Second
	return max(cmp.Or(l.options.Timeout, usualTimeout)/6, time.Second)
}

func (l *contentLister) listAll(ctx context.Context) Content {
	l.end = func() {}
	defer func() { l.end() }()
	return contentOf(l.session.greeting, l.tools, l.client.Secrets(), func(kind *wire.Kind) contentSource {
		if !slices.Contains(l.options.Content, kind) {
			return nil
		}
		l.begin(ctx, kind)
		return l
	})
}

func (l *contentLister) begin(ctx context.Context, kind *wire.Kind) {
	l.end()
	ctx, cancel := context.WithTimeout(ctx, l.patience())
	l.ctx, l.end = ctx, cancel
	l.limit.limit, l.limit.used = kind.MaxListingBytes, 0
	if !l.isBroken || l.session.reopen == nil {
		return
	}
	if other, err := l.session.reopen(ctx); err == nil {
		l.session = other
		l.end = func() {
			other.close()
			cancel()
		}
	}
}

// repeat starts another session if it can, since only a greeting has the instructions.
func (l *contentLister) repeat(ctx context.Context) (definitions [][]byte, ok bool) {
	if l.session.reopen != nil {
		ctx, cancel := context.WithTimeout(ctx, l.patience())
		defer cancel()
		l.limit.limit, l.limit.used = wire.MaxListingBytes, 0
		other, err := l.session.reopen(ctx)
		if err != nil {
			return nil, false
		}
		defer other.close()
		l.session, l.isBroken = other, false
	}
	content := l.listAll(ctx)
	return content.Definitions, len(content.Failures) == 0
}

func (l *contentLister) list(kind *wire.Kind) ([][]byte, error) {
	ctx := l.ctx
	if kind == wire.Resource { // it may be endless, and must leave time and room to read the views
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, l.patience()/3)
		defer cancel()
		defer func(limit int) { l.limit.limit, l.limit.used = limit, 0 }(l.limit.limit)
		l.limit.limit = kind.MaxListingBytes
	}
	items, err := l.client.listPages(ctx, l.session, kind, l.limit)
	more, unlistedErr := l.unlisted(kind, items)
	items, err = append(items, more...), cmp.Or(err, unlistedErr)
	l.note(err)
	l.results.addList(kind, items, err)
	return items, err
}

// unlisted returns the entries that the options ask for and a list lacks.
func (l *contentLister) unlisted(kind *wire.Kind, listed [][]byte) (entries [][]byte, _ error) {
	urisOf := func(named *wire.Kind) (uris []string) {
		for _, name := range l.options.Unlisted {
			uri, isOfKind := strings.CutPrefix(name, named.Prefix)
			isListed := func(entry []byte) bool { return wire.TextAt(entry, kind.NameMember) == uri }
			if isOfKind && !slices.ContainsFunc(listed, isListed) && !slices.Contains(uris, uri) {
				uris = append(uris, uri)
			}
		}
		return uris
	}
	switch kind {
	case wire.Skill:
		return l.client.getSkills(l.ctx, l.session, urisOf(wire.Skill))
	case wire.Resource:
		for _, uri := range urisOf(wire.View) {
			quoted, _ := jsontext.AppendQuote(nil, uri) // invalid UTF-8 is replaced
			entries = append(entries, objectOf([][]byte{memberOf(kind.NameMember, quoted)}))
		}
	}
	return entries, nil
}

func (l *contentLister) read(uri string) ([]byte, error) {
	reply, err := l.session.call(l.ctx, wire.View.GetMethod, Params{URI: uri})
	if err == nil && (reply.Result == nil || !reply.Succeeded()) {
		err = l.client.refusal(reply, wire.View.GetMethod+" for "+l.client.Quote(uri))
	}
	l.note(err)
	if err != nil {
		return nil, err
	}
	l.results.addRead(uri, reply.Result)
	return reply.Result, nil
}

func (l *contentLister) note(err error) {
	l.isBroken = l.isBroken ||
		failure.Is(err, failure.Timeout, failure.ConnectionFailed, failure.SessionLost, failure.ListingTooLarge)
}
