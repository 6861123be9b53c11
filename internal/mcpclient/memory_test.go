package mcpclient

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/egress"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestOnlyLargeListingsAwaitMemory(t *testing.T) {
	for size, want := range map[int]int{100 << 10: 0, 1 << 20: 1, 3 << 20: 2} {
		client, _ := connect(t, &mcptest.Mock{Tools: []string{mcptest.Plain("a", strings.Repeat("x", size))}})
		waits := 0
		options := ListOptions{Timeout: time.Minute, AwaitMemory: func(context.Context, int) error { waits++; return nil }}
		if _, err := client.List(t.Context(), options); err != nil || waits != want {
			t.Errorf("%d bytes: %d waits, %v", size, waits, err)
		}
	}
}

func TestWaitsForMemoryDoNotCountAgainstTheTimeout(t *testing.T) {
	const timeout = time.Minute
	for serverTakes, wantTimeout := range map[time.Duration]bool{timeout - time.Second: false, timeout + time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			// The first page passes two size classes, and the server is slow on the second.
			client := connectInMemory(t, &mcptest.Mock{Page: func(cursor *string) string {
				if cursor == nil {
					return `{"tools":[` + mcptest.Plain("a", strings.Repeat("x", 3<<20)) + `],"nextCursor":"b"}`
				}
				time.Sleep(serverTakes)
				return `{"tools":[]}`
			}})
			waits := 0
			_, err := client.List(t.Context(), ListOptions{Timeout: timeout, AwaitMemory: func(context.Context, int) error {
				waits++
				time.Sleep(time.Hour)
				return nil
			}})
			if waits != 2 || wantTimeout != failure.Is(err, failure.Timeout) || !wantTimeout && err != nil {
				t.Errorf("a server that takes %s: %d waits, %v", serverTakes, waits, err)
			}
			time.Sleep(timeout) // lets the handler end
		})
	}
}

// connectInMemory uses pipes, since synctest's clock stands still while a socket is read.
func connectInMemory(t *testing.T, handler http.Handler) *Client {
	listener := make(pipeListener)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	client := New(egress.New(egress.Network{Dial: listener.dial}, &url.URL{Scheme: "http", Host: "127.0.0.1"}, nil, egress.Identity{}))
	t.Cleanup(func() { _ = server.Close() })
	t.Cleanup(client.Close)
	return client
}

type pipeListener chan net.Conn

func (l pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	l <- server
	return client, nil
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error {
	close(l)
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
