package backend_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// annotated is a strict server whose tools all declare a header.
func annotated(names ...string) *mcptest.Mock {
	mock := &mcptest.Mock{}
	for _, name := range names {
		mock.Tools = append(mock.Tools, mcptest.Annotated(name))
	}
	return mock
}

func numbered(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("t%03d", i)
	}
	return names
}

// nth matches one request, counted from 1.
func nth(n int) func(mcptest.Request) bool {
	return func(mcptest.Request) bool {
		n--
		return n == 0
	}
}

// atRandom matches one request in some. It has a source of its own, since handlers run beside the test and each other.
func atRandom(seed uint64, oneIn int) func(mcptest.Request) bool {
	random := rand.New(rand.NewPCG(seed, 0))
	var mutex sync.Mutex
	return func(mcptest.Request) bool {
		mutex.Lock()
		defer mutex.Unlock()
		return random.IntN(oneIn) == 0
	}
}

func until(end time.Time) func(mcptest.Request) bool {
	return func(mcptest.Request) bool { return time.Now().Before(end) }
}

func delayed(d time.Duration, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(d):
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}

// withoutProbes lists like the handler, and answers every call with 503.
func withoutProbes(handler http.Handler) http.Handler {
	return mcptest.Divert(mcptest.IsCall, mcptest.Status(503), handler)
}
