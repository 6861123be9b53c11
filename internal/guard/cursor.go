package guard

import (
	"bytes"
	"encoding/binary"
)

// cursor follows the strings and brackets of JSON that comes in pieces. It keeps nothing.
// Every byte of every result passes here, so it is written for speed.
type cursor struct {
	depth               int
	inString, isEscaped bool
	// isLost is true if skipNested has stopped at a comment or a single quote.
	// These may hide brackets from a lenient parser.
	isLost bool
}

// skipString returns how many bytes belong to the string, with its closing quote.
func (c *cursor) skipString(p []byte) int {
	for from := 0; ; {
		end := len(p)
		if quote := bytes.IndexByte(p[from:], '"'); quote >= 0 {
			end = from + quote
		}
		backslashes := end - len(bytes.TrimRight(p[:end], `\`))
		isEscaped := (backslashes%2 == 1) != (c.isEscaped && backslashes == end)
		switch {
		case end == len(p):
			c.isEscaped = isEscaped
			return end
		case !isEscaped:
			c.inString, c.isEscaped = false, false
			return end + 1
		}
		from = skipEscapedQuotes(p, end+1)
	}
}

// skipEscapedQuotes goes through JSON inside a string eight bytes at a time.
// It stops before a quote that does not follow exactly one backslash.
func skipEscapedQuotes(p []byte, at int) int {
	for ; at >= 2 && at+8 <= len(p); at += 8 {
		window := p[at-2 : at+8]
		quotes := matches(wordAt(window[2:]), '"')
		escaped := matches(wordAt(window[1:]), '\\') &^ matches(wordAt(window), '\\')
		if quotes&^escaped != 0 {
			break
		}
	}
	return at
}

// The functions of this file look at eight bytes at a time, as one word.
func wordAt(p []byte) uint64 { return binary.LittleEndian.Uint64(p) }

const ones, lowBits, highBits = 0x0101010101010101, 0x7f * ones, 0x80 * ones

// matches has the high bit set in each byte of a word that is b, which must be ASCII.
func matches(word, b uint64) uint64 { return ^(((word&lowBits ^ ones*b) + lowBits) | word) & highBits }

// hasZero is cheaper than matches, where the place of a byte does not matter.
func hasZero(word uint64) bool { return (word-ones)&^word&highBits != 0 }

// count returns how many bytes have matched.
func count(matched uint64) int { return int(matched >> 7 * ones >> 56) }

// skipNested returns how many bytes it takes until the depth has fallen to floor, or else the length of p.
// It also returns when the cursor gets lost.
func (c *cursor) skipNested(p []byte, floor int) (at int) {
	// Between blocks, a long string gets a faster way.
	const blockBytes = 512
	for c.isLost = false; at < len(p) && c.depth > floor && !c.isLost; {
		if c.inString {
			at += c.skipString(p[at:])
		}
		at += c.skipWords(p[at:min(at+blockBytes, len(p))], floor)
		at += c.skipBytes(p[at:min(at+8, len(p))], floor)
	}
	return at
}

// skipWords stops before a word that has a backslash, or in which the cursor may get lost or the depth may fall to
// floor. It starts outside a string.
func (c *cursor) skipWords(p []byte, floor int) int {
	rest, _, _ := bytes.Cut(p, []byte{'\\'})
	length, open := len(rest), c.depth-floor
	// inString has all bits set, or none.
	var inString int64
	for ; len(rest) > 8; rest = rest[8:] {
		word := wordAt(rest)
		// The product adds up the quotes up to each byte.
		quoted := int64(matches(word, '"')*ones) ^ inString //nolint:gosec // these are bits
		// Square brackets differ from braces in one bit. Setting the high bit keeps a byte from matching.
		folded := word | 0x20*ones | uint64(quoted)&highBits //nolint:gosec // as above
		closed := count(matches(folded, '}'))
		// Apart from two bits, a slash is the same as #, ' and +.
		if closed >= open || hasZero((folded|0x0c*ones)^'/'*ones) {
			break
		}
		open += count(matches(folded, '{')) - closed
		inString = quoted >> 63
	}
	c.depth, c.inString = floor+open, c.inString || inString != 0
	return length - len(rest)
}

// skipBytes stops at the start of a string.
func (c *cursor) skipBytes(p []byte, floor int) (at int) {
	for ; at < len(p) && c.depth > floor && !c.inString && !c.isLost; at++ {
		switch p[at] {
		case '"':
			c.inString = true
		case '{', '[':
			c.depth++
		case '}', ']':
			c.depth--
		case '/', '#', '\'':
			c.isLost = true
		}
	}
	return at
}
