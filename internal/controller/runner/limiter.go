package runner

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
)

// limiter bounds how much work is under way. It admits work by priority while fewer than its size are counted.
//
// Work that waits on a backend stops being counted after a short time, since waiting costs
// little. It is counted again when it has something to compute or to write, so a backlog
// there keeps new work from starting.
type limiter struct {
	mutex sync.Mutex
	// free is negative when slow backends have answered all at once.
	free int
	// waiting is sorted by falling priority, then by arrival.
	waiting []*slot
}

func newLimiter(size int) *limiter {
	return &limiter{free: size}
}

// slot is one admitted piece of work. It starts out counted.
type slot struct {
	limiter  *limiter
	priority backend.Priority
	admitted chan struct{}

	counted, released bool
	timer             *time.Timer
}

// acquire waits for a slot. Higher priorities go first.
func (l *limiter) acquire(ctx context.Context, priority backend.Priority) (*slot, error) {
	s := &slot{limiter: l, priority: priority, admitted: make(chan struct{})}
	l.mutex.Lock()
	behind := sort.Search(len(l.waiting), func(i int) bool { return l.waiting[i].priority < priority })
	l.waiting = slices.Insert(l.waiting, behind, s)
	l.admit()
	l.mutex.Unlock()

	select {
	case <-s.admitted:
		return s, nil
	case <-ctx.Done():
		s.release()
		return nil, ctx.Err()
	}
}

func (l *limiter) admit() {
	for l.free > 0 && len(l.waiting) > 0 {
		s := l.waiting[0]
		l.waiting = slices.Delete(l.waiting, 0, 1)
		if !s.released {
			s.counted = true
			l.free--
			close(s.admitted)
		}
	}
}

// countFor counts the work from now on, but no longer than patience. It never blocks.
func (s *slot) countFor(patience time.Duration) {
	s.limiter.mutex.Lock()
	defer s.limiter.mutex.Unlock()
	s.setCounted(!s.released)
	var timer *time.Timer
	timer = time.AfterFunc(patience, func() {
		s.limiter.mutex.Lock()
		defer s.limiter.mutex.Unlock()
		if s.timer == timer {
			s.setCounted(false)
		}
	})
	s.timer = timer
}

// count counts the work from now on. It never blocks.
func (s *slot) count() {
	s.limiter.mutex.Lock()
	defer s.limiter.mutex.Unlock()
	s.setCounted(!s.released)
}

// release ends the work. It may be called more than once.
func (s *slot) release() {
	s.limiter.mutex.Lock()
	defer s.limiter.mutex.Unlock()
	s.released = true
	s.setCounted(false)
}

func (s *slot) setCounted(counted bool) {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	switch {
	case counted && !s.counted:
		s.limiter.free--
	case !counted && s.counted:
		s.limiter.free++
	}
	s.counted = counted
	s.limiter.admit()
}
