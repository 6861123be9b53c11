package cli

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/change"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

// comparison is a tool's definition against an earlier one. Either may be nil.
type comparison struct {
	tool *policy.Tool
	// approval is the digest that would approve the tool.
	approval      string
	before, after []byte
	// isBeforeUnapproved is true if before comes only from the review record, which others can edit.
	isBeforeUnapproved bool
	// isNew is false if the tool has had a definition, even one that is not at hand.
	isNew   bool
	changes []change.Change
}

func compare(source toolSource, tool *policy.Tool, approval string) comparison {
	c := comparison{tool: tool, approval: approval, after: source.definition(tool.Name, tool.Digest)}
	c.isNew = len(source.approvals(tool.Name)) == 0
	return c.against(source.lastApproved(tool))
}

func (c comparison) against(before []byte) comparison {
	c.before, c.isNew, c.changes = before, c.isNew && before == nil, nil
	if c.after != nil {
		c.changes = change.Compare(before, c.after)
	}
	note := func(class change.Class, message string) {
		c.changes = slices.Insert(c.changes, 0, change.Change{Class: class, Message: message, EndsPin: before == nil})
	}
	switch {
	case c.after == nil:
		note(change.Unknown, "The definition cannot be shown.")
	case before == nil && !c.isNew:
		note(change.Unknown, "No approved definition is at hand, so the new one is shown whole.")
	case len(c.changes) == 0:
		note(change.Compatible, "Only the order of a set has changed.")
	}
	return c
}

// mayBeApproved reports whether approval would help, and whether the comparison shows all that would be approved.
func (c comparison) mayBeApproved() bool {
	return c.after != nil && obstacle(c.tool) == nil && !c.isBeforeUnapproved
}

// findings leaves out those that only say that the tool awaits this review.
func (c comparison) findings() []rule.Finding {
	return slices.DeleteFunc(slices.Clone(c.tool.Findings), func(f rule.Finding) bool {
		return f.Rule == rule.NotApproved.Name || f.Rule == rule.Pinned.Name
	})
}

// reviewOf takes the labels of the removed tools too. isPinned may be nil, if the tools are not served yet.
func reviewOf(title string, comparisons []comparison, removed []string, isPinned func(comparison) bool) report.Review {
	r := report.Review{Title: title}
	for _, c := range comparisons {
		tool := report.ReviewedTool{
			Label:    c.tool.Label(),
			Fate:     report.Changed,
			Changes:  c.changes,
			Findings: c.findings(),
		}
		tool.Stays = c.mayBeApproved() && change.FirstThatEndsPin(c.changes) == nil
		if isPinned != nil {
			tool.Stays = isPinned(c)
		}
		if c.isNew {
			tool.Fate = report.Added
		}
		r.Tools = append(r.Tools, tool)
	}
	for _, label := range removed {
		r.Tools = append(r.Tools,
			report.ReviewedTool{Label: label, Fate: report.Removed, Changes: change.Removal(rule.ItemLabelled(label))})
	}
	return r
}

// explainObstacle says why the tool cannot be approved as it is shown, if so.
func (c comparison) explainObstacle(p *report.Printer) {
	switch cause := obstacle(c.tool); {
	case c.after == nil && cause != nil:
		p.Line(report.Yellow,
			"%s cannot be shown: it is excluded by %s, which approval does not change.", c.tool.Label(), cause.Rule)
	case c.after == nil:
		p.Line(report.Yellow, "%s cannot be shown: there was no room to store its definition. "+
			"Approve other tools first, or read it at the server and approve @%s.",
			c.tool.Label(), c.tool.Digest)
	case cause != nil:
		p.Line(report.Yellow, "%s", notHelpedByApproval(c.tool, cause))
	case c.isBeforeUnapproved:
		p.Line(report.Faint, "%s is compared with its previous definition, which is not approved.", c.tool.Label())
	}
}

// printLines writes a line diff of the two definitions.
func (c comparison) printLines(p *report.Printer) {
	if c.after == nil {
		return
	}
	beforeLabel, afterLabel, after := "approved "+canonical.Digest(c.before), "current  "+c.approval, c.after
	switch {
	case c.before == nil:
		beforeLabel = "(shown whole)"
	case c.isBeforeUnapproved:
		beforeLabel = "previous " + canonical.Digest(c.before)
	}
	if c.before != nil && bytes.Equal(c.before, rule.Sorted(c.before)) {
		after = rule.Sorted(after) // as a lock file has it
	}
	if c.tool.AwaitsApproval() {
		afterLabel = "pending  " + c.approval
	}
	p.Line(report.Bold, "%s", c.tool.Label())
	if !bytes.Equal(c.before, after) {
		p.Diff(beforeLabel, c.before, afterLabel, after)
	}
	p.Findings(c.findings())
}

func notHelpedByApproval(tool *policy.Tool, cause *rule.Finding) string {
	return fmt.Sprintf("%s is excluded by %s, which approval does not change.", tool.Label(), cause.Rule)
}
