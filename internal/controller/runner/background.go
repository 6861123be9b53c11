package runner

import (
	"context"
	"runtime/debug"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// background runs the checks and streams, which outlive the reconcile that starts them.
type background struct {
	mutex   sync.Mutex
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

func newBackground() *background {
	ctx, stop := context.WithCancel(context.Background())
	return &background{ctx: ctx, stop: stop}
}

// start runs work until it returns, the returned function is called, or shutDown is.
func (b *background) start(work func(context.Context)) context.CancelFunc {
	ctx, cancel := context.WithCancel(b.ctx)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if ctx.Err() == nil {
		b.running.Go(func() { work(ctx) })
	}
	return cancel
}

// containPanic, deferred, turns a panic into an error.
// Backends choose what gets parsed, and one must not take down the others.
func containPanic(backend types.NamespacedName, err *error) {
	if recover() != nil {
		*err = failure.New(failure.InternalError,
			"The check crashed. Report this, with the stack trace in the manager's log.")
		log.Log.Error(*err, "Recovered from a panic", "backend", backend, "stack", string(debug.Stack()))
	}
}

// shutDown waits, so that sessions with older servers are closed.
func (b *background) shutDown() {
	b.mutex.Lock()
	b.stop()
	b.mutex.Unlock()
	b.running.Wait()
}
