package report

import (
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/rogpeppe/go-internal/diff"
)

var jsonEscape = regexp.MustCompile(`\\.`)

// readable indents a definition, and breaks long texts at their own line breaks so that a change shows as one line.
func readable(definition []byte) []byte {
	value := jsontext.Value(definition).Clone()
	if len(value) == 0 || value.Indent(jsontext.WithIndent("  ")) != nil {
		return nil
	}
	var out strings.Builder
	for line := range strings.Lines(string(value) + "\n") {
		indent := line[:len(line)-len(strings.TrimLeft(line, " "))]
		out.WriteString(jsonEscape.ReplaceAllStringFunc(line, func(escape string) string {
			if escape == `\n` {
				return escape + "\n" + indent + "    "
			}
			return escape
		}))
	}
	return []byte(out.String())
}

// Diff writes a unified diff of two definitions. The first may be nil.
func (p *Printer) Diff(beforeLabel string, before []byte, afterLabel string, after []byte) {
	lines := strings.Split(
		strings.TrimSuffix(string(diff.Diff(beforeLabel, readable(before), afterLabel, readable(after))), "\n"), "\n")
	styles := map[byte]Style{'-': Red, '+': Green, '@': Faint}
	for _, line := range lines[1:] { // the first repeats the labels
		p.Line(styles[line[0]], "%s", line)
	}
}
