package guard

import (
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// announceChange tells the open streams that the list has changed. The server cannot do that: it announces a new
// tool before the tool is admitted, so a client that lists at once would never learn of it.
func (g *Guard) announceChange() {
	for key := range g.sessions.open.Range {
		// A caller that does not read must not hold up the others, nor collect goroutines.
		if stream, _ := key.(*replyWriter); stream.isAnnouncing.CompareAndSwap(false, true) {
			go stream.announceChange()
		}
	}
}

// haveSameTools ignores the catalogs' own digests, which also change with what only the operator reads.
func haveSameTools(a, b *catalog.Catalog) bool {
	return slices.EqualFunc(a.Index().Tools, b.Index().Tools, func(x, y catalog.Tool) bool {
		return x.Digest == y.Digest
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

func (w *replyWriter) announceChange() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.isAnnouncing.Store(false)
	if w.events == nil || !w.takesListChanges() {
		return
	}
	notification := listChanged{JSONRPC: "2.0", Method: "notifications/tools/list_changed"}
	notification.Params.Meta.SubscriptionID = w.subscriptionID
	w.enqueue(encode(notification))
}

// takesListChanges reports whether the protocol allows the notification on this stream now.
func (w *replyWriter) takesListChanges() bool {
	if w.subscriptionID != nil {
		return w.events.hasSentData // the server's acknowledgement must come first
	}
	r := w.exchange.request
	isOfSession := r.Header.Get(wire.SessionHeader) != "" || r.Header.Get(wire.VersionHeader) != ""
	return w.hasEndpoint.Load() || r.Method == http.MethodGet && isOfSession
}

// subscriptionID returns the ID of a request that asks to be told of changes of the tools, or else nil.
func (r *request) subscriptionID() []byte {
	if r.isBatch || !r.has(methodListen) {
		return nil
	}
	var listen struct {
		Params struct {
			Notifications struct {
				ToolsListChanged bool `json:"toolsListChanged"`
			} `json:"notifications"`
		} `json:"params"`
	}
	if json.Unmarshal(r.body, &listen, allowLoneSurrogates) != nil || !listen.Params.Notifications.ToolsListChanged {
		return nil
	}
	return jsontext.Value(r.messages[0].ID).Clone()
}
