package main

import (
	"fmt"
	"net"
)

const maxHeaderBytes = 128 << 10

// headersTooLarge is what net/http writes to the connection, without calling any handler. Its body ends with the
// connection, so the limit can follow it.
const headersTooLarge = "HTTP/1.1 431 Request Header Fields Too Large\r\n" +
	"Content-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n431 Request Header Fields Too Large"

// limitNamingListener adds the limit to net/http's refusal of large headers.
type limitNamingListener struct{ net.Listener }

func (l limitNamingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, isTCP := conn.(*net.TCPConn); isTCP {
		return limitNamingConn{tcp}, nil
	}
	return conn, err
}

type limitNamingConn struct{ *net.TCPConn }

func (c limitNamingConn) Write(p []byte) (int, error) {
	n, err := c.TCPConn.Write(p)
	if err == nil && string(p) == headersTooLarge {
		_, err = fmt.Fprintf(c.TCPConn, "\nmcpadmit guard: the headers are over the limit of %d KiB\n",
			maxHeaderBytes>>10)
	}
	return n, err
}
