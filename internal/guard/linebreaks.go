package guard

import (
	"bytes"
	"slices"
)

// otherLineBreaks are those of Python's splitlines, at which older versions of httpx-sse end a line of a stream.
// JSON has no place for the control characters, and the escapes mean the same in a JSON string.
var otherLineBreaks = [...]struct{ text, replacement []byte }{
	{[]byte("\v"), []byte(" ")}, {[]byte("\f"), []byte(" ")},
	{[]byte("\x1c"), []byte(" ")}, {[]byte("\x1d"), []byte(" ")}, {[]byte("\x1e"), []byte(" ")},
	{[]byte("\u0085"), []byte(`\u0085`)}, {[]byte("\u2028"), []byte(`\u2028`)}, {[]byte("\u2029"), []byte(`\u2029`)},
}

// lineBreakEscaper replaces otherLineBreaks in a text that comes in pieces.
type lineBreakEscaper struct {
	// partial is the end of the last piece, if one of them may start there.
	partial []byte
}

func (e *lineBreakEscaper) escape(p []byte) []byte {
	if len(e.partial) > 0 {
		p = slices.Concat(e.partial, p)
	}
	e.partial = nil
	for _, start := range [...]string{"\xc2", "\xe2", "\xe2\x80"} {
		if rest, isCut := bytes.CutSuffix(p, []byte(start)); isCut {
			p, e.partial = rest, []byte(start)
			break
		}
	}
	for _, lineBreak := range otherLineBreaks {
		if bytes.Contains(p, lineBreak.text) {
			p = bytes.ReplaceAll(p, lineBreak.text, lineBreak.replacement)
		}
	}
	return p
}
