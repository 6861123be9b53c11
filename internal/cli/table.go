package cli

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// table aligns columns as kubectl does.
type table struct{ rows []string }

func newTable(headings ...string) *table {
	t := &table{}
	t.add(headings...)
	return t
}

// add escapes the cells, so that none can begin a column or a row.
func (t *table) add(cells ...string) {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = cmp.Or(safetext.Escape(cell), "-")
	}
	t.rows = append(t.rows, strings.Join(escaped, "\t"))
}

// print writes nothing for a table with only its headings. The title may be empty.
func (t *table) print(p *report.Printer, title string) {
	if len(t.rows) == 1 {
		return
	}
	p.Line(report.Plain, "")
	if title != "" {
		p.Line(report.Bold, "%s", title)
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(columns, strings.Join(t.rows, "\n"))
	_ = columns.Flush() // into memory
	for line := range strings.Lines(text.String()) {
		p.Line(report.Plain, "%s", strings.TrimSuffix(line, "\n"))
	}
}
