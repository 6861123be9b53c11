package guard

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// announceChange tells the open streams that the list has changed. The server cannot do that: it announces a new
// tool before the tool is admitted, so a client that lists at once would never learn of it.
func (g *Guard) announceChange() {
	for key := range g.sessions.open.Range {
		// A caller that does not read must not hold up the others, nor collect goroutines.
		if open, _ := key.(*stream); open.isAnnouncing.CompareAndSwap(false, true) {
			go open.announceChange()
		}
	}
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
	s.isAnnouncing.Store(false)
	if !s.takesListChanges() {
		return
	}
	notification := listChanged{JSONRPC: "2.0", Method: "notifications/tools/list_changed"}
	notification.Params.Meta.SubscriptionID = s.relay.subscriptionID
	s.enqueue(encode(notification))
}

// takesListChanges reports whether the protocol allows the notification on this stream now.
func (s *stream) takesListChanges() bool {
	if s.relay.subscriptionID != nil {
		return s.isSubscribed
	}
	if s.hasEndpoint.Load() {
		return !s.isToolless
	}
	r := s.relay.request
	session := r.Header.Get(wire.SessionHeader)
	isOfSession := session != "" || r.Header.Get(wire.VersionHeader) != ""
	return r.Method == http.MethodGet && isOfSession && !s.relay.guard.sessions.toolless.has(session)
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
		f.stream.isSubscribed = namesToolChanges(f.message)
		f.isDone = true
	}
	f.message = nil
	return f.messageFilter.endMessage()
}

// namesToolChanges takes the request for a subscription, or its acknowledgement.
func namesToolChanges(message []byte) bool {
	var listen struct {
		Params struct {
			Notifications struct {
				ToolsListChanged bool `json:"toolsListChanged"`
			} `json:"notifications"`
		} `json:"params"`
	}
	return json.Unmarshal(message, &listen, canonical.Lenient...) == nil && listen.Params.Notifications.ToolsListChanged
}

// subscriptionID returns the ID of a request that asks to be told of changes of the tools, or else nil.
func (r *request) subscriptionID() []byte {
	if !r.has(methodListen) || !namesToolChanges(r.body) {
		return nil
	}
	return bytes.Clone(r.id())
}
