package mcptest

import (
	"net"
	"testing"
)

func TestClosedPortsAreNotGivenOutAgain(t *testing.T) {
	closed := map[string]bool{}
	for range 50 {
		server := Serve(Status(200))
		server.Stop()
		address, err := ReservedAddress()
		if err != nil {
			t.Fatal(err)
		}
		closed[address], closed[server.Listener.Addr().String()] = true, true
	}
	// Without reservations, about one port in a hundred would be one of those.
	for range 2000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
		if closed[listener.Addr().String()] {
			t.Fatalf("%s was given out again", listener.Addr())
		}
	}
}
