package controller

import (
	"context"
	"sync"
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

// shutDown waits, so that sessions with older servers are closed.
func (b *background) shutDown() {
	b.mutex.Lock()
	b.stop()
	b.mutex.Unlock()
	b.running.Wait()
}
