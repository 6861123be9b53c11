package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/report"
	"github.com/mcpadmit/mcpadmit/internal/rule"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff BACKEND [TOOL]", Short: "Compare the approved and the pending definition of held tools", Args: cobra.RangeArgs(1, 2),
	}
	c := onCluster(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := c.snapshot(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		tools := slices.DeleteFunc(s.reviewable(), func(tool policy.Tool) bool { return !tool.Has(rule.NotApproved) })
		if len(args) == 2 {
			tools = named(s.reviewable(), args[1])
			if len(tools) == 0 {
				return s.notListed(args[1])
			}
		}
		p := printerFor(cmd)
		if len(tools) == 0 {
			p.Line(report.Plain, "No tool of %s is held for approval.", s.backend.Name)
		}
		s.explainGate(p)
		for _, tool := range tools {
			switch {
			case s.isApproved(tool.Name, tool.Digest) && len(named(tools, tool.Name)) > 1: // a gated pod's definition is the one to read
			case s.isApproved(tool.Name, tool.Digest):
				p.Line(report.Plain, "%s is approved as it is.", tool.Label())
			case s.showPending(p, &tool):
				p.Line(report.Faint, "To approve exactly this: %s approve %s -n %s %s@%s",
					cmd.Root().DisplayName(), s.backend.Name, s.backend.Namespace, shellSafe(tool.Name), tool.Digest)
			}
		}
		return p.Err()
	}
	return cmd
}

// shellSafe leaves out a name that could do something when pasted. The digest identifies the tool alone.
func shellSafe(name string) string {
	if rule.IsUsualName(name) && name[0] != '-' {
		return name
	}
	return ""
}

func (s *snapshot) isApproved(tool, digest string) bool {
	return slices.Contains(s.backend.Spec.Approval.Digests[tool], v1alpha1.Digest(digest))
}

// showPending shows the definition that has the tool's digest, and reports whether it could.
func (s *snapshot) showPending(p *report.Printer, tool *policy.Tool) bool {
	pending := s.review.PendingOf(&tool.Tool)
	if tool.Admitted {
		pending = s.definitions(&tool.Tool)
	}
	if pending == nil {
		why := fmt.Sprintf("its definition is not stored, for lack of room. Approve other tools first, or read it at the server and approve @%s", tool.Digest)
		if cause := tool.Cause(); cause != nil && !tool.Held() {
			why = "it is excluded by " + cause.Rule + ", which approval does not change"
		}
		p.Line(report.Yellow, "%s cannot be shown: %s.", tool.Label(), why)
		return false
	}

	// Others can edit the review record, so the old side counts only if the spec approves it.
	before, label := []byte(s.review.Definitions[tool.Name].Admitted), "(no approved definition is stored)"
	if current := s.catalog.Verdict.ByLabel()[tool.Label()]; current != nil && current.Admitted {
		before = s.definitions(&current.Tool) // the pending one is a gated pod's
	}
	if digest := canonical.Digest(before); s.isApproved(tool.Name, digest) && digest != tool.Digest {
		label = "approved " + digest
	} else {
		before = nil
	}
	p.Line(report.Bold, "%s", tool.Label())
	p.Diff(label, before, "pending  "+tool.Digest, pending)
	p.Findings(slices.DeleteFunc(slices.Clone(tool.Findings), func(f rule.Finding) bool { return f.Rule == rule.NotApproved.Name }))
	return true
}
