package guard

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync"
)

// interimReplies passes on those with a status of 1xx, with which a server may keep a caller waiting.
type interimReplies struct {
	trace httptrace.ClientTrace
	// The transport reports them from a goroutine of its own, which may outlast a request that is cancelled.
	mutex sync.Mutex
	// writer is nil while none may be sent.
	writer http.ResponseWriter
}

// begin returns the context for the request to the server.
func (i *interimReplies) begin(ctx context.Context, w http.ResponseWriter, r *request) context.Context {
	if r.ProtoAtLeast(1, 1) {
		i.writer = w
	}
	i.trace.Got1xxResponse = i.send
	return httptrace.WithClientTrace(ctx, &i.trace)
}

func (i *interimReplies) send(status int, header textproto.MIMEHeader) error {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if i.writer == nil || status == http.StatusContinue { // the guard has said that itself, to get the body
		return nil
	}
	maps.Copy(i.writer.Header(), http.Header(header))
	removeHopHeaders(i.writer.Header())
	i.writer.WriteHeader(status)
	clear(i.writer.Header())
	return nil
}

func (i *interimReplies) end() {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	i.writer = nil
}
