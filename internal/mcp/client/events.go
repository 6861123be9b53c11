package client

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"strconv"
	"time"
)

var byteOrderMark = []byte("\uFEFF")

type event struct {
	name string
	data []byte
}

// eventReader reads Server-Sent Events.
type eventReader struct {
	lines         *bufio.Scanner
	maxEventBytes int
	// searched is how much of the unfinished line is known to hold no line break.
	searched int
	afterCR  bool
	position *streamPosition
}

// streamPosition is where, and after what pause, a stream may be resumed.
type streamPosition struct {
	lastID string
	retry  time.Duration
}

func newEventReader(stream io.Reader, maxEventBytes int) *eventReader {
	r := &eventReader{lines: bufio.NewScanner(stream), maxEventBytes: maxEventBytes, position: &streamPosition{}}
	r.lines.Buffer(make([]byte, 0, 512), maxEventBytes+2)
	r.lines.Split(r.splitLine)
	return r
}

// splitLine ends lines at LF, CRLF or CR, without waiting for what follows a CR.
func (r *eventReader) splitLine(data []byte, atEOF bool) (int, []byte, error) {
	start := 0
	if r.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := min(max(start, r.searched), len(data)) // at the end of the stream, the scanner drops what is left
	if i := bytes.IndexAny(data[from:], "\r\n"); i >= 0 {
		end := from + i
		r.searched, r.afterCR = 0, data[end] == '\r'
		return end + 1, data[start:end], nil
	}
	if atEOF && len(data) > start {
		r.searched = 0
		return len(data), data[start:], nil
	}
	r.searched = len(data)
	return 0, nil, nil
}

// next returns the next event that has data, or io.EOF.
func (r *eventReader) next() (event, error) {
	var current event
	id := r.position.lastID
	for r.lines.Scan() {
		line := bytes.TrimPrefix(r.lines.Bytes(), byteOrderMark)
		if len(line) == 0 {
			r.position.lastID = id // only now, or an event that was cut short would be skipped
			if len(current.data) > 0 {
				return current, nil
			}
			current = event{}
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			current.name = string(value)
		case "id":
			id = string(value)
		case "retry":
			if milliseconds, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				r.position.retry = time.Duration(milliseconds) * time.Millisecond
			}
		case "data":
			if len(current.data) > 0 {
				current.data = append(current.data, '\n')
			}
			current.data = append(current.data, value...)
			if len(current.data) > r.maxEventBytes {
				return event{}, bufio.ErrTooLong
			}
		}
	}
	if r.lines.Err() == nil && len(current.data) > 0 {
		return current, nil // the stream ended without the last blank line
	}
	return event{}, cmp.Or(r.lines.Err(), io.EOF)
}
