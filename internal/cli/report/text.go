package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Style is an ANSI code.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Printer writes lines for people. Everything passes through it escaped.
type Printer struct {
	Out    io.Writer
	Colour bool
	// Width is that of the terminal, or zero.
	Width int
	err   error
}

// Line writes one line.
func (p *Printer) Line(style Style, format string, args ...any) {
	p.write(p.styled(style, safetext.Escape(fmt.Sprintf(format, args...))))
}

func (p *Printer) styled(style Style, text string) string {
	if p.Colour && style != Plain {
		return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
	}
	return text
}

// write takes a line that has been escaped.
func (p *Printer) write(line string) {
	_, err := io.WriteString(p.Out, line+"\n")
	p.err = cmp.Or(p.err, err)
}

// width is that of the lines of a review.
func (p *Printer) width() int { return min(max(cmp.Or(p.Width, 120), 60), 120) }

// Err returns the first error of writing.
func (p *Printer) Err() error { return p.err }

// Count returns "1 tool" or "2 tools".
func Count[N int | int32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// CountItems calls them tools, unless one is content.
func CountItems(labels []string) string { return Count(len(labels), nounFor(labels)) }

func nounFor(labels []string) string {
	if slices.ContainsFunc(labels, func(label string) bool { return rule.ItemLabelled(label).IsContent() }) {
		return "item"
	}
	return "tool"
}

// Summary sums up the tools of a verdict in one line.
func Summary(v policy.Verdict) string {
	return Count(v.Counts().Listed, "tool") + ": " + summaryOf(v.Counts())
}

// ContentSummary writes the like for the content, if there is any.
func (p *Printer) ContentSummary(v policy.Verdict) {
	if counts := v.ContentCounts(); counts.Listed > 0 {
		p.Line(Bold, "%s of content: %s", Count(counts.Listed, "item"), summaryOf(counts))
	}
}

func summaryOf(counts v1alpha1.ToolCounts) string {
	summary := fmt.Sprintf("%d admitted", counts.Admitted)
	if counts.Warned > 0 {
		summary += fmt.Sprintf(" (%d with warnings)", counts.Warned)
	}
	if counts.Guarded > 0 {
		summary += fmt.Sprintf(", %d guarded", counts.Guarded)
	}
	if counts.Pinned > 0 {
		summary += fmt.Sprintf(" (%d pinned)", counts.Pinned)
	}
	summary += fmt.Sprintf(", %d excluded", counts.Excluded-counts.Held)
	if counts.Held > 0 {
		summary += fmt.Sprintf(", %d held", counts.Held)
	}
	return summary
}

// Check writes a summary, then each problem with its place and fix, the worst first.
func (p *Printer) Check(c *Check) error {
	if c.Server == nil {
		p.Line(Plain, "%s (static rules only)", c.Source)
	} else {
		server := strings.TrimSpace(c.Server.Info.Name + " " + c.Server.Info.Version)
		p.Line(Plain, "%s (%s, protocol %s)", c.Source, cmp.Or(server, "unnamed server"), c.Server.ProtocolVersion)
	}
	p.Line(Bold, "%s", Summary(c.Verdict))
	p.ContentSummary(c.Verdict)
	if c.ToolsWithUnreadViews > 0 {
		p.Line(
			Plain,
			"Views: named by %s, and not checked; check reads them from a server under approval or with --save",
			Count(c.ToolsWithUnreadViews, "tool"),
		)
	}
	p.headerSummary(c)
	for _, sign := range c.SuspectedRuns.Describe() {
		p.Line(Red, "ProbeMayHaveRun: %s", sign.Message)
	}

	var filtered []string
	for _, tool := range c.Verdict.Tools {
		switch {
		case tool.Admitted:
		case tool.Cause().Rule == rule.FilteredByPolicy.Name:
			filtered = append(filtered, tool.Label())
		case tool.Held():
			p.Section(Yellow, "HELD "+tool.Label()+" "+tool.Digest, tool.Findings)
		default:
			p.Section(Red, "EXCLUDED "+tool.Label(), tool.Findings)
		}
	}
	for _, tool := range c.Verdict.Tools {
		if tool.Guarded() {
			p.Section(Yellow, "GUARDED "+tool.Label(), tool.Findings)
		}
		if tool.Warned() {
			p.Section(Yellow, "WARNING "+tool.Label(), tool.Findings)
		}
	}
	for _, tool := range c.Verdict.Hidden {
		p.Section(Yellow, "HIDDEN "+tool.Label(), tool.Findings)
	}
	p.Section(Yellow, "SERVER", c.Verdict.Findings)
	if len(filtered) > 0 {
		p.Line(Plain, "")
		p.Line(Faint, "Left out by the spec (FilteredByPolicy): %s", strings.Join(filtered, ", "))
	}
	p.calls(c.Calls)
	return p.err
}

func (p *Printer) headerSummary(c *Check) {
	declaring, probed, enforced := 0, 0, 0
	for _, tool := range slices.Concat(c.Verdict.Tools, c.Verdict.Hidden) {
		if len(tool.Headers) > 0 {
			declaring++
		}
		if tool.Enforcement != nil {
			probed++
		}
		if tool.WorstEnforcement() == catalog.Enforced {
			enforced++
		}
	}
	switch {
	case c.IsStatic && declaring > 0:
		p.Line(Plain, "Headers: declared by %s; check the server's URL to see if they are enforced",
			Count(declaring, "tool"))
	case probed > 0:
		p.Line(Plain, "Headers: enforced on %d of %s", enforced, Count(probed, "tool"))
	}
}

// Section writes a title and findings, or nothing if there are none.
func (p *Printer) Section(style Style, title string, findings []rule.Finding) {
	if len(rule.Reported(findings)) > 0 {
		p.Line(Plain, "")
		p.Line(style, "%s", title)
		p.Findings(findings)
	}
}

// Findings writes each finding with its place and fix.
func (p *Printer) Findings(findings []rule.Finding) {
	for _, f := range rule.Reported(findings) {
		p.Finding(f, f.Fix())
	}
}

// Finding writes one finding with its place, and with the fix unless that is empty.
func (p *Printer) Finding(f rule.Finding, fix string) {
	heading := f.Rule
	if f.Action == rule.Warn {
		heading += " (warning)"
	}
	if f.Action == rule.Guard {
		heading += " (needs the guard)"
	}
	if f.Pointer != "" {
		heading += " at " + f.Pointer
	}
	if f.Policy != "" {
		heading += ", from MCPPolicy " + f.Policy
	}
	p.Line(Bold, "  %s", heading)
	p.paragraph(f.Problem)
	if fix != "" {
		p.paragraph("Fix: " + fix)
	}
}

func (p *Printer) paragraph(text string) {
	const indent, readable = "    ", 100
	width := min(cmp.Or(p.Width, readable), readable)
	for _, line := range wrap(text, width-len(indent)) {
		p.Line(Plain, "%s%s", indent, line)
	}
}
