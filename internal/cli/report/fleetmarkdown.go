package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strings"
)

// WriteMarkdown leaves out the descriptions of items, but not the words that await review.
func (f *Fleet) WriteMarkdown(out io.Writer) error {
	var text strings.Builder
	t := f.Totals()
	fmt.Fprintf(&text, "# MCP admission report\n\n%s %s, as of %s.\n\n", Count(t.Backends, "backend"), f.Scope,
		f.Time.Format("2006-01-02 15:04 MST"))
	writeHeader(&text, "backend", "ready", "enforced by", "tools in service", "awaiting review", "excluded", "bytes",
		"estimated tokens")
	for i := range f.Backends {
		b := &f.Backends[i]
		writeTotals(
			&text,
			code(b.Key()),
			yesOrNo(b.NotReady == ""),
			cmp.Or(b.EnforcedBy(), "nothing known"),
			b.Totals(),
		)
	}
	writeTotals(&text, "**all**", fmt.Sprint(t.Backends-t.NotReady), fmt.Sprint(t.Backends-t.Unenforced), t)
	for i := range f.Backends {
		f.Backends[i].writeMarkdown(&text)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func yesOrNo(isSo bool) string {
	if isSo {
		return "yes"
	}
	return "no"
}

func writeRow(out io.Writer, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

func writeHeader(out io.Writer, titles ...string) {
	writeRow(out, titles...)
	fmt.Fprintf(out, "|%s\n", strings.Repeat(" --- |", len(titles)))
}

func writeTotals(out io.Writer, name, ready, enforced string, t Totals) {
	writeRow(
		out,
		name,
		ready,
		enforced,
		grouped(t.Tools),
		grouped(t.Awaiting),
		grouped(t.Excluded),
		t.Size(),
		t.Tokens(),
	)
}

func (b *Backend) writeMarkdown(out io.Writer) {
	fmt.Fprintf(out, "\n## %s\n\n", code(b.Key()))
	fact := func(name, value string) {
		if value != "" {
			fmt.Fprintf(out, "- **%s:** %s\n", name, codeOutsideTables(value))
		}
	}
	fact("Not ready", b.NotReady)
	fact("Server", b.Server)
	fact("URL", b.URL)
	fact("Protocol", b.Protocol)
	fact("Policies", cmp.Or(b.PolicyNames(), "none"))
	fact("Approval required", yesOrNo(b.RequiresApproval))
	for _, enforcer := range b.Enforcers {
		fact("Enforcement", enforcer.Detail)
	}
	for _, r := range b.Calls {
		fact(
			"Call rule",
			fmt.Sprintf("%s %s %s", r.ID(), scopeOf(r), strings.Join(strings.Fields(r.Expression), " ")),
		)
	}
	for _, warning := range b.Warnings {
		fact("Warning", warning)
	}
	if len(b.Items) > 0 {
		fmt.Fprintln(out)
		writeHeader(out, "item", "verdict", "hints", "approved by", "findings and exceptions")
	}
	for _, item := range b.Items {
		var approval string
		if item.Approval != "" {
			approval = code(item.Approval)
		}
		var notes []string
		for _, note := range item.Notes {
			notes = append(notes, code(note.Rule+": "+note.Text))
		}
		writeRow(
			out,
			code(item.Label),
			item.Verdict,
			strings.Join(item.Hints, ", "),
			approval,
			strings.Join(notes, "<br>"),
		)
	}
	if b.Review != nil {
		fmt.Fprint(out, "\n", b.Review.Markdown("", math.MaxInt32))
	}
}
