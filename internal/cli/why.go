package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/report"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/internal/store"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "why BACKEND [TOOL]", Short: "Say whether a tool is admitted, since when, and why not", Args: cobra.RangeArgs(1, 2),
	}
	c := onCluster(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := c.snapshot(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		p := printerFor(cmd)
		if s.backend.Spec.Suspend || !meta.IsStatusConditionTrue(s.backend.Status.Conditions, v1alpha1.ConditionReady) {
			p.Line(report.Yellow, "%s", readiness(s.backend))
		}
		if !s.isVouchedFor() {
			p.Line(report.Yellow, "%s", unvouchedNote)
		}
		// Tools are still admitted then, so their verdicts do not show it.
		if c := meta.FindStatusCondition(s.backend.Status.Conditions, v1alpha1.ConditionHeadersEnforced); c != nil &&
			(c.Reason == v1alpha1.ReasonProbeMayHaveRun || c.Reason == v1alpha1.ReasonProbesOverdue) {
			p.Line(report.Yellow, "%s: %s", c.Reason, c.Message)
		}
		if c := meta.FindStatusCondition(s.backend.Status.Conditions, v1alpha1.ConditionReplicasAgree); c != nil && c.Status == metav1.ConditionFalse {
			p.Line(report.Yellow, "%s: %s", c.Reason, c.Message)
		}
		if len(args) == 1 {
			s.explainGate(p)
			s.explainAll(p)
		} else if err := s.explain(p, args[1]); err != nil {
			return err
		}
		return p.Err()
	}
	return cmd
}

const noLongerListed = "no longer listed"

func standing(tool *policy.Tool) (string, report.Style) {
	switch {
	case tool.Admitted:
		return "admitted", report.Green
	case tool.Held():
		return "held", report.Yellow
	}
	return "excluded", report.Red
}

// since returns when the tool's definition or verdict last changed.
func (s *snapshot) since(label string) string {
	if change, ok := s.review.Changes[label]; ok {
		return change.Time.UTC().Format(time.RFC3339)
	}
	if first := s.backend.Status.FirstSuccessTime; first != nil {
		return first.UTC().Format(time.RFC3339)
	}
	return "the first check"
}

func (s *snapshot) vanished() []string {
	listed := s.catalog.Verdict.ByLabel()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.review.Changes)), func(label string) bool {
		return listed[label] != nil || s.review.Changes[label].Change != v1alpha1.ToolRemoved
	})
}

func (s *snapshot) explainAll(p *report.Printer) {
	v := s.catalog.Verdict
	p.Line(report.Bold, "%s/%s lists %s", s.backend.Namespace, s.backend.Name, report.Summary(v))
	if s.catalog.Size == store.WithoutExclusions {
		p.Line(report.Yellow, "The catalog had no room for the excluded tools. See status.excludedTools, or use check.")
	}

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nTOOL\tVERDICT\tRULES\tSINCE")
	for _, admitted := range []bool{false, true} {
		for _, tool := range v.Tools {
			if tool.Admitted == admitted {
				word, _ := standing(&tool)
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", tool.Label(), word, ruleNames(tool.Findings), s.since(tool.Label()))
			}
		}
	}
	for _, tool := range s.gated() {
		fmt.Fprintf(table, "%s\tgated, on pod %s\t%s\t-\n", tool.Label(), tool.pod, ruleNames(tool.Findings))
	}
	for _, tool := range v.Hidden {
		fmt.Fprintf(table, "%s\thidden\t%s\t-\n", tool.Label(), ruleNames(tool.Findings))
	}
	for _, label := range s.vanished() {
		fmt.Fprintf(table, "%s\t%s\t-\t%s\n", safetext.Escape(label), noLongerListed, s.since(label))
	}
	_ = table.Flush() // into memory
	for line := range strings.Lines(text.String()) {
		p.Line(report.Plain, "%s", strings.TrimSuffix(line, "\n"))
	}
	p.Section(report.Yellow, "SERVER", v.Findings)
}

func ruleNames(findings []rule.Finding) string {
	var names []string
	for _, f := range findings {
		if f.Action != rule.Ignore {
			names = append(names, f.Rule)
		}
	}
	if len(names) == 0 {
		return "-"
	}
	return strings.Join(names, ",")
}

func (s *snapshot) explain(p *report.Printer, name string) error {
	tools := named(s.catalog.Verdict.Tools, name)
	for _, tool := range tools {
		word, style := standing(&tool)
		p.Line(style, "%s is %s, since %s", tool.Label(), word, s.since(tool.Label()))
		p.Line(report.Plain, "  Digest %s", tool.Digest)
		for _, header := range tool.CatalogHeaders() {
			p.Line(report.Plain, "  Header Mcp-Param-%s: %s", header.Name, header.Enforcement)
		}
		p.Findings(tool.Findings)
		if tool.Has(rule.NotApproved) && s.isApproved(tool.Name, tool.Digest) {
			p.Line(report.Yellow, "It has been approved since, and waits for the next good check.")
		}
	}
	if isGated := s.explainGatedTool(p, name); isGated || len(tools) > 0 {
		return nil
	}
	if hidden := named(s.catalog.Verdict.Hidden, name); len(hidden) > 0 {
		p.Line(report.Yellow, "%s is hidden from this identity, and so never admitted. Its headers are %s.", hidden[0].Label(), hidden[0].WorstEnforcement())
		p.Findings(hidden[0].Findings)
		return nil
	}
	if label := (&rule.Tool{Name: name}).Label(); slices.Contains(s.vanished(), label) {
		p.Line(report.Yellow, "%s is %s, since %s", label, noLongerListed, s.since(label))
		return nil
	}
	if s.catalog.Size == store.WithoutExclusions {
		return fmt.Errorf("%s is not admitted, and the catalog had no room for the excluded tools; see status.excludedTools, or use check", safetext.Quote(name))
	}
	return s.notListed(name)
}
