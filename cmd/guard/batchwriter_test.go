package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type recorder struct{ writes []string }

func (r *recorder) Write(p []byte) (int, error) {
	r.writes = append(r.writes, string(p))
	return len(p), nil
}

func TestBatchWriterWritesWholeLinesAndLosesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, line := &recorder{}, strings.Repeat("x", 299)+"\n"
		w := newBatchWriter(out)
		for range 20 {
			_, _ = w.Write([]byte(line))
		}
		time.Sleep(flushDelay)
		synctest.Wait()
		if len(out.writes) != 2 || out.writes[0] != strings.Repeat(line, 13) ||
			out.writes[1] != strings.Repeat(line, 7) {
			t.Errorf("got %d writes: %q", len(out.writes), out.writes)
		}
	})
}
