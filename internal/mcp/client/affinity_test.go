package client

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// threeReplicas are real servers with sessions, behind a balancer that pick stands for.
func threeReplicas(
	transport func(*mcptest.SDK) http.Handler, pick func(http.ResponseWriter, *http.Request) int,
) http.HandlerFunc {
	var replicas [3]http.Handler
	for i := range replicas {
		replicas[i] = transport(mcptest.NewSDK("s", mcptest.Plain("a", "")))
	}
	return func(w http.ResponseWriter, r *http.Request) {
		replicas[pick(w, r)%len(replicas)].ServeHTTP(w, r)
		if flusher := w.(http.Flusher); r.Method == http.MethodPost {
			flusher.Flush()
			time.Sleep(5 * time.Millisecond) // on a network, the end of a stream comes after its last event
		}
	}
}

func inTurn() func(http.ResponseWriter, *http.Request) int {
	var turn atomic.Int64
	return func(_ http.ResponseWriter, r *http.Request) int {
		// If a session's GET stream took a turn, tools/list would come round to the right replica by luck.
		if r.Method == http.MethodGet && r.Header.Get(wire.SessionHeader) != "" {
			return int(turn.Load())
		}
		return int(turn.Add(1))
	}
}

func TestSessionKeepsItsConnection(t *testing.T) {
	var connections sync.Map
	next := inTurn()
	byConnection := func(w http.ResponseWriter, r *http.Request) int {
		if r.Method == http.MethodGet {
			return 0 // the GET stream has a connection of its own, and reaches another replica
		}
		replica, _ := connections.LoadOrStore(r.RemoteAddr, next(w, r)*2)
		return replica.(int)
	}
	_, server := expectTools(t, threeReplicas((*mcptest.SDK).Stateful, byConnection), "a")
	count := 0
	for range connections.Range {
		count++
	}
	if sessions := len(server.Requests("initialize")); count != 1 || sessions != 1 {
		t.Errorf("%d connections and %d sessions, want one of each", count, sessions)
	}
}

func TestCookiesLastForOneListing(t *testing.T) {
	for name, transport := range map[string]func(*mcptest.SDK) http.Handler{
		"streamable": (*mcptest.SDK).Stateful, "sse": (*mcptest.SDK).HTTPSSE,
	} {
		t.Run(name, func(t *testing.T) {
			var newcomers atomic.Int64
			client, _ := connect(t, threeReplicas(transport, func(w http.ResponseWriter, r *http.Request) int {
				if cookie, err := r.Cookie("route"); err == nil {
					replica, _ := strconv.Atoi(cookie.Value)
					return replica
				}
				replica := newcomers.Add(1)
				w.Header().Set("Set-Cookie", fmt.Sprintf("route=%d; Path=/", replica))
				return int(replica)
			}))
			for range 4 {
				if _, err := client.List(t.Context(), ListOptions{}); err != nil {
					t.Fatal(err)
				}
			}
			if newcomers.Load() != 4 {
				t.Errorf("%d requests had no cookie, want the first of each of 4 listings", newcomers.Load())
			}
		})
	}
}

func TestLostSessionIsOpenedOnceMore(t *testing.T) {
	for _, lost := range []http.Handler{
		mcptest.Status(404), mcptest.Error(400, -32000, "Bad Request: No valid session ID provided"),
		mcptest.Error(404, -32600, "Session not found"),
	} {
		var failed atomic.Bool
		firstList := func(r mcptest.Request) bool { return isList(r) && !failed.Swap(true) }
		expectTools(t, mcptest.Divert(firstList, lost, mcptest.NewSDK("s", mcptest.Plain("a", "")).Stateful()), "a")
	}
}

func TestSessionsThatKeepGettingLostAreBlamedOnReplicas(t *testing.T) {
	for _, transport := range []func(*mcptest.SDK) http.Handler{(*mcptest.SDK).Stateful, (*mcptest.SDK).HTTPSSE} {
		client, _ := connect(t, threeReplicas(transport, inTurn()))
		_, err := client.List(t.Context(), ListOptions{})
		if !failure.Is(err, failure.SessionLost) || !strings.Contains(err.Error(), "affinity") ||
			strings.Contains(err.Error(), "path") {
			t.Errorf("got %v", err)
		}
	}
}

func TestCookiesCountAgainstTheLimit(t *testing.T) {
	var pages atomic.Int64
	mock := &mcptest.Mock{
		Page: func(*string) string { return fmt.Sprintf(`{"tools":[],"nextCursor":"%d"}`, pages.Add(1)) },
	}
	expectFailure(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", fmt.Sprintf("c%d=%s; Path=/elsewhere", pages.Load(), strings.Repeat("x", 60_000)))
		mock.ServeHTTP(w, r)
	}), failure.ListingTooLarge, "32 MiB")
}
