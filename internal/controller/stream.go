package controller

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
)

// stream listens for a backend's announcements that its list has changed.
type stream struct {
	generation  int64
	credentials string
	stop        context.CancelFunc
}

const (
	// debounce lets a server that registers tools one by one finish.
	debounce         = 200 * time.Millisecond
	maxStreamBackoff = 5 * time.Minute
)

func (t *tracked) stopStream() {
	if t.stream != nil {
		t.stream.stop()
		t.stream = nil
	}
}

// followStream keeps a stream open as long as checks succeed and the server offers one.
func (r *Reconciler) followStream(backend *v1alpha1.MCPBackend, t *tracked, ended *run) {
	offered := ended.err == nil && ended.result.Server.AnnouncesChanges
	if t.stream != nil && (!offered || t.stream.generation != backend.Generation || t.stream.credentials != ended.connection.credentials) {
		t.stopStream()
	}
	if t.stream != nil || !offered {
		return
	}
	reached, timeout := ended.connection, backend.Spec.Timeout.Duration
	t.stream = &stream{generation: backend.Generation, credentials: reached.credentials}
	t.stream.stop = r.background.start(func(ctx context.Context) { r.listen(ctx, t, reached, timeout) })
}

func (r *Reconciler) listen(ctx context.Context, t *tracked, reached connection, timeout time.Duration) {
	acknowledged := false
	changed := func(acknowledgement bool) {
		if acknowledgement {
			acknowledged = true
			t.subscribed.Store(true)
			enqueue(r.queue, t.key, priorityRoutine)
		} else if t.debouncing.CompareAndSwap(false, true) {
			time.AfterFunc(debounce, func() {
				t.debouncing.Store(false)
				t.announced.Store(true)
				enqueue(r.queue, t.key, priorityEdit)
			})
		}
	}
	client := reached.client()
	defer client.Close()
	listenOnce := func() (err error) {
		defer containPanic(t.key, &err)
		return client.Listen(ctx, timeout, changed)
	}
	for failures := 0; ; failures++ {
		acknowledged = false
		err := listenOnce()
		// Proxies cut healthy streams short. The checks that reopening brings are rate-limited.
		if acknowledged && !errors.Is(err, mcpclient.ErrFlood) {
			failures = 0
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff(failures, maxStreamBackoff)):
			log.Log.V(1).Info("Reopening the stream of changes", "backend", t.key, "reason", err.Error())
		}
	}
}
