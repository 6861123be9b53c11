package memlimit

import (
	"math"
	"runtime/debug"
	"testing"
)

func TestMemoryLimitLeavesHeadroom(t *testing.T) {
	for _, c := range []struct {
		container, explicit string
		want                int64
	}{{"805306368", "", 576 << 20}, {"805306368", "1GiB", math.MaxInt64}, {"", "", math.MaxInt64}} {
		t.Setenv("CONTAINER_MEMORY_LIMIT", c.container)
		t.Setenv("GOMEMLIMIT", c.explicit)
		debug.SetMemoryLimit(math.MaxInt64)
		Tune(100)
		if got := debug.SetMemoryLimit(math.MaxInt64); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
