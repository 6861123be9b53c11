package runner

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
)

// line starts work at each priority, and returns what has been admitted so far.
func line(t *testing.T, pool *limiter, priorities ...backend.Priority) func() []*slot {
	arrivals := make(chan *slot, len(priorities))
	for _, priority := range priorities {
		go func() {
			if slot, err := pool.acquire(t.Context(), priority); err == nil {
				arrivals <- slot
			}
		}()
		synctest.Wait()
	}
	var admitted []*slot
	return func() []*slot {
		for synctest.Wait(); len(arrivals) > 0; {
			admitted = append(admitted, <-arrivals)
		}
		return admitted
	}
}

func TestHigherPriorityGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admitted := line(t, newLimiter(1), 0, -1, 5, 0, 9)
		var order []backend.Priority
		for i := range 5 {
			if len(admitted()) != i+1 {
				t.Fatalf("%d are admitted, want %d", len(admitted()), i+1)
			}
			order = append(order, admitted()[i].priority)
			admitted()[i].release()
			admitted()[i].release()
		}
		if !slices.Equal(order, []backend.Priority{0, 9, 5, 0, -1}) {
			t.Errorf("got %v", order)
		}
	})
}

func TestSlowBackendGivesWayButItsResultCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admitted := line(t, newLimiter(1), 0, 0, 0)
		expect := func(count int) {
			t.Helper()
			if time.Sleep(time.Minute); len(admitted()) != count {
				t.Fatalf("%d are admitted, want %d", len(admitted()), count)
			}
		}
		slow := admitted()[0]
		slow.countFor(time.Second)
		slow.count() // it answered in time
		expect(1)
		slow.countFor(time.Second)
		expect(2)
		slow.count()
		admitted()[1].release()
		expect(2)
		slow.release()
		expect(3)
	})
}

func TestCancelledWaiterTakesNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newLimiter(1)
		admitted := line(t, pool, 0, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := pool.acquire(ctx, 9); err == nil {
			t.Fatal("got a slot that is taken")
		}
		if admitted()[0].release(); len(admitted()) != 2 {
			t.Error("the slot was lost")
		}
	})
}
