package safetext

import (
	"encoding/hex"
	"html"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// layer is a text with its escapes undone some number of times.
type layer struct {
	text string
	// origins holds, for each byte of text and for its end, the offset in the first layer. It is nil in that layer.
	origins []int
}

func (l layer) origin(offset int) int {
	if l.origins == nil {
		return offset
	}
	return l.origins[offset]
}

// maxLayers bounds the work on a text that is escaped over and over.
const maxLayers = 6

// layersOf yields the text, and then what each round of unescaping makes of it. Every round counts,
// since a credential may itself hold something that looks like an escape.
func layersOf(text string) iter.Seq[layer] {
	return func(yield func(layer) bool) {
		current := layer{text: text}
		for range maxLayers {
			if !yield(current) || !strings.ContainsAny(current.text, `%\&`) {
				return
			}
			next := current.unescaped()
			if next.text == current.text {
				return
			}
			current = next
		}
	}
}

// escapeSequence matches one character as a URL, JSON, a string literal or HTML escapes it.
var escapeSequence = regexp.MustCompile(`^(?i:(%|\\x)[0-9a-f]{2}` +
	`|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\u[0-9a-f]{4}|\\[\\/"'bfnrt]` +
	`|&(#[0-9]{1,8}|#x[0-9a-f]{1,8}|[a-z][a-z0-9]{1,31});)`)

func (l layer) unescaped() layer {
	var out strings.Builder
	origins := make([]int, 0, len(l.text)+1)
	for at := 0; at < len(l.text); {
		read, meant := l.text[at:at+1], l.text[at:at+1]
		if strings.ContainsAny(read, `%\&`) {
			if sequence := escapeSequence.FindString(l.text[at:]); sequence != "" {
				read, meant = sequence, meaningOf(sequence)
			}
		}
		if meant == read { // no escape after all, such as an unknown entity
			read, meant = read[:1], read[:1]
		}
		out.WriteString(meant)
		for range len(meant) {
			origins = append(origins, l.origin(at))
		}
		at += len(read)
	}
	return layer{out.String(), append(origins, l.origin(len(l.text)))}
}

// meaningOf takes a match of escapeSequence.
func meaningOf(sequence string) string {
	if sequence[0] == '&' {
		meant := html.UnescapeString(sequence)
		if len(meant) > 1 && strings.HasSuffix(meant, ";") {
			return sequence // only its start is an entity, as in &ampere;
		}
		return meant
	}
	if len(sequence) == 2 {
		if control, err := strconv.Unquote(`"` + sequence + `"`); err == nil {
			return control
		}
		return sequence[1:]
	}
	if len(sequence) <= len(`\x00`) {
		decoded, _ := hex.DecodeString(sequence[len(sequence)-2:])
		return string(decoded)
	}
	var units []uint16
	for ; sequence != ""; sequence = sequence[len(`\u0000`):] {
		unit, _ := strconv.ParseUint(sequence[2:6], 16, 16)
		units = append(units, uint16(unit))
	}
	return string(utf16.Decode(units))
}
