package guard

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// eventFilter passes Server-Sent Events on as their bytes arrive, with the data of each going through a listScanner.
// Clients differ in how they read an odd stream, so it writes every event in one plain form:
// lines end in LF, unknown fields are left out, and all data is on one line.
type eventFilter struct {
	out     io.Writer
	scanner *listScanner
	// rewriteEndpoint gets the endpoint that an HTTP+SSE server announces, and returns the one to pass on.
	rewriteEndpoint func(string) string

	lineBreaks lineBreakEscaper

	hasBegun, hasSentData bool
	// isBareJSON holds for a server that labels plain JSON as a stream.
	isBareJSON bool
	// afterCR is true if the last byte ended a line, and an LF may still belong to it.
	afterCR bool
	// line collects the current line, unless isStreaming, which holds for the data of a message.
	line        []byte
	isStreaming bool
	event       event
}

// event is what has been read of the current event.
type event struct {
	hasFields, hasData, isEndpoint bool
	// postponed holds the fields that came after some data.
	postponed []byte
}

const dataField = "data:"

// maxLineBytes bounds the lines that are not the data of a message.
const maxLineBytes = 64 << 10

var errLongLine = errors.New("a field of the server's event stream is over 64 KiB")

func (f *eventFilter) isBetweenEvents() bool {
	return !f.isBareJSON && !f.event.hasFields && !f.event.hasData
}

func (f *eventFilter) write(p []byte) error {
	p = f.lineBreaks.escape(p)
	if !f.hasBegun {
		p = bytes.TrimLeft(p, " \t\r\n\uFEFF")
		f.hasBegun = len(p) > 0
		f.isBareJSON = f.hasBegun && (p[0] == '{' || p[0] == '[')
	}
	if f.isBareJSON {
		return f.scanner.writeAsOneLine(p)
	}
	for len(p) > 0 {
		if f.afterCR {
			p = bytes.TrimPrefix(p, []byte{'\n'})
		}
		f.afterCR = false
		end := lineEnd(p)
		if err := f.addText(p[:end]); err != nil || end == len(p) {
			return err
		}
		if err := f.endLine(); err != nil {
			return err
		}
		f.afterCR = p[end] == '\r'
		p = p[end+1:]
	}
	return nil
}

// lineEnd returns the index of the first CR or LF, or the length of p. It is much faster than bytes.IndexAny.
func lineEnd(p []byte) int {
	line, _, _ := bytes.Cut(p, []byte{'\n'})
	line, _, _ = bytes.Cut(line, []byte{'\r'})
	return len(line)
}

// addText takes a part of a line.
func (f *eventFilter) addText(text []byte) error {
	if lacking := len(dataField) - len(f.line); !f.isStreaming && lacking > 0 && lacking <= len(text) {
		f.line = append(f.line, text[:lacking]...)
		text = text[lacking:]
		if string(f.line) == dataField && !f.event.isEndpoint {
			if err := f.beginData(); err != nil {
				return err
			}
		}
	}
	if f.isStreaming {
		f.hasSentData = f.hasSentData || len(bytes.TrimSpace(text)) > 0
		return f.scanner.write(text)
	}
	if len(f.line)+len(f.event.postponed)+len(text) > maxLineBytes {
		return errLongLine
	}
	f.line = append(f.line, text...)
	return nil
}

func (f *eventFilter) beginData() error {
	f.isStreaming = true
	if f.event.hasData {
		return f.scanner.write([]byte{' '})
	}
	f.event.hasData = true
	return f.pass([]byte(dataField))
}

func (f *eventFilter) endLine() error {
	line := f.line
	f.line = f.line[:0]
	if f.isStreaming {
		f.isStreaming = false
		return nil
	}
	if len(line) == 0 {
		return f.endEvent()
	}
	switch field, value, _ := bytes.Cut(line, []byte{':'}); string(field) {
	case "data":
		return f.passEndpoint(bytes.TrimSpace(value))
	case "event":
		if !f.event.hasData {
			f.event.isEndpoint = string(bytes.TrimSpace(value)) == "endpoint"
		}
		f.event.hasFields = true
	case "id", "retry":
		f.event.hasFields = true
	case "": // a comment
	default:
		return nil
	}
	if f.event.hasData {
		f.event.postponed = append(append(f.event.postponed, line...), '\n')
		return nil
	}
	return f.pass(append(line, '\n'))
}

// passEndpoint lets no message through, since some clients ignore the names of events.
func (f *eventFilter) passEndpoint(endpoint []byte) error {
	if !f.event.isEndpoint || f.event.hasData || bytes.ContainsAny(endpoint, "{}") {
		return nil
	}
	f.event.hasData = true
	return f.pass([]byte(dataField + " " + f.rewriteEndpoint(string(endpoint))))
}

func (f *eventFilter) endEvent() error {
	if err := f.scanner.endMessage(); err != nil {
		return err
	}
	end := []byte{'\n'}
	if f.event.hasData {
		end = slices.Concat(end, f.event.postponed, end)
	}
	f.event = event{}
	return f.pass(end)
}

// newFlatFilter returns a filter for text that is not labelled as a stream, but that a client may read as one.
func newFlatFilter(scanner *listScanner) *eventFilter {
	return &eventFilter{scanner: scanner, hasBegun: true, isBareJSON: true}
}

// finish ends a last line of data. Some clients take an event that the end of the stream cuts short.
func (f *eventFilter) finish() {
	if f.event.hasData && !f.isStreaming {
		_ = f.pass(append([]byte{'\n'}, f.event.postponed...)) // the caller may have gone
	}
}

func (f *eventFilter) pass(text []byte) error {
	_, err := f.out.Write(text)
	return err
}
