package cli

import (
	"fmt"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

// toolSource is where diff and approve get tools from: the cluster, or a build that --from names.
type toolSource interface {
	reviewable() []policy.Tool
	notListed(tool string) error
	isApproved(tool, digest string) bool
	// definition returns the one that has this digest, or nil.
	definition(tool, digest string) []byte
	// lastApproved returns the approved definition that the tool's own is to replace, or nil.
	lastApproved(tool *policy.Tool) []byte
}

// obstacle returns the finding that would exclude the tool even if it were approved, or nil.
func obstacle(tool *policy.Tool) *rule.Finding {
	for i, f := range tool.Findings {
		if f.Action == rule.Exclude && f.Rule != rule.NotApproved.Name {
			return &tool.Findings[i]
		}
	}
	return nil
}

// comparison is a tool's definition against an earlier one. Either may be nil.
type comparison struct {
	tool          *policy.Tool
	before, after []byte
	// isBeforeUnapproved is true if before comes only from the review record, which others can edit.
	isBeforeUnapproved bool
}

func compare(source toolSource, tool *policy.Tool) comparison {
	return comparison{tool: tool, before: source.lastApproved(tool), after: source.definition(tool.Name, tool.Digest)}
}

// mayBeApproved reports whether approval would help, and whether the comparison shows all that would be approved.
func (c comparison) mayBeApproved() bool {
	return c.after != nil && obstacle(c.tool) == nil && !c.isBeforeUnapproved
}

func (c comparison) print(p *report.Printer) {
	cause := obstacle(c.tool)
	switch {
	case c.after == nil && cause != nil:
		p.Line(report.Yellow,
			"%s cannot be shown: it is excluded by %s, which approval does not change.", c.tool.Label(), cause.Rule)
		return
	case c.after == nil:
		p.Line(report.Yellow, "%s cannot be shown: there was no room to store its definition. "+
			"Approve other tools first, or read it at the server and approve @%s.",
			c.tool.Label(), c.tool.Digest)
		return
	}

	beforeLabel, afterLabel := "approved "+canonical.Digest(c.before), "current  "+c.tool.Digest
	if c.before == nil {
		beforeLabel = "(shown whole)"
	} else if c.isBeforeUnapproved {
		beforeLabel = "previous " + canonical.Digest(c.before)
	}
	if c.tool.Has(rule.NotApproved) {
		afterLabel = "pending  " + c.tool.Digest
	}
	p.Line(report.Bold, "%s", c.tool.Label())
	p.Diff(beforeLabel, c.before, afterLabel, c.after)
	p.Findings(slices.DeleteFunc(slices.Clone(c.tool.Findings), func(f rule.Finding) bool {
		return f.Rule == rule.NotApproved.Name
	}))
	if cause != nil {
		p.Line(report.Yellow, "%s", notHelpedByApproval(c.tool, cause))
	}
}

func notHelpedByApproval(tool *policy.Tool, cause *rule.Finding) string {
	return fmt.Sprintf("%s is excluded by %s, which approval does not change.", tool.Label(), cause.Rule)
}
