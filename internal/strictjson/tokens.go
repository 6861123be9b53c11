package strictjson

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
)

// The functions that skip something take its place, and return the place after it, or failed.
const failed = math.MaxInt

// byteAt returns 0 past the end, where no token starts.
func byteAt(text []byte, at int) byte {
	if uint(at) < uint(len(text)) {
		return text[at]
	}
	return 0
}

func skipSpace(text []byte, at int) int {
	for uint(at) < uint(len(text)) && text[at] <= ' ' && isSpace[text[at]] {
		at++
	}
	return at
}

var isSpace = [256]bool{' ': true, '\t': true, '\n': true, '\r': true}

// skipPlain goes through a string eight bytes at a time, up to a quote, a backslash or a control character.
// It stops early near the end of the text.
func skipPlain(text []byte, at int) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for ; at <= len(text)-8; at += 8 {
		word := binary.LittleEndian.Uint64(text[at : at+8])
		// A subtraction sets the high bit of the first byte that is less than what is taken from it.
		// With one bit flipped, a quote comes right after the control characters.
		if found := (((word ^ 2*ones) - 0x21*ones) | ((word ^ '\\'*ones) - ones)) &^ word & highBits; found != 0 {
			return at + bits.TrailingZeros64(found)>>3
		}
	}
	return at
}

func skipRestOfString(text []byte, at int) int {
	for {
		switch b := byteAt(text, at); {
		case b == '"':
			return at + 1
		case b < ' ':
			return failed
		case b == '\\':
			at = skipPlain(text, skipEscape(text, at))
		default:
			at++
		}
	}
}

func skipEscape(text []byte, at int) int {
	switch byteAt(text, at+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return at + 2
	case 'u':
		var code [2]byte
		if length, _ := hex.Decode(code[:], text[at+2:min(at+6, len(text))]); length == len(code) {
			return at + 6
		}
	}
	return failed
}

func skipLiteral(text []byte, at int, literal string) int {
	if !bytes.HasPrefix(text[at:], []byte(literal)) {
		return failed
	}
	return at + len(literal)
}

func skipNumber(text []byte, at int) int {
	if byteAt(text, at) == '-' {
		at++
	}
	if byteAt(text, at) == '0' {
		at++
	} else {
		at = skipDigits(text, at)
	}
	if byteAt(text, at) == '.' {
		at = skipDigits(text, at+1)
	}
	if b := byteAt(text, at); b != 'e' && b != 'E' {
		return at
	}
	if sign := byteAt(text, at+1); sign == '+' || sign == '-' {
		at++
	}
	return skipDigits(text, at+1)
}

// skipDigits fails unless there is at least one.
func skipDigits(text []byte, at int) int {
	end := at
	for byteAt(text, end)-'0' <= 9 {
		end++
	}
	if end == at {
		return failed
	}
	return end
}
