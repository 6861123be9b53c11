package main

import (
	"io"
	"sync"
	"time"
)

// A line waits this long at most, or until this much has gathered. A pipe takes 4 KiB in one piece, so no other
// output of the process can cut into a line.
const flushDelay, batchBytes = 100 * time.Millisecond, 4 << 10

// batchWriter joins lines into larger writes, since a write for each would slow small calls.
// It drops none: if its output stalls, so do its callers.
type batchWriter struct {
	out   io.Writer
	mutex sync.Mutex
	batch []byte
	timer *time.Timer
}

func newBatchWriter(out io.Writer) *batchWriter {
	w := &batchWriter{out: out}
	w.timer = time.AfterFunc(flushDelay, w.flush)
	return w
}

func (w *batchWriter) Write(line []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if len(w.batch)+len(line) > batchBytes {
		w.writeBatch()
	}
	if len(w.batch) == 0 {
		w.timer.Reset(flushDelay)
	}
	w.batch = append(w.batch, line...)
	return len(line), nil
}

func (w *batchWriter) flush() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.writeBatch()
}

func (w *batchWriter) writeBatch() {
	if len(w.batch) > 0 {
		_, _ = w.out.Write(w.batch) // there is nowhere else to report it
	}
	w.batch = w.batch[:0]
}
