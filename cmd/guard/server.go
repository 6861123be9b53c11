package main

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// server is an HTTP server that loses no request when it stops.
type server struct {
	http     *http.Server
	listener net.Listener
	handler  http.Handler

	isStopping atomic.Bool
	// begun and ended count the requests.
	begun, ended atomic.Int64
}

// start does nothing for an empty address.
func start(address string, handler http.Handler, failed chan<- error) (*server, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &server{listener: listener, handler: handler}
	// A reply may stream for hours, so there is no timeout for writing.
	// The idle timeout outlasts those of common gateways.
	s.http = &http.Server{
		Handler: s, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 75 * time.Minute, MaxHeaderBytes: maxHeaderBytes,
	}
	go func() { failed <- s.http.Serve(limitNamingListener{listener}) }()
	return s, nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.begun.Add(1)
	defer s.ended.Add(1)
	if s.isStopping.Load() {
		w.Header().Set("Connection", "close")
	}
	s.handler.ServeHTTP(w, r)
}

// quietTime is how long no request must come before the connections that are left are taken for unused.
const quietTime = 500 * time.Millisecond

// stop has callers close their connections. Shutdown alone would close each between two requests,
// and lose one that is on its way. endStreams is called once no new connection is taken.
func (s *server) stop(ctx context.Context, endStreams func()) error {
	_ = s.listener.Close() // it is open
	s.isStopping.Store(true)
	endStreams()
	for isQuiet := false; !isQuiet && ctx.Err() == nil; {
		ended := s.ended.Load()
		select {
		case <-ctx.Done():
		case <-time.After(quietTime):
		}
		isQuiet = s.begun.Load() == ended
	}
	return s.http.Shutdown(ctx)
}
