package guard

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// noteCapabilities reports whether a message has them, as the reply to initialize does.
// What it says holds for all sessions, since the stream of one may be on another replica.
func (g *Guard) noteCapabilities(message []byte) bool {
	var reply struct {
		Result struct {
			Capabilities *struct {
				Tools *struct {
					ListChanged bool `json:"listChanged"`
				} `json:"tools"`
			} `json:"capabilities"`
		} `json:"result"`
	}
	_ = json.Unmarshal(message, &reply, canonical.Lenient...) // a long one is cut short, and gives what comes first
	declared := reply.Result.Capabilities
	if declared != nil && declared.Tools != nil {
		g.declaresListChanges.Store(&declared.Tools.ListChanged)
	}
	return declared != nil
}

// askForCapabilities opens and ends a session as the caller, unless a reply to initialize has passed this replica.
// The operator cannot tell, since a server may declare other capabilities on 2026-07-28.
func (g *Guard) askForCapabilities(caller *request) {
	_, _, _ = g.asking.Do("", func() (any, error) {
		if g.declaresListChanges.Load() != nil {
			return nil, nil
		}
		protocol := cmp.Or(caller.Header.Get(wire.VersionHeader), wire.LegacyVersions[0])
		initialize := newOwnRequest(caller, http.MethodPost, fmt.Appendf(nil,
			`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":%s,"capabilities":{},`+
				`"clientInfo":{"name":"mcpadmit-guard","version":"1"}}}`, encode(protocol)))
		initialize.Header.Set("Accept", jsonType+", "+eventStreamType)
		var session string
		g.sendOwn(initialize, func(response *http.Response) {
			session = response.Header.Get(wire.SessionHeader)
			reply, _ := io.ReadAll(io.LimitReader(response.Body, maxLineBytes)) // the start may be enough
			for message := range strings.SplitSeq("\n"+string(reply), "\n"+dataField) {
				g.noteCapabilities([]byte(message))
			}
		})
		// A server with only one session may answer with the caller's.
		if session != "" && session != caller.Header.Get(wire.SessionHeader) {
			end := newOwnRequest(caller, http.MethodDelete, nil)
			end.Header.Set(wire.SessionHeader, session)
			g.sendOwn(end, func(*http.Response) {})
		}
		return nil, nil
	})
}
