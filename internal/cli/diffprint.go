package cli

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

func (o *diffOptions) print(cmd *cobra.Command, diffs []*backendDiff, members []fleetMember, isFleet bool) error {
	if o.flags.wantsJSON() {
		return printDiffsAsJSON(cmd.OutOrStdout(), diffs, members)
	}
	p, buffer := printerFor(cmd), bufio.NewWriter(cmd.OutOrStdout())
	p.Out = buffer
	room := report.MaxCommentBytes
	for i, d := range diffs {
		switch {
		case o.flags.output == "markdown" && room <= 0:
			p.Line(report.Plain, "**This comment has no room for %s more.**", report.Count(len(diffs)-i, "backend"))
			return errors.Join(p.Err(), buffer.Flush())
		case o.flags.output == "markdown":
			written, _ := io.WriteString(buffer, d.markdown(room)) // Flush has the error
			room -= written
		case isFleet:
			p.Line(report.Bold, "=== %s/%s", d.namespace, d.name)
			fallthrough
		default:
			d.print(p, o.full)
		}
		if isFleet {
			p.Line(report.Plain, "")
		}
	}
	if isFleet {
		p.Line(report.Plain, "Held or changed tools were found in %d of %s %s.", len(diffs),
			report.Count(len(members), "backend"), o.flags.scope(o.cluster))
	}
	return errors.Join(p.Err(), buffer.Flush())
}

func (d *backendDiff) review() report.Review {
	if d.deployed != nil {
		return d.deployed.reviewOf(d.comparisons, d.removed)
	}
	r := reviewOf(cmp.Or(d.name, "Changes"), d.comparisons, d.removed, nil)
	r.PinNote = "A guard would keep"
	return r
}

func (d *deployed) reviewOf(comparisons []comparison, removed []string) report.Review {
	name, isServed := d.backend.Name, len(d.gated()) == 0
	if d.backend.Spec.Guard != nil && d.requiresApproval() && isServed {
		r := reviewOf(name, comparisons, removed, func(c comparison) bool { return c.tool.Pinned() })
		r.PinNote = "The guard keeps"
		return r
	}
	r := reviewOf(name, comparisons, removed, nil)
	if d.requiresApproval() && isServed {
		r.PinNote = "With spec.guard, a guard would keep"
	}
	return r
}

func (d *backendDiff) print(p *report.Printer, inFull bool) {
	r := d.review()
	if len(r.Tools) > 0 {
		p.ReviewSummary(r)
	}
	if !inFull {
		p.ReviewDetails(r)
	}
	for i := 0; inFull && i < len(d.comparisons); i++ {
		p.Line(report.Plain, "")
		d.comparisons[i].printLines(p)
	}
	if inFull && len(d.removed) > 0 {
		p.Line(report.Yellow, "These tools are no longer listed: %s", strings.Join(d.removed, ", "))
	}
	if len(r.Tools) > 0 && d.command != "" {
		p.Line(report.Plain, "")
	}
	d.printNotes(p)
	for _, c := range d.comparisons {
		if command := d.commandFor(c); command != "" {
			p.Line(report.Faint, "To approve exactly this: %s", command)
		}
	}
}

func (d *backendDiff) printNotes(p *report.Printer) {
	for _, gap := range d.gaps {
		p.Line(report.Yellow, "%s", gap)
	}
	switch isQuiet := len(d.comparisons)+len(d.approved)+len(d.gaps) == 0; {
	case isQuiet && d.command != "":
		p.Line(report.Plain, "Nothing of %s is held for approval.", d.name)
	case isQuiet && len(d.removed) == 0:
		p.Line(report.Plain, "Nothing has changed.")
	}
	if len(d.removed) > 0 && d.command != "" && (d.deployed == nil || d.deployed.requiresApproval()) {
		p.Line(report.Plain, "A removed tool is shown as long as it is approved. "+
			"When you no longer need it for a rollback, run approve --prune or revoke.")
	}
	if d.deployed != nil {
		d.deployed.explainGate(p)
	}
	for _, tool := range d.approved {
		p.Line(report.Plain, "%s is already approved.", tool.Label())
	}
	for _, c := range d.comparisons {
		c.explainObstacle(p)
	}
}

func (d *backendDiff) markdown(limit int) string {
	var notes strings.Builder
	d.printNotes(&report.Printer{Out: &notes})
	if notes.Len() > 0 {
		return d.review().Markdown("\n"+notes.String(), limit)
	}
	return d.review().Markdown("", limit)
}
