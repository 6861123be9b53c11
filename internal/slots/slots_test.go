package slots

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// line starts work at each priority, and returns what has been admitted so far.
func line(t *testing.T, pool *Pool, priorities ...int) func() []*Slot {
	arrivals := make(chan *Slot, len(priorities))
	for _, priority := range priorities {
		go func() {
			if slot, err := pool.Acquire(t.Context(), priority); err == nil {
				arrivals <- slot
			}
		}()
		synctest.Wait()
	}
	var admitted []*Slot
	return func() []*Slot {
		for synctest.Wait(); len(arrivals) > 0; {
			admitted = append(admitted, <-arrivals)
		}
		return admitted
	}
}

func TestHigherPriorityGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admitted := line(t, NewPool(1), 0, -1, 5, 0, 9)
		var order []int
		for i := range 5 {
			if len(admitted()) != i+1 {
				t.Fatalf("%d are admitted, want %d", len(admitted()), i+1)
			}
			order = append(order, admitted()[i].priority)
			admitted()[i].Release()
			admitted()[i].Release()
		}
		if !slices.Equal(order, []int{0, 9, 5, 0, -1}) {
			t.Errorf("got %v", order)
		}
	})
}

func TestSlowBackendGivesWayButItsResultCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admitted := line(t, NewPool(1), 0, 0, 0)
		expect := func(count int) {
			t.Helper()
			if time.Sleep(time.Minute); len(admitted()) != count {
				t.Fatalf("%d are admitted, want %d", len(admitted()), count)
			}
		}
		slow := admitted()[0]
		slow.CountFor(time.Second)
		slow.Count() // it answered in time
		expect(1)
		slow.CountFor(time.Second)
		expect(2)
		slow.Count()
		admitted()[1].Release()
		expect(2)
		slow.Release()
		expect(3)
	})
}

func TestCancelledWaiterTakesNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(1)
		admitted := line(t, pool, 0, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := pool.Acquire(ctx, 9); err == nil {
			t.Fatal("got a slot that is taken")
		}
		if admitted()[0].Release(); len(admitted()) != 2 {
			t.Error("the slot was lost")
		}
	})
}
