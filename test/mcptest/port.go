package mcptest

import (
	"errors"
	"net"
	"sync"
)

// reservations keeps the connections from being collected, which would close them.
var reservations sync.Map

// reserve keeps a listener's port from being given to anyone who asks for a free one, for as long as
// this process runs. It holds a connection open on the port, which outlasts the listener.
func reserve(listener net.Listener) error {
	dialled, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	accepted, err := listener.Accept()
	reservations.Store(dialled, accepted)
	return err
}

// ReservedAddress returns a loopback address that refuses connections until a program is told to listen on it.
func ReservedAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), errors.Join(reserve(listener), listener.Close())
}
