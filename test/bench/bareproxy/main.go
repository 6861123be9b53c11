// Command bareproxy is the guard's baseline: httputil.ReverseProxy, which checks nothing.
// Its arguments are an address and an upstream URL.
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
	"time"
)

func main() {
	upstream, err := url.Parse(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	// Without idle connections and reused buffers, it would be too easy to beat.
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256}
	proxy.BufferPool = &bufferPool{sync.Pool{New: func() any { return new([32 << 10]byte) }}}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise a quick reply closes the request's body while the transport still reads it, and is itself cut off.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	})
	server := &http.Server{Addr: os.Args[1], Handler: handler, ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	buffer, _ := p.pool.Get().(*[32 << 10]byte)
	return buffer[:]
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[32 << 10]byte)(buffer)) }
