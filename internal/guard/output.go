package guard

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// output is the body of a reply. It holds back a list, so that one which turns out to be unusable can
// still be answered with an error. If the budget has no room for that, it passes the list on as it comes.
type output struct {
	// send takes the next bytes for the caller.
	send  func([]byte) error
	share share
	// holds counts the reasons to hold back.
	holds int
	// hasSent is true once a part of the current message has gone out.
	hasSent bool
	// err is that of the first send that failed.
	err error

	// The held bytes are the pieces, and then the tail. Every second piece is a definition that all callers share.
	pieces [][]byte
	tail   []byte
	size   int
}

func sendToNobody([]byte) error { return nil }

// write keeps no reference to p.
func (o *output) write(p []byte) {
	if o.holds == 0 && o.size+len(p) > freeBytes {
		o.flush()
		o.pass(p)
		return
	}
	o.tail = append(o.tail, p...)
	o.count(len(p))
}

// refer takes bytes that never change.
func (o *output) refer(p []byte) {
	o.pieces = append(o.pieces, o.tail, p)
	o.tail = o.tail[len(o.tail):]
	o.count(len(p))
}

func (o *output) count(bytes int) {
	o.size += bytes
	if lacking := o.size - stepBytes - o.share.held; lacking > 0 && !o.share.tryTake(lacking+stepBytes) {
		o.flush()
	}
}

// flush sends what is held, in writes of a good size.
func (o *output) flush() {
	if len(o.pieces) == 0 {
		o.pass(o.tail)
	} else {
		pool := buffers
		if o.share.held >= bulkBytes/4 {
			pool = bulkBuffers
		}
		buffer := pool.Get()
		defer pool.Put(buffer)
		joined := buffer[:0]
		for _, piece := range append(o.pieces, o.tail) {
			if len(joined)+len(piece) > cap(joined) {
				o.pass(joined)
				joined = joined[:0]
			}
			if len(piece) > cap(joined) {
				o.pass(piece)
			} else {
				joined = append(joined, piece...)
			}
		}
		o.pass(joined)
	}
	o.discard()
}

func (o *output) pass(p []byte) {
	if len(p) > 0 && o.err == nil {
		o.hasSent = true
		o.err = o.send(p)
	}
}

// endMessage sends what is held, and starts the next message.
func (o *output) endMessage() {
	o.flush()
	o.hasSent = false
}

// isJSON reports whether what is held is valid. The definitions in it are known to be.
func (o *output) isJSON() bool {
	var outline jsontext.Value
	for i := 0; i < len(o.pieces); i += 2 {
		outline = append(append(outline, o.pieces[i]...), '0')
	}
	outline = bytes.TrimPrefix(append(outline, o.tail...), []byte("\uFEFF"))
	return outline.IsValid(canonical.Lenient...)
}

// discard drops what is held.
func (o *output) discard() {
	o.pieces, o.tail, o.size = nil, nil, 0
	o.share.release()
}
