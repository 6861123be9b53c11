package guard

import (
	"bytes"
	"errors"
	"io"
)

// eventFilter passes Server-Sent Events on as their bytes arrive, with the data of each going through a listScanner.
type eventFilter struct {
	out     io.Writer
	scanner listScanner
	// rewriteEndpoint gets the endpoint that an HTTP+SSE server announces, and returns the one to pass on.
	rewriteEndpoint func(string) string

	hasBegun, hasSentData bool
	// isBareJSON holds for a server that labels plain JSON as a stream. Some clients read that.
	isBareJSON bool
	// kind is that of the current line, and head is its start, while that does not tell the kind yet.
	kind lineKind
	head []byte
	// value collects that of an event or endpoint line.
	value []byte
	// afterCR holds if the last byte ended a line, and an LF may still belong to it. wroteEnd holds if that end was passed on.
	afterCR, wroteEnd bool
	inEvent           bool
	isEndpointEvent   bool
	// postponed holds the lines, such as id, that stood between the lines of a list.
	postponed []byte
}

type lineKind int

const (
	unknownLine lineKind = iota
	dataLine
	endpointLine
	nameLine
	otherLine
)

// Bounds on what is kept of lines that are not data.
const maxHeadBytes, maxValueBytes = 16, 8 << 10

var errLongLine = errors.New("a line of the server's stream is too long")

func newEventFilter(out io.Writer, filter func([]byte) ([]byte, error), rewriteEndpoint func(string) string) *eventFilter {
	return &eventFilter{out: out, scanner: listScanner{out: out, filter: filter}, rewriteEndpoint: rewriteEndpoint}
}

func (f *eventFilter) isBetweenEvents() bool {
	return !f.inEvent && !f.isBareJSON && f.kind == unknownLine && len(f.head) == 0
}

func (f *eventFilter) write(p []byte) error {
	if text := bytes.TrimLeft(p, " \t\r\n\uFEFF"); !f.hasBegun && len(text) > 0 {
		f.hasBegun, f.isBareJSON = true, len(f.head) == 0 && (text[0] == '{' || text[0] == '[')
	}
	if f.isBareJSON {
		return f.scanner.write(p)
	}
	for len(p) > 0 {
		if f.afterCR && p[0] == '\n' {
			if f.wroteEnd {
				if _, err := f.out.Write(p[:1]); err != nil {
					return err
				}
			}
			f.afterCR, p = false, p[1:]
			continue
		}
		end := lineEnd(p)
		f.afterCR = false
		if err := f.writeText(p[:end]); err != nil || end == len(p) {
			return err
		}
		if err := f.endLine(p[end : end+1]); err != nil {
			return err
		}
		f.afterCR, p = p[end] == '\r', p[end+1:]
	}
	return nil
}

// lineEnd returns the index of the first CR or LF, or the length of p. It is much faster than bytes.IndexAny.
func lineEnd(p []byte) int {
	line, _, _ := bytes.Cut(p, []byte{'\n'})
	line, _, _ = bytes.Cut(line, []byte{'\r'})
	return len(line)
}

// writeText takes a part of a line.
func (f *eventFilter) writeText(text []byte) error {
	if f.kind == unknownLine {
		length := min(len(text), maxHeadBytes-len(f.head))
		colon := bytes.IndexByte(text[:length], ':')
		if colon >= 0 {
			length = colon + 1
		}
		f.head, text = append(f.head, text[:length]...), text[length:]
		if colon < 0 && len(f.head) < maxHeadBytes {
			return nil
		}
		if err := f.beginLine(); err != nil {
			return err
		}
	}

	switch f.kind {
	case dataLine:
		f.hasSentData = f.hasSentData || len(bytes.TrimSpace(text)) > 0
		return f.scanner.write(text)
	case endpointLine, nameLine:
		f.value = append(f.value, text...)
		if len(f.value) > maxValueBytes {
			return errLongLine
		}
	}
	if f.kind == endpointLine {
		return nil
	}
	return f.pass(text)
}

// beginLine tells the kind of a line from its head.
func (f *eventFilter) beginLine() error {
	head := f.head
	f.head, f.value = f.head[:0], nil
	if err := f.passPostponed(); err != nil {
		return err
	}
	// Some clients take a field's name with spaces around it.
	field := string(bytes.Trim(head, " \t:\uFEFF"))
	isComment := head[0] == ':'
	f.inEvent = f.inEvent || !isComment
	switch {
	case field == "data" && f.isEndpointEvent:
		f.kind = endpointLine
	case field == "data":
		f.kind = dataLine
	case field == "event":
		f.kind = nameLine
	default:
		f.kind = otherLine
	}
	if f.kind == dataLine && f.scanner.isHolding {
		return nil // the filtered list goes out as one line
	}
	return f.pass(head)
}

func (f *eventFilter) endLine(end []byte) error {
	if f.kind == unknownLine && len(f.head) == 0 {
		return f.endEvent(end)
	}
	if f.kind == unknownLine {
		if err := f.beginLine(); err != nil {
			return err
		}
	}
	kind := f.kind
	f.kind, f.wroteEnd = unknownLine, !f.scanner.isHolding
	switch {
	case kind == dataLine && f.scanner.isHolding:
		return f.scanner.write([]byte{' '})
	case kind == nameLine:
		f.isEndpointEvent = string(bytes.TrimSpace(f.value)) == "endpoint"
	case kind == endpointLine:
		announced := string(bytes.TrimSpace(f.value))
		if !bytes.ContainsAny(f.value, "{}") { // a client that ignores the names of events must not find a message here
			if err := f.pass([]byte(" " + f.rewriteEndpoint(announced))); err != nil {
				return err
			}
		}
	}
	return f.pass(end)
}

func (f *eventFilter) endEvent(end []byte) error {
	if f.scanner.isHolding { // the list was cut short, and none of it goes out
		f.postponed = append([]byte{'\n'}, f.postponed...)
	}
	f.scanner.reset()
	f.inEvent, f.isEndpointEvent, f.wroteEnd = false, false, true
	if err := f.passPostponed(); err != nil {
		return err
	}
	return f.pass(end)
}

// pass writes what is not data, or postpones it while the line of a list is open.
func (f *eventFilter) pass(text []byte) error {
	if !f.scanner.isHolding {
		_, err := f.out.Write(text)
		return err
	}
	if len(f.postponed)+len(text) > maxValueBytes {
		return errLongLine
	}
	f.postponed = append(f.postponed, bytes.ReplaceAll(text, []byte{'\r'}, []byte{'\n'})...)
	return nil
}

func (f *eventFilter) passPostponed() error {
	if len(f.postponed) == 0 || f.scanner.isHolding {
		return nil
	}
	_, err := f.out.Write(f.postponed)
	f.postponed = nil
	return err
}
