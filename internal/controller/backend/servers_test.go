package backend_test

import (
	"fmt"
	"net/http"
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
