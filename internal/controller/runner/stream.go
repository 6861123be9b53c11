package runner

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
)

// stream listens for a backend's announcements that its list has changed. If there are several pods, it listens to one.
type stream struct {
	targetID    string
	revision    policy.Revision
	fingerprint string
	// catchUp is the priority of the listing that looks for a change from before the stream was open.
	catchUp backend.Priority
	stop    context.CancelFunc
}

const (
	// debounce lets a server that registers tools one by one finish.
	debounce         = 200 * time.Millisecond
	maxStreamBackoff = 5 * time.Minute
)

func (w *Worker) stopStream() {
	if w.stream != nil {
		w.stream.stop()
		w.stream = nil
	}
}

// followStream keeps a stream open as long as listings succeed and the server offers one.
func (w *Worker) followStream(p *policy.Policy, ended *inflightCheck) {
	listing, reached := ended.outcome.Listing, ended.connection
	targetID := ended.outcome.Target.ID
	if !ended.outcome.Target.Serves || w.stream != nil && w.stream.targetID != targetID {
		return
	}
	offered := listing != nil && listing.Server.AnnouncesChanges
	if w.stream != nil && (!offered || w.stream.revision != p.Revision || w.stream.fingerprint != reached.fingerprint) {
		w.stopStream()
	}
	if w.stream != nil || !offered {
		return
	}
	reached.withheld = listing.Server.Withheld
	// For a whole fleet that starts, a second listing each must not hold up the first.
	catchUp, timeout := backend.PriorityRoutine, p.Timeout
	if ended.outcome.Priority >= backend.PriorityEdit {
		catchUp = backend.PriorityEdit
	}
	w.stream = &stream{targetID: targetID, revision: p.Revision, fingerprint: reached.fingerprint, catchUp: catchUp}
	w.stream.stop = w.runner.background.start(func(ctx context.Context) { w.listen(ctx, reached, timeout, catchUp) })
}

func (w *Worker) listen(ctx context.Context, reached connection, timeout time.Duration, catchUp backend.Priority) {
	var debouncing atomic.Bool
	acknowledged := false
	changed := func(acknowledgement bool) {
		if acknowledgement {
			acknowledged = true
			w.subscribed.raised.Store(true)
			w.runner.wake(w.key, catchUp)
		} else if debouncing.CompareAndSwap(false, true) {
			time.AfterFunc(debounce, func() {
				debouncing.Store(false)
				w.announced.raised.Store(true)
				w.runner.wake(w.key, backend.PriorityEdit)
			})
		}
	}
	client := reached.client()
	defer client.Close()
	listenOnce := func() (err error) {
		defer containPanic(w.key, &err)
		return client.Listen(ctx, timeout, changed)
	}
	for failures := 0; ; failures++ {
		acknowledged = false
		err := listenOnce()
		// Proxies cut healthy streams short. The checks that reopening brings are rate-limited.
		if acknowledged && !errors.Is(err, mcpclient.ErrFlood) {
			failures = 0
		}
		wait := failure.Backoff(failures+1, time.Second, maxStreamBackoff)
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait - rand.N(wait/10)): //nolint:gosec // jitter is no secret
			log.Log.V(1).Info("Reopening the stream of changes", "namespace", w.key.Namespace, "name", w.key.Name,
				"reason", err.Error())
		}
	}
}
