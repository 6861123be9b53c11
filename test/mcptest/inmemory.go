package mcptest

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
)

// ServeInMemory starts a server that is reached only through its Dial. It is for
// testing/synctest, whose clock stands still while a socket is read.
func ServeInMemory(handler http.Handler) *Server {
	s := &Server{handler: handler}
	s.Server = &httptest.Server{
		Listener: &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})},
		Config:   &http.Server{Handler: s},
	}
	s.Config.ConnContext = numberConnections()
	s.Start()
	return s
}

// Dial connects to the server, whatever the address.
func (s *Server) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	pipes, inMemory := s.Listener.(*pipeListener)
	if !inMemory {
		return (&net.Dialer{}).DialContext(ctx, "tcp", s.Listener.Addr().String())
	}
	client, server := net.Pipe()
	select {
	case pipes.conns <- server:
		return client, nil
	case <-pipes.closed:
		return nil, net.ErrClosed
	}
}

type connectionKey struct{}

func numberConnections() func(context.Context, net.Conn) context.Context {
	var connections atomic.Int64
	return func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, connections.Add(1))
	}
}

type pipeListener struct {
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 80} }
