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
// Each use may fill only a part of the budget. So what can do without never holds up what cannot, and neither
// lists nor large bodies hold up a smaller body.
type budget struct {
	size int

	mutex   sync.Mutex
	used    int
	waiting []*claim
	// overdrawn has, for each use, the one share that may grow past the limit.
	// Otherwise shares that are half grown could fill the budget, and wait for each other.
	overdrawn [uses]*share
}

// use is what a share is for.
type use int

const (
	// forBody and forDefinition wait for their bytes.
	forBody use = iota
	forDefinition
	// forHoldingBack and forSpeed do without.
	forHoldingBack
	forSpeed
	uses
)

// limit returns how full the budget may be once a share has grown to a size.
func (b *budget) limit(u use, size int) int {
	switch u {
	case forSpeed:
		return b.size / 8
	case forHoldingBack:
		return b.size / 2
	case forDefinition:
		return b.size / 4 * 3
	default:
		return b.size - 2*size
	}
}

// share is what one body or list holds.
type share struct {
	budget *budget
	use    use
	held   int
}

func (b *budget) share(u use) share { return share{budget: b, use: u} }

// claim is a share's wait for more bytes.
type claim struct {
	share   *share
	bytes   int
	granted chan struct{}
}

// memoryTimeout is how long a claim waits.
const memoryTimeout = 30 * time.Second

var errNoMemory = errors.New("the guard's memory for messages has been full for the limit of 30 seconds")

// tryTake is for a use that can do without.
func (s *share) tryTake(bytes int) bool {
	b := s.budget
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.used+bytes > b.limit(s.use, s.held+bytes) {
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
	s := c.share
	used, overdrawn := b.used, b.overdrawn[s.use]
	if overdrawn != nil {
		used -= overdrawn.held // or it would take the room of smaller ones
	}
	if overdrawn != s && used+c.bytes > b.limit(s.use, s.held+c.bytes) {
		if overdrawn != nil {
			return false
		}
		b.overdrawn[s.use] = s
	}
	b.used += c.bytes
	s.held += c.bytes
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
	if b.overdrawn[s.use] == s {
		b.overdrawn[s.use] = nil
	}
	b.waiting = slices.DeleteFunc(b.waiting, b.grant)
}

func (s *share) holdsUpOthers() bool {
	s.budget.mutex.Lock()
	defer s.budget.mutex.Unlock()
	return s.held > 0 && len(s.budget.waiting) > 0
}

// grow returns the buffer with room for a size, or for a multiple of what it had, up to a limit.
// Its first bytes are free, like the buffers of its connection.
func (s *share) grow(ctx context.Context, buffer []byte, size, factor, limit int) ([]byte, error) {
	if size <= cap(buffer) {
		return buffer, nil
	}
	size = min(max(size, factor*cap(buffer)), limit)
	if size > freeBytes {
		if err := s.take(ctx, size-s.held); err != nil {
			return buffer, err
		}
	}
	return append(make([]byte, 0, size), buffer...), nil
}

const freeBytes = 8 << 10
