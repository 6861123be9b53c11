package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// These count bytes of replies. Judging and encoding them takes about three times as much.
const (
	listingBudget = 48 << 20
	// Listings up to smallListing may use smallReserve on top, so that large ones do not hold up usual ones.
	smallListing, smallReserve = 128 << 10, 16 << 20
	// A listing that holds over minEvictable, and has not grown by a quarter in stallPatience, may have to make way.
	minEvictable  = 16 << 10
	stallPatience = 2 * time.Second
	reviewEvery   = 100 * time.Millisecond
)

var errEvicted = failure.New(failure.Timeout,
	"The server stalled in the middle of its list while other backends waited for memory, "+
		"so the listing was cancelled. Check the server and the network in between.")

// budget bounds the memory that all listings hold, from their first byte until they are published.
type budget struct {
	mutex       sync.Mutex
	limit, used int
	// claims are sorted by falling priority, then by age.
	claims []*claim
	// overdrawn may grow to the limit of one listing, and is not counted in used.
	// Without it, half-read listings could wait on each other for ever.
	overdrawn *claim
	// review looks for stalled claims while some wait.
	review *time.Timer
}

// claim is one listing's part of the budget.
type claim struct {
	budget   *budget
	priority backend.Priority
	// read belongs to the listing's goroutine. The budget's mutex guards the rest.
	read, held, wanted int
	granted            chan struct{}
	grewAt             time.Time
	isDecoding         bool
	// decoded is the time spent on decoding replies since grewAt.
	decoded time.Duration
	// evict is nil once the replies are in.
	evict   func()
	evicted bool
}

func newBudget(limit int) *budget { return &budget{limit: limit} }

// open returns a claim that holds nothing, so that a backend that hangs costs nothing.
func (b *budget) open(priority backend.Priority) *claim {
	return &claim{budget: b, priority: priority}
}

// onEvict sets how to end the listing. It must not block.
func (c *claim) onEvict(evict func()) {
	c.budget.mutex.Lock()
	defer c.budget.mutex.Unlock()
	c.evict = evict
}

func (c *claim) stopReading() { c.onEvict(nil) }

// decode stops the claim's clock until done is called.
// An operator that is short of CPU must not take its own work for a stalled server.
func (c *claim) decode() (done func()) {
	c.budget.mutex.Lock()
	defer c.budget.mutex.Unlock()
	started := time.Now()
	c.isDecoding = true
	return func() {
		c.budget.mutex.Lock()
		defer c.budget.mutex.Unlock()
		c.isDecoding = false
		c.decoded += time.Since(started)
	}
}

func (c *claim) isStalled() bool {
	waitsForServer := c.evict != nil && c.wanted == 0 && !c.isDecoding
	return waitsForServer && time.Since(c.grewAt)-c.decoded >= stallPatience
}

// reserve waits until the claim covers that many more bytes.
func (c *claim) reserve(ctx context.Context, bytes int) error {
	b := c.budget
	c.read += bytes
	b.mutex.Lock()
	if c.read <= c.held {
		b.mutex.Unlock()
		return nil
	}
	if !slices.Contains(b.claims, c) {
		behind := len(b.claims)
		for behind > 0 && b.claims[behind-1].priority < c.priority {
			behind--
		}
		b.claims = slices.Insert(b.claims, behind, c)
	}
	granted := make(chan struct{})
	c.wanted, c.granted = max(c.read-c.held, c.held/4), granted
	b.dispatch()
	b.mutex.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// close gives everything back. It may be called more than once.
func (c *claim) close() {
	b := c.budget
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.overdrawn == c {
		b.overdrawn = nil
	} else {
		b.used -= c.held
	}
	c.held = 0
	b.claims = slices.DeleteFunc(b.claims, func(other *claim) bool { return other == c })
	b.dispatch()
}

// dispatch grants what fits, in order. It leaves room for earlier listings that are still
// growing to double, or what is free would be spread over many, and none could finish.
func (b *budget) dispatch() {
	blocked, promised := false, 0
	for _, c := range b.claims {
		if c.wanted == 0 {
			if c != b.overdrawn && c.evict != nil && time.Since(c.grewAt) < reviewEvery {
				promised += c.held
			}
			continue
		}
		isSmall := c.held+c.wanted <= smallListing
		fits := !blocked && b.used+promised+c.wanted <= b.limit || isSmall && b.used+c.wanted <= b.limit+smallReserve
		if !fits && b.overdrawn == nil {
			b.overdrawn = c
			b.used -= c.held
		}
		switch {
		case b.overdrawn == c:
		case fits:
			b.used += c.wanted
			promised += c.held
		default:
			blocked = true
			continue
		}
		c.held, c.wanted = c.held+c.wanted, 0
		c.grewAt, c.decoded = time.Now(), 0
		close(c.granted)
	}
	if blocked {
		b.evictOne()
	}
}

// evictOne ends the largest stalled listing. When that closes its claim, the next is looked for, if any still wait.
func (b *budget) evictOne() {
	var largest *claim
	for _, c := range b.claims {
		if c.evicted {
			return
		}
		if c.isStalled() && c.held > minEvictable && (largest == nil || c.held > largest.held) {
			largest = c
		}
	}
	if largest != nil {
		largest.evicted = true
		largest.evict()
	} else if b.review == nil {
		b.review = time.AfterFunc(reviewEvery, func() {
			b.mutex.Lock()
			defer b.mutex.Unlock()
			b.review = nil
			b.dispatch()
		})
	}
}
