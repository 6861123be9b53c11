package report

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rogpeppe/go-internal/diff"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// The marks are those of git diff --word-diff. A server's own are spelled out, or it could show new words as old.
// Only a removal is ended by -], which is common in patterns, so elsewhere that stays as it is.
var (
	unmarker = strings.NewReplacer("[-", `[\u002D`, "{+", `{\u002B`, "+}", `\u002B}`)
	marked   = regexp.MustCompile(`(?s)\[-.*?-\]|\{\+.*?\+\}`)
)

func shown(text string) string { return unmarker.Replace(safetext.Escape(text)) }

// coloured takes whole marks, which may span lines.
func (p *Printer) coloured(text string) string {
	if !p.Colour {
		return text
	}
	styles := map[byte]Style{'[': Red, '{': Green}
	return marked.ReplaceAllStringFunc(text, func(mark string) string { return p.styled(styles[mark[0]], mark) })
}

func removal(text string) string   { return "[-" + strings.ReplaceAll(text, "-]", `\u002D]`) + "-]" }
func insertion(text string) string { return "{+" + text + "+}" }

// maxRemovedBytes cuts short a value that is gone, which no model will read.
const maxRemovedBytes = 160

// showEdit takes JSON values, of which either may be nil.
func showEdit(before, after jsontext.Value) string {
	if before.Kind() == '"' && after.Kind() == '"' {
		return wordDiff(textOf(before), textOf(after))
	}
	var parts []string
	if before != nil {
		parts = append(parts, removal(safetext.Bound(spaced(before), maxRemovedBytes)))
	}
	if after != nil {
		parts = append(parts, insertion(spaced(after)))
	}
	return strings.Join(parts, " ")
}

// spaced returns JSON with places at which a line can break.
func spaced(value jsontext.Value) string {
	value = value.Clone()
	_ = value.Format(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)) // it is a canonical form
	return shown(string(value))
}

func textOf(value jsontext.Value) (text string) {
	_ = json.Unmarshal(value, &text) // it is a string
	return text
}

var (
	// A word has the white space before it, so that a change of that shows too.
	word = regexp.MustCompile(`\s*\S+|\s+`)
	// escaper keeps a server's own backslash apart from an escape.
	escaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\t", `\t`)
)

func wordsOf(text string) []string {
	words := word.FindAllString(text, -1)
	for i := range words {
		words[i] = shown(escaper.Replace(words[i]))
	}
	return words
}

// contextWords is how many unchanged words stand on each side of a change.
const contextWords = 8

// wordDiff leaves out the text before a mere addition of lines or sentences, so that many tools can share it.
func wordDiff(before, after string) string {
	added, isAddition := strings.CutPrefix(after, before)
	startsAnew := strings.HasPrefix(added, "\n") || strings.HasPrefix(added, " ") && strings.HasSuffix(before, ".")
	if isAddition && before != "" && startsAnew {
		return "…" + insertion(strings.Join(wordsOf(added), ""))
	}

	var out strings.Builder
	all := runsOf(wordsOf(before), wordsOf(after))
	for i, r := range all {
		switch text := strings.Join(r.words, ""); r.mark {
		case '-':
			out.WriteString(spaceBefore(text, removal))
		case '+':
			out.WriteString(spaceBefore(text, insertion))
		default:
			out.WriteString(abridged(r.words, i > 0, i < len(all)-1))
		}
	}
	return out.String()
}

// spaceBefore leaves a single leading space outside of the marks.
func spaceBefore(text string, mark func(string) string) string {
	if rest, hasSpace := strings.CutPrefix(text, " "); hasSpace && rest != "" {
		return " " + mark(rest)
	}
	return mark(text)
}

func abridged(words []string, followsChange, precedesChange bool) string {
	var head, tail int
	if followsChange {
		head = contextWords
	}
	if precedesChange {
		tail = contextWords
	}
	if len(words) <= head+tail+contextWords/2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:head], "") + strings.Repeat(" ", min(head, 1)) + "…" +
		strings.Join(words[len(words)-tail:], "")
}

// run is a stretch of words that are removed, inserted or unchanged.
type run struct {
	mark  byte
	words []string
}

var hunkHeader = regexp.MustCompile(`^@@ -(\d+)`)

// runsOf gives each word a line, for a line diff whose time is not quadratic.
func runsOf(before, after []string) (runs []run) {
	add := func(mark byte, words ...string) {
		if len(words) > 0 && (len(runs) == 0 || runs[len(runs)-1].mark != mark) {
			runs = append(runs, run{mark: mark})
		}
		if len(words) > 0 {
			runs[len(runs)-1].words = append(runs[len(runs)-1].words, words...)
		}
	}
	asLines := func(words []string) []byte {
		return []byte(strings.Join(append(slices.Clip(words), ""), "\n"))
	}
	const headerLines = 3
	lines, used := strings.Split(string(diff.Diff("", asLines(before), "", asLines(after))), "\n"), 0
	for _, line := range lines[min(headerLines, len(lines)-1) : len(lines)-1] {
		if header := hunkHeader.FindStringSubmatch(line); header != nil {
			start, _ := strconv.Atoi(header[1])
			start = max(start-1, used)
			add(' ', before[used:start]...)
			used = start
			continue
		}
		add(line[0], line[1:])
		if line[0] != '+' {
			used++
		}
	}
	add(' ', before[used:]...)
	return runs
}
