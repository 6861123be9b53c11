package runner

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
)

// readers are listings that share a budget, and know how much they hold together.
type readers struct {
	*testing.T
	budget     *budget
	held, peak atomic.Int64
	running    sync.WaitGroup
}

func withReaders(t *testing.T, test func(*readers)) {
	synctest.Test(t, func(t *testing.T) {
		r := &readers{T: t, budget: newBudget(listingBudget)}
		test(r)
		r.running.Wait()
		time.Sleep(stallPatience)
		if r.budget.used != 0 || len(r.budget.claims) > 0 || r.budget.overdrawn != nil {
			t.Errorf("%d bytes and %d claims are left", r.budget.used, len(r.budget.claims))
		}
	})
}

const piece = 32 << 10

// read takes in a list, a piece every millisecond, and then stalls for a time. It returns false if it was evicted.
func (r *readers) read(size int, stall time.Duration) bool {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	c := r.budget.open(backend.PriorityNew)
	defer c.close()
	c.onEvict(cancel)
	for read := 0; read < size; read += piece {
		if c.reserve(ctx, piece) != nil {
			return false
		}
		held := r.held.Add(piece)
		defer r.held.Add(-piece)
		for peak := r.peak.Load(); held > peak && !r.peak.CompareAndSwap(peak, held); {
			peak = r.peak.Load()
		}
		time.Sleep(time.Millisecond)
	}
	select {
	case <-time.After(stall):
	case <-ctx.Done():
		return false
	}
	c.stopReading()
	time.Sleep(100 * time.Millisecond) // judging and publishing
	return true
}

func TestListingsOfAnySizeShareOneBudget(t *testing.T) {
	for size, count := range map[int]int{96 << 10: 1500, 478 << 10: 700, 31 << 20: 12} {
		withReaders(t, func(r *readers) {
			for range count {
				r.running.Go(func() {
					if !r.read(size, 0) {
						r.Errorf("a healthy listing of %d bytes was evicted", size)
					}
				})
			}
			r.running.Wait()
			if peak := r.peak.Load(); peak > int64(listingBudget+smallReserve+size+piece) {
				r.Errorf("%d listings of %d bytes held %d MiB", count, size, peak>>20)
			}
		})
	}
}

func TestStalledListingsMakeWay(t *testing.T) {
	for _, after := range []time.Duration{time.Millisecond, 10 * time.Second} {
		withReaders(t, func(r *readers) {
			for range 40 {
				r.running.Go(func() { r.read(2400<<10, 5*time.Minute) })
			}
			time.Sleep(after)
			for _, c := range []struct {
				size   int
				within time.Duration
			}{{64 << 10, time.Second}, {9 << 20, 10 * time.Second}} {
				started := time.Now()
				if !r.read(c.size, 0) || time.Since(started) > c.within {
					r.Errorf("%d bytes, after %s, took %s", c.size, after, time.Since(started))
				}
			}
		})
	}
}

func TestSlowListingIsLeftAloneWhileNobodyWaits(t *testing.T) {
	withReaders(t, func(r *readers) {
		if !r.read(31<<20, time.Minute) {
			r.Error("it was evicted")
		}
	})
}

func TestSlowDecodingIsNoStall(t *testing.T) {
	withReaders(t, func(r *readers) {
		ctx, evict := context.WithCancel(r.Context())
		c := r.budget.open(backend.PriorityNew)
		c.onEvict(evict)
		if err := c.reserve(ctx, listingBudget); err != nil {
			r.Fatal(err)
		}
		// The first overdraws the budget and keeps it, so the second has to wait.
		other := r.budget.open(backend.PriorityNew)
		defer other.close()
		if err := other.reserve(ctx, listingBudget); err != nil {
			r.Fatal(err)
		}
		r.running.Go(func() { r.read(1<<20, 0) })

		done := c.decode()
		time.Sleep(time.Minute)
		done()
		time.Sleep(stallPatience / 2)
		if ctx.Err() != nil {
			r.Error("it was evicted for the operator's own work")
		}
		time.Sleep(stallPatience)
		if ctx.Err() == nil {
			r.Error("it was not evicted when its next page stalled")
		}
		c.close()
	})
}
