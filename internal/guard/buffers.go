package guard

import (
	"io"
	"net"
	"sync"
)

// A bulk buffer saves most system calls of a long reply, and so pays for its scan. It counts against the budget.
const bufferBytes, bulkBytes = 32 << 10, 256 << 10

var buffers, bulkBuffers = newBufferPool(bufferBytes), newBufferPool(bulkBytes)

// lineBuffers have room for most lines of the call log.
var lineBuffers = newBufferPool(512)

// bufferPool is an httputil.BufferPool.
type bufferPool struct{ pool sync.Pool }

func newBufferPool(size int) *bufferPool {
	return &bufferPool{sync.Pool{New: func() any { return new(make([]byte, size)) }}}
}

func (p *bufferPool) Get() []byte {
	buffer, _ := p.pool.Get().(*[]byte)
	return *buffer
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put(&buffer) }

// bulkConn is a connection to the server that sends a large body in large writes.
type bulkConn struct{ net.Conn }

// ReadFrom is what the transport calls with a body. One that is larger than the buffer has a share of the budget.
func (c bulkConn) ReadFrom(body io.Reader) (int64, error) {
	pool := buffers
	if limited, isLimited := body.(*io.LimitedReader); isLimited && limited.N > 2*bulkBytes {
		pool = bulkBuffers
	}
	buffer := pool.Get()
	defer pool.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, body, buffer)
}
