package guard

import (
	"bytes"
	"errors"
	"slices"
)

// eventFilter passes Server-Sent Events on as their bytes arrive, with the data of each going through a messageFilter.
// Clients differ in how they read an odd stream, so it writes every event in one plain form:
// lines end in LF, unknown fields are left out, and all data is on one line.
type eventFilter struct {
	out      *output
	messages messageFilter
	// rewriteEndpoint gets the endpoint that an HTTP+SSE server announces, and returns the one to pass on.
	rewriteEndpoint func(string) string

	lineBreaks lineBreakEscaper

	hasBegun bool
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

var errLongLine = errors.New("a field of the server's event stream is over the limit of 64 KiB")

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
		// A client may read it as an event stream. Without line breaks, it holds no event.
		p = bytes.ReplaceAll(p, []byte{'\n'}, []byte{' '})
		f.messages.write(bytes.ReplaceAll(p, []byte{'\r'}, []byte{' '}))
		return nil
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
			f.beginData()
		}
	}
	if f.isStreaming {
		f.messages.write(text)
		return nil
	}
	if len(f.line)+len(f.event.postponed)+len(text) > maxLineBytes {
		return errLongLine
	}
	f.line = append(f.line, text...)
	return nil
}

func (f *eventFilter) beginData() {
	f.isStreaming = true
	if f.event.hasData {
		f.messages.write([]byte{' '})
		return
	}
	f.event.hasData = true
	f.out.write([]byte(dataField))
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
		f.passEndpoint(bytes.TrimSpace(value))
		return nil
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
	f.out.write(append(line, '\n'))
	return nil
}

// passEndpoint lets no message through, since some clients ignore the names of events.
func (f *eventFilter) passEndpoint(endpoint []byte) {
	if f.event.isEndpoint && !f.event.hasData && !bytes.ContainsAny(endpoint, "{}") {
		f.event.hasData = true
		f.out.write([]byte(dataField + " " + f.rewriteEndpoint(string(endpoint))))
	}
}

func (f *eventFilter) endEvent() error {
	replacement, err := f.messages.endMessage()
	switch {
	case err != nil:
		return err
	case replacement != nil:
		f.out.discard()
		f.out.write(replacement)
	case f.event.hasData:
		f.out.write(slices.Concat([]byte{'\n'}, f.event.postponed, []byte{'\n'}))
	default:
		f.out.write([]byte{'\n'})
	}
	f.event = event{}
	f.out.endMessage()
	return nil
}

// finish ends a last line of data. Some clients take an event that the end of the stream cuts short.
func (f *eventFilter) finish() error {
	replacement, err := f.messages.endMessage()
	switch {
	case replacement != nil:
		f.out.discard()
		f.out.write(replacement)
	case f.event.hasData && !f.isStreaming:
		f.out.write(append([]byte{'\n'}, f.event.postponed...))
	}
	return err
}

func asEvent(message []byte) []byte {
	return slices.Concat([]byte("event: message\ndata: "), message, []byte("\n\n"))
}
