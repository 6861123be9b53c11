package guard

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// topics is a set of wire.Topics.
type topics uint32

func topicsOf(all ...wire.Topic) (set topics) {
	for _, topic := range all {
		if i := slices.Index(wire.Topics, topic); i >= 0 {
			set |= 1 << i
		}
	}
	return set
}

// announceChange tells the open streams that lists have changed. The server cannot do that: it announces a new
// item before the item is admitted, so a client that lists at once would never learn of it.
func (g *Guard) announceChange(changed topics) {
	for key := range g.sessions.open.Range {
		// A caller that does not read must not hold up the others, nor collect goroutines.
		if open, _ := key.(*stream); open.unannounced.Or(uint32(changed)) == 0 {
			go open.announceChange()
		}
	}
}

// changedTopics returns those under which a caller may get something else. Either catalog may be nil.
func changedTopics(a, b *catalog.Catalog) (changed topics) {
	if !haveSameTools(a, b) {
		changed = topicsOf(wire.Tools)
	}
	hasPlainResources := func(c *catalog.Catalog) bool { return c.ContentExclusionReason(catalog.PlainResources) == "" }
	if hasPlainResources(a) != hasPlainResources(b) {
		changed |= topicsOf(wire.Resources)
	}
	before, after := a.Index().Content, b.Index().Content
	for _, item := range slices.Concat(before.Items, after.Items) {
		was, _ := a.ContentItem(item.Name)
		is, _ := b.ContentItem(item.Name)
		isSame := was.Digest == is.Digest && slices.Equal(was.Alternatives, is.Alternatives) &&
			slices.Equal(before.Approved[item.Name], after.Approved[item.Name])
		if kind := wire.KindOf(item.Name); kind != nil && !isSame {
			changed |= topicsOf(kind.Topic)
		}
	}
	return changed
}

// haveSameTools ignores the catalogs' own digests, which also change with what only the operator reads.
func haveSameTools(a, b *catalog.Catalog) bool {
	return slices.EqualFunc(a.Index().Tools, b.Index().Tools, func(x, y catalog.Tool) bool {
		hasSameAlternatives := slices.EqualFunc(x.Alternatives, y.Alternatives, func(a, b catalog.Alternative) bool {
			return a.Digest == b.Digest && a.Outline == b.Outline
		})
		return x.Digest == y.Digest && hasSameAlternatives && slices.Equal(x.Approved, y.Approved)
	})
}

type listChanged struct {
	JSONRPC string `json:"jsonrpc"`
	Method  string `json:"method"`
	Params  struct {
		Meta struct {
			SubscriptionID jsontext.Value `json:"io.modelcontextprotocol/subscriptionId"`
		} `json:"_meta"`
	} `json:"params,omitzero"`
}

func (s *stream) announceChange() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	changed := topics(s.unannounced.Swap(0)) & s.topics()
	for _, topic := range wire.Topics {
		if changed&topicsOf(topic) != 0 {
			notification := listChanged{JSONRPC: "2.0", Method: topic.Notification()}
			notification.Params.Meta.SubscriptionID = s.relay.subscriptionID
			s.enqueue(encode(notification))
		}
	}
}

// topics returns those whose notifications the protocol allows on this stream now.
func (s *stream) topics() topics {
	r := s.relay.request
	isOfSession := r.Header.Get(wire.SessionHeader) != "" || r.Header.Get(wire.VersionHeader) != ""
	switch {
	case s.relay.subscriptionID != nil:
		return s.agreed & s.relay.subscribed
	case s.hasEndpoint.Load():
		return s.agreed
	case r.Method == http.MethodGet && isOfSession:
		return ^lackingTopics(r.Header)
	}
	return 0
}

// acknowledgementFilter reads the first message of a subscription, in which the server says what it will tell of.
type acknowledgementFilter struct {
	messageFilter
	stream  *stream
	message []byte
	isDone  bool
}

func (f *acknowledgementFilter) write(p []byte) {
	if !f.isDone {
		f.message = append(f.message, p[:min(len(p), maxLineBytes-len(f.message))]...)
	}
	f.messageFilter.write(p)
}

func (f *acknowledgementFilter) endMessage() (replacement []byte, err error) {
	if len(bytes.TrimSpace(f.message)) > 0 {
		f.stream.agreed = topicsOf(wire.TopicsOfSubscription(f.message)...)
		f.isDone = true
	}
	f.message = nil
	return f.messageFilter.endMessage()
}

// subscription returns the ID of a request that asks to be told of changes of some lists, or else nil.
func (r *request) subscription() (id []byte, asked topics) {
	if r.has(methodListen) {
		asked = topicsOf(wire.TopicsOfSubscription(r.body)...)
	}
	if asked == 0 {
		return nil, 0
	}
	return bytes.Clone(r.id()), asked
}
