//go:build interop && linux

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// The chart's limit is 256 MiB.
const containerBytes, maxPeakMiB = "268435456", 192

// load is one kind of traffic that has cost a guard its memory.
type load struct {
	name        string
	definitions []string
	server      http.Handler
	// run does the callers' part.
	run func(t *testing.T, url string)
}

// TestGuardMemory is not parallel, so that the other tests do not make its callers stall.
func TestGuardMemory(t *testing.T) {
	twoMB, fiveMB := toolsOf(2000, 1000), toolsOf(5000, 1000)
	thirtyMB := toolsOf(150, 200_000)
	var keys strings.Builder
	for i := range 600_000 {
		fmt.Fprintf(&keys, `"k%07d":0,`, i)
	}
	for _, l := range []load{
		{"150 callers of a 2 MB list whose server pauses", twoMB, pausing(twoMB, 150), listingAll(150, 1, twoMB)},
		{
			"the same, with tools of 200 KB that are not admitted as they are listed", toolsOf(10, 100),
			pausing(thirtyMB[:10], 150), listingAll(150, 1, thirtyMB[:10]),
		},
		{"8 callers of a 30 MB list whose server pauses", thirtyMB, pausing(thirtyMB, 8), listingAll(8, 1, thirtyMB)},
		{"80 callers that stop reading a 5 MB list", fiveMB, pausing(fiveMB, 1), func(t *testing.T, url string) {
			inParallel(80, func() { postTo(t, url, listBody) })
			listingAll(8, 1, fiveMB)(t, url)
			calling(8, strings.Repeat("x", 2_000_000))(t, url)
		}},
		{
			"a 200 KB tool with a request ID in it, listed 1,000 times", thirtyMB[:1], withRequestID(),
			listingAll(8, 125, thirtyMB[:1]),
		},
		{
			"2,000 pending calls of 60 KB", twoMB[:1], answeringOnce(2000, "application/json"),
			calling(2000, strings.Repeat("x", 60_000)),
		},
		{
			"the same, on open streams", twoMB[:1], answeringOnce(2000, "text/event-stream"),
			calling(2000, strings.Repeat("x", 60_000)),
		},
		{
			"32 bodies of 8 MB with 600,000 keys", twoMB[:1], answeringOnce(32, "application/json"),
			calling(32, `",`+keys.String()+`"last":"`),
		},
		{"the same, on a path of OAuth", nil, answeringOnce(32, "application/json"), func(t *testing.T, url string) {
			posting(32, "{"+keys.String()+`"last":0}`)(t, strings.Replace(url, "/mcp", "/register", 1))
		}},
	} {
		t.Run(l.name, func(t *testing.T) {
			upstream, folder := httptest.NewServer(l.server), t.TempDir()
			t.Cleanup(upstream.Close)
			must(t, catalogtest.Mount(folder, l.definitions...))
			guard, err := cluster.StartGuard(bin+"guard", []string{"CONTAINER_MEMORY_LIMIT=" + containerBytes},
				upstream.URL+"/mcp", "--catalog", folder)
			must(t, err)
			t.Cleanup(guard.Crash)

			l.run(t, guard.URL)
			peak, err := guard.PeakMiB()
			must(t, err)
			t.Logf("The peak is %.0f MiB.", peak)
			if peak >= maxPeakMiB {
				t.Errorf("that is not under %d MiB", maxPeakMiB)
			}
		})
	}
}

func toolsOf(count, size int) (definitions []string) {
	for i := range count {
		definitions = append(definitions, mcptest.Plain(fmt.Sprint("tool", i), strings.Repeat("word ", size/5)))
	}
	return definitions
}

const listBody = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`

// barrier returns a function that waits until it has been called that many times.
func barrier(count int) func(context.Context) {
	var arrived atomic.Int64
	all := make(chan struct{})
	return func(ctx context.Context) {
		if arrived.Add(1) == int64(count) {
			close(all)
		}
		select {
		case <-all:
		case <-ctx.Done():
		}
	}
}

// pausing sends the end of its list only when that many callers have had the rest.
func pausing(definitions []string, callers int) http.HandlerFunc {
	list, wait := []byte(`{"jsonrpc":"2.0","id":1,"result":{"tools":[`+strings.Join(definitions, ",")+"]}}"), barrier(
		callers,
	)
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if length, _ := io.Copy(io.Discard, r.Body); length != int64(len(listBody)) {
			fmt.Fprint(w, ran)
			return
		}
		_, _ = w.Write(list[:len(list)-100])
		_ = http.NewResponseController(w).Flush()
		wait(r.Context())
		_, _ = w.Write(list[len(list)-100:])
	}
}

func withRequestID() http.HandlerFunc {
	var requests atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) {
		description := fmt.Sprint("Request ", requests.Add(1), strings.Repeat(" word", 40_000))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"tools":[%s]}}`, mcptest.Plain("tool0", description))
	}
}

const ran = `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"ran"}]}}`

// answeringOnce answers all calls once that many are pending.
func answeringOnce(pending int, contentType string) http.HandlerFunc {
	wait := barrier(pending)
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", contentType)
		reply := ran
		if contentType == "text/event-stream" {
			_ = http.NewResponseController(w).Flush()
			reply = "data: " + ran + "\n\n"
		}
		wait(r.Context())
		fmt.Fprint(w, reply)
	}
}

func inParallel(callers int, work func()) {
	var group sync.WaitGroup
	for range callers {
		group.Go(work)
	}
	group.Wait()
}

// postTo returns the body of the reply, which is closed when the test ends.
func postTo(t *testing.T, url, body string) io.Reader {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // it only ends a test that has failed
	t.Cleanup(cancel)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // the end of its context does
	if err != nil {
		return iotest.ErrReader(err)
	}
	return response.Body
}

func listingAll(callers, times int, definitions []string) func(*testing.T, string) {
	return func(t *testing.T, url string) {
		inParallel(callers, func() {
			for range times {
				var reply struct{ Result struct{ Tools []struct{} } }
				err := json.NewDecoder(postTo(t, url, listBody)).Decode(&reply)
				if err != nil || len(reply.Result.Tools) != len(definitions) {
					t.Errorf("a caller got %d tools of %d: %v", len(reply.Result.Tools), len(definitions), err)
					return
				}
			}
		})
	}
}

func calling(callers int, text string) func(*testing.T, string) {
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"tool0","arguments":{"text":"` +
		text + `"}}}`
	return posting(callers, body)
}

func posting(callers int, body string) func(*testing.T, string) {
	return func(t *testing.T, url string) {
		inParallel(callers, func() {
			if reply, err := io.ReadAll(postTo(t, url, body)); !strings.Contains(string(reply), ran) {
				t.Errorf("a caller got %.200s: %v", reply, err)
			}
		})
	}
}
