// Package slots bounds how much work is under way, without letting slow backends hold up the rest.
package slots

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Pool admits work by priority while fewer than its size are counted.
//
// Work that waits on a backend stops being counted after a short time, since waiting costs
// little. It is counted again when it has something to compute or to write, so a backlog
// there keeps new work from starting.
type Pool struct {
	mutex sync.Mutex
	// free is negative when slow backends have answered all at once.
	free int
	// waiting is sorted by falling priority, then by arrival.
	waiting []*Slot
}

// NewPool returns a pool of that size.
func NewPool(size int) *Pool {
	return &Pool{free: size}
}

// Slot is one admitted piece of work. It starts out counted.
type Slot struct {
	pool     *Pool
	priority int
	admitted chan struct{}

	counted, released bool
	timer             *time.Timer
}

// Acquire waits for a slot. Higher priorities go first.
func (p *Pool) Acquire(ctx context.Context, priority int) (*Slot, error) {
	slot := &Slot{pool: p, priority: priority, admitted: make(chan struct{})}
	p.mutex.Lock()
	behind, _ := slices.BinarySearchFunc(p.waiting, priority, func(other *Slot, priority int) int {
		if other.priority >= priority {
			return -1
		}
		return 1
	})
	p.waiting = slices.Insert(p.waiting, behind, slot)
	p.admit()
	p.mutex.Unlock()

	select {
	case <-slot.admitted:
		return slot, nil
	case <-ctx.Done():
		slot.Release()
		return nil, ctx.Err()
	}
}

func (p *Pool) admit() {
	for p.free > 0 && len(p.waiting) > 0 {
		slot := p.waiting[0]
		p.waiting = slices.Delete(p.waiting, 0, 1)
		if !slot.released {
			slot.counted = true
			p.free--
			close(slot.admitted)
		}
	}
}

// CountFor counts the work from now on, but no longer than patience. It never blocks.
func (s *Slot) CountFor(patience time.Duration) {
	s.pool.mutex.Lock()
	defer s.pool.mutex.Unlock()
	s.count(!s.released)
	var timer *time.Timer
	timer = time.AfterFunc(patience, func() {
		s.pool.mutex.Lock()
		defer s.pool.mutex.Unlock()
		if s.timer == timer {
			s.count(false)
		}
	})
	s.timer = timer
}

// Count counts the work from now on. It never blocks.
func (s *Slot) Count() {
	s.pool.mutex.Lock()
	defer s.pool.mutex.Unlock()
	s.count(!s.released)
}

// Release ends the work. It may be called more than once.
func (s *Slot) Release() {
	s.pool.mutex.Lock()
	defer s.pool.mutex.Unlock()
	s.released = true
	s.count(false)
}

func (s *Slot) count(counted bool) {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	switch {
	case counted && !s.counted:
		s.pool.free--
	case !counted && s.counted:
		s.pool.free++
	}
	s.counted = counted
	s.pool.admit()
}
