package guard

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// budget bounds the bytes that all requests and replies hold. Each has a share of it, which grows as bytes arrive.
//
// The less a use needs, the more of the budget it may fill. So lists, which can do without, never hold up a
// body, and large bodies never hold up a usual one.
type budget struct {
	size int

	mutex   sync.Mutex
	used    int
	waiting []*claim
	// overdrawn is the one share that may grow past the limit.
	// Otherwise shares that are half grown could fill the budget, and wait for each other.
	overdrawn *share
}

// share is what one body or list holds. Its zero value needs only a budget.
type share struct {
	budget *budget
	held   int
}

// claim is a share's wait for more bytes.
type claim struct {
	share   *share
	bytes   int
	granted chan struct{}
}

const (
	// usualShareBytes is the most that a share holds and still may use the last quarter of the budget.
	usualShareBytes = 1 << 20
	// memoryTimeout is how long a claim waits.
	memoryTimeout = 30 * time.Second
)

var errNoMemory = errors.New("the guard's memory for messages has been full for the limit of 30 seconds")

// tryTake is for a use that can do without.
func (s *share) tryTake(bytes int) bool {
	b := s.budget
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.used+bytes > b.size/2 {
		return false
	}
	b.used += bytes
	s.held += bytes
	return true
}

// take waits until the share can grow.
func (s *share) take(ctx context.Context, bytes int) error {
	b, c := s.budget, &claim{share: s, bytes: bytes, granted: make(chan struct{})}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.grant(c) {
		return nil
	}
	b.waiting = append(b.waiting, c)

	b.mutex.Unlock()
	ctx, cancel := context.WithTimeout(ctx, memoryTimeout)
	defer cancel()
	select {
	case <-c.granted:
	case <-ctx.Done():
	}
	b.mutex.Lock()

	place := slices.Index(b.waiting, c)
	if place < 0 {
		return nil
	}
	b.waiting = slices.Delete(b.waiting, place, place+1)
	return errNoMemory
}

// grant is called with the mutex held.
func (b *budget) grant(c *claim) bool {
	limit := b.size
	if c.share.held+c.bytes > usualShareBytes {
		limit = b.size / 4 * 3
	}
	if b.used+c.bytes > limit {
		if b.overdrawn != nil && b.overdrawn != c.share {
			return false
		}
		b.overdrawn = c.share
	}
	b.used += c.bytes
	c.share.held += c.bytes
	close(c.granted)
	return true
}

// release gives all of the share back. It may then grow again.
func (s *share) release() {
	if s.held == 0 {
		return
	}
	b := s.budget
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.used -= s.held
	s.held = 0
	if b.overdrawn == s {
		b.overdrawn = nil
	}
	b.waiting = slices.DeleteFunc(b.waiting, b.grant)
}

func (b *budget) hasWaiters() bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return len(b.waiting) > 0
}

// grow returns the buffer with room for a size, or for eight times what it had, up to a limit.
// Its first bytes are free, like the buffers of its connection.
func (s *share) grow(ctx context.Context, buffer []byte, size, limit int) ([]byte, error) {
	if size <= cap(buffer) {
		return buffer, nil
	}
	size = min(max(size, 8*cap(buffer)), limit)
	if size > freeBytes {
		if err := s.take(ctx, size-s.held); err != nil {
			return buffer, err
		}
	}
	return append(make([]byte, 0, size), buffer...), nil
}

const freeBytes = 8 << 10
