package guard

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// uploading starts a call of that size in memory, and sends all but its last byte. It returns the reply's status.
func uploading(t *testing.T, g *Guard, size int) (finish func(), status <-chan int) {
	text := call("ping", `{"x":"`+strings.Repeat("x", size)+`"}`)
	body, sender := net.Pipe()
	t.Cleanup(func() { _ = sender.Close() })
	request := httptest.NewRequest(http.MethodPost, "/mcp", io.LimitReader(body, int64(len(text))))
	request.ContentLength = int64(len(text))
	request.Header.Set("Content-Type", jsonType)
	answered, mayFinish := make(chan int, 1), make(chan struct{})
	go func() {
		reply := connRecorder{httptest.NewRecorder(), body}
		g.ServeHTTP(reply, request)
		_ = body.Close()
		answered <- reply.Code
	}()
	go func() {
		_, _ = io.WriteString(sender, text[:len(text)-1])
		select {
		case <-mayFinish:
			_, _ = io.WriteString(sender, text[len(text)-1:])
		case <-t.Context().Done():
		}
	}()
	synctest.Wait()
	return func() { close(mayFinish) }, answered
}

type connRecorder struct {
	*httptest.ResponseRecorder
	conn net.Conn
}

func (r connRecorder) SetReadDeadline(at time.Time) error { return r.conn.SetReadDeadline(at) }

// inBubble runs a test on a simulated clock, with a guard of the default size.
func inBubble(t *testing.T, server http.HandlerFunc, test func(t *testing.T, g *Guard)) {
	synctest.Test(t, func(t *testing.T) {
		upstream := mcptest.ServeInMemory(nil)
		upstream.Config.Handler = server // which keeps no bodies
		defer upstream.Stop()
		g := New(Options{
			Upstream: &url.URL{Scheme: "http", Host: "127.0.0.1"}, Log: slog.New(slog.DiscardHandler),
			MaxBodyBytes: DefaultMaxBodyBytes, MemoryBytes: MemoryFor(DefaultMaxBodyBytes),
		})
		g.calls.DialContext = upstream.Dial
		defer g.calls.CloseIdleConnections()
		g.SetCatalog(catalogtest.Catalog(ping))
		test(t, g)
	})
}

func readsAll(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	careless(w, r)
}

func expectStatus(t *testing.T, status <-chan int, want int, within time.Duration) {
	t.Helper()
	began := time.Now()
	if got := <-status; got != want || time.Since(began) > within {
		t.Errorf("got %d after %s, want %d within %s", got, time.Since(began), want, within)
	}
}

func TestStalledUploadsHoldUpNoCall(t *testing.T) {
	inBubble(t, readsAll, func(t *testing.T, g *Guard) {
		var stalled []<-chan int
		for range 8 {
			_, status := uploading(t, g, 8_000_000)
			stalled = append(stalled, status)
		}
		finish, status := uploading(t, g, 100_000)
		finish()
		expectStatus(t, status, http.StatusOK, 0)

		finish, status = uploading(t, g, 8_000_000)
		finish()
		expectStatus(t, status, http.StatusOK, 2*stallPatience)
		for _, status := range stalled {
			expectStatus(t, status, http.StatusRequestTimeout, stallTimeout+stallPatience)
		}
		if g.memory.used != 0 {
			t.Errorf("%d bytes were not given back", g.memory.used)
		}
	})
}

func TestASlowUploadIsServedWhileNobodyWaits(t *testing.T) {
	inBubble(t, readsAll, func(t *testing.T, g *Guard) {
		finish, status := uploading(t, g, 1_000_000)
		time.Sleep(stallTimeout - time.Second)
		finish()
		expectStatus(t, status, http.StatusOK, 0)
	})
}

func TestABodyWaitsForMemoryOnlySoLong(t *testing.T) {
	inBubble(t, readsAll, func(t *testing.T, g *Guard) {
		for _, u := range []use{forBody, forDefinition} {
			if err := new(g.memory.share(u)).take(t.Context(), g.memory.size+1); err != nil {
				t.Fatal(err)
			}
		}
		finish, small := uploading(t, g, 100)
		finish()
		expectStatus(t, small, http.StatusOK, 0)
		finish, large := uploading(t, g, 100_000)
		finish()
		expectStatus(t, large, http.StatusServiceUnavailable, memoryTimeout)
	})
}

func TestAListIsServedWithoutRoomToHoldItBack(t *testing.T) {
	var definitions []string
	for i := range 100 {
		definitions = append(definitions, mcptest.Plain(fmt.Sprint("t", i), strings.Repeat("x", 5000)))
	}
	listed := listReply(append(slices.Clone(definitions), mcptest.Plain("other", ""))...)
	g := newGuarded(t, answering(200, listed, asJSON), func(o *Options) { o.MemoryBytes = 64 << 10 }, definitions...)
	for range 2 {
		if got := g.post(listRequest); got != "200 "+listReply(definitions...) {
			t.Errorf("got %.300s", got)
		}
	}
	if size := g.decisions.Load().size; size > g.decisionBytes() {
		t.Errorf("the decisions take %d bytes", size)
	}
}

func TestABodyPastTheLimitGetsItsReply(t *testing.T) {
	g := newGuarded(t, careless, nil, ping)
	body := strings.Repeat("x", 32<<20)
	for _, framed := range []string{
		fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body),
		fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(body), body),
	} {
		// Like Python's clients, it sends all before it reads.
		conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
		g.must(err)
		_, err = io.WriteString(conn, "POST /mcp HTTP/1.1\r\nHost: guard\r\n"+framed)
		g.must(err)
		reply, err := io.ReadAll(conn)
		g.must(errors.Join(err, conn.Close()))
		g.expectIn(string(reply), " 413 ", "the limit of 1048576 bytes, which --max-body-bytes sets")
	}
}

func TestListsAndBodiesThatHoldNothingAreLeftAlone(t *testing.T) {
	inBubble(t, readsAll, func(t *testing.T, g *Guard) {
		for range 300 { // lists whose server pauses in the middle of a large tool
			go func() { _ = new(g.memory.share(forDefinition)).take(t.Context(), 256<<10) }()
		}
		synctest.Wait()
		for _, size := range []int{100_000, 8_000_000} {
			finish, status := uploading(t, g, size)
			finish()
			expectStatus(t, status, http.StatusOK, 0)
		}
		finish, status := uploading(t, g, 100)
		time.Sleep(2 * stallPatience)
		finish()
		expectStatus(t, status, http.StatusOK, 0)
	})
}

// sendSteadily sends the start of a call at once, and the rest at some bytes a second. It returns the reply's status.
func sendSteadily(g *Guard, size, start, rate int) int {
	text := []byte(call("ping", `{"x":"`+strings.Repeat("x", size)+`"}`))
	body, sender := net.Pipe()
	request := httptest.NewRequest(http.MethodPost, "/mcp", io.LimitReader(body, int64(len(text))))
	request.ContentLength = int64(len(text))
	request.Header.Set("Content-Type", jsonType)
	var sending sync.WaitGroup
	defer sending.Wait()
	defer func() { _ = body.Close() }()
	sending.Go(func() {
		_, _ = sender.Write(text[:start]) // the status tells of a failure
		for piece := range slices.Chunk(text[start:], rate) {
			time.Sleep(time.Second)
			_, _ = sender.Write(piece)
		}
	})
	reply := connRecorder{httptest.NewRecorder(), body}
	g.ServeHTTP(reply, request)
	return reply.Code
}

func TestSlowUploadsHoldUpNoSmallerCall(t *testing.T) {
	inBubble(t, readsAll, func(t *testing.T, g *Guard) {
		var slow sync.WaitGroup
		for range 8 {
			slow.Go(func() { sendSteadily(g, 8_000_000, 6_000_000, 40_000) })
		}
		synctest.Wait()
		finish, status := uploading(t, g, 2_000_000)
		finish()
		expectStatus(t, status, http.StatusOK, 0)
		slow.Wait()
	})
}

func TestSteadyUploadsAreServedWhileOthersWait(t *testing.T) {
	inBubble(t, readsAll, func(t *testing.T, g *Guard) {
		var steady sync.WaitGroup
		for range 16 {
			steady.Go(func() {
				if status := sendSteadily(g, 4_000_000, 1, 200_000); status != http.StatusOK {
					t.Errorf("got %d", status)
				}
			})
		}
		steady.Wait()
	})
}
