package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "why [BACKEND [ITEM]]", Short: "Say whether a tool or content is admitted, since when, and why not",
		Args: cobra.MaximumNArgs(2),
		Long: "Say whether a tool or content is admitted, since when, and why not.\n" + itemHelp + "\n" +
			"Without a backend, list what needs attention in the namespace, or with -A in the cluster.",
	}
	c, flags := onCluster(cmd), onFleet(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.validate(args); err != nil {
			return err
		}
		if len(args) == 0 {
			return whyFleet(cmd, c, flags)
		}
		s, err := c.snapshot(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if flags.wantsJSON() {
			return s.whyJSON(cmd.OutOrStdout(), parseNames(args[1:]))
		}
		return s.why(printerFor(cmd), parseNames(args[1:]))
	}
	return cmd
}

// why is about the one tool that is given, or about all.
func (s *snapshot) why(p *report.Printer, tool []string) error {
	s.explainStatus(p)
	if len(tool) == 0 {
		s.explainGate(p)
		s.explainAll(p)
		s.explainGateways(p)
	} else if err := s.explain(p, tool[0]); err != nil {
		return err
	}
	return p.Err()
}

func (s *snapshot) whyJSON(out io.Writer, tool []string) error {
	backend := explainBackend(fleetMember{backend: s.backend, snapshot: s})
	if len(tool) > 0 {
		backend.Tools, backend.Content = toolsNamed(backend.Tools, tool[0]), toolsNamed(backend.Content, tool[0])
		if len(backend.Tools)+len(backend.Content) == 0 {
			return s.unknownTool(tool[0])
		}
	}
	return printJSON(out, explanation{Backends: []explainedBackend{backend}})
}

// explainStatus prints the problems that affect every tool of the backend.
func (s *snapshot) explainStatus(p *report.Printer) {
	status := &s.backend.Status
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	if !v1alpha1.IsPublished(ready) {
		p.Line(report.Yellow, "%s", readiness(s.backend))
	}
	if !s.isConfirmed() {
		p.Line(report.Yellow, "%s", unconfirmedNote)
	}
	for _, applied := range status.Policies {
		effect := "excludes"
		if applied.Mode == v1alpha1.Audit {
			effect = "would exclude"
		}
		excluded := report.Count(applied.ExcludedTools, "tool")
		if applied.ExcludedContent > 0 {
			excluded += " and " + report.Count(applied.ExcludedContent, "item") + " of content"
		}
		p.Line(
			report.Plain,
			"MCPPolicy %s applies in %s mode, and %s %s.",
			applied.Name,
			applied.Mode,
			effect,
			excluded,
		)
	}
	for _, warning := range warningsOf(status) {
		p.Line(report.Yellow, "%s: %s", warning.Reason, warning.Message)
	}
	for _, export := range exportsOf(status) {
		if export.Failed {
			p.Line(report.Red,
				"%s does not follow the catalog (%s): %s", export.object(), export.Reason, export.Message)
		}
	}
}

const (
	noLongerListed = "no longer listed"
	noRoomNote     = "The catalog had no room for the excluded tools. See status.excludedTools, or run mcpadmit check."
)

func verdictOf(tool *policy.Tool) (string, report.Style) {
	switch {
	case tool.Guarded():
		return verdictGuarded, report.Green
	case tool.Admitted:
		return verdictAdmitted, report.Green
	case tool.Held():
		return verdictHeld, report.Yellow
	case tool.Waiting():
		return verdictWaiting, report.Yellow
	}
	return verdictExcluded, report.Red
}

// changedAt returns when the tool's definition or verdict last changed, or zero if that is not known.
func (s *snapshot) changedAt(label string) time.Time {
	if change, ok := s.review.Changes[rule.ItemLabelled(label)]; ok {
		return change.Time.UTC()
	}
	if first := s.backend.Status.FirstSuccessTime; first != nil {
		return first.UTC()
	}
	return time.Time{}
}

func (s *snapshot) since(label string) string {
	if changed := s.changedAt(label); !changed.IsZero() {
		return changed.Format(time.RFC3339)
	}
	return "the first check"
}

func (s *snapshot) vanished() (labels []string) {
	listed := s.catalog.Verdict.ByItem()
	for item, change := range s.review.Changes {
		if listed[item] == nil && change.Change == v1alpha1.ToolRemoved {
			labels = append(labels, item.Label)
		}
	}
	slices.Sort(labels)
	return labels
}

func (s *snapshot) explainAll(p *report.Printer) {
	v := s.catalog.Verdict
	p.Line(report.Bold, "%s/%s lists %s", s.backend.Namespace, s.backend.Name, report.Summary(v))
	p.ContentSummary(v)
	if s.catalog.Size == store.WithoutExclusions {
		p.Line(report.Yellow, "%s", noRoomNote)
	}

	heading := "TOOL"
	if v.ContentCounts().Listed > 0 {
		heading = "ITEM"
	}
	tools := newTable(heading, "VERDICT", "RULES", "SINCE")
	for _, admitted := range []bool{false, true} {
		for _, tool := range v.Tools {
			if tool.Admitted == admitted {
				word, _ := verdictOf(&tool)
				tools.add(tool.Label(), word, ruleNames(tool.Findings), s.since(tool.Label()))
			}
		}
	}
	for _, tool := range s.gated() {
		tools.add(tool.Label(), "gated, on pod "+tool.pod, ruleNames(tool.Findings), "")
	}
	for _, tool := range v.Hidden {
		tools.add(tool.Label(), verdictHidden, ruleNames(tool.Findings), "")
	}
	for _, label := range s.vanished() {
		tools.add(label, noLongerListed, "", s.since(label))
	}
	tools.print(p, "")
	p.Section(report.Yellow, "SERVER", v.Findings)
}

// exceptionsAmong returns the findings that name an exception. They are no warnings, so nothing else reports them.
func exceptionsAmong(findings []rule.Finding) []rule.Finding {
	return slices.DeleteFunc(slices.Clone(findings),
		func(f rule.Finding) bool { return f.Rule != rule.PolicyException.Name })
}

// ruleNames puts the policy of a finding after its rule.
func ruleNames(findings []rule.Finding) string {
	var names []string
	for _, f := range slices.Concat(rule.Reported(findings), exceptionsAmong(findings)) {
		name := f.Rule
		if f.Policy != "" {
			name += "(" + f.Policy + ")"
		}
		names = appendNew(names, name)
	}
	return strings.Join(names, ",")
}

func (s *snapshot) explain(p *report.Printer, name string) error {
	tools := named(s.catalog.Verdict.Tools, name)
	for _, tool := range tools {
		word, style := verdictOf(&tool)
		p.Line(style, "%s is %s, since %s", tool.Label(), word, s.since(tool.Label()))
		p.Line(report.Plain, "  Digest %s", tool.Digest)
		if tool.Pinned() {
			p.Line(report.Plain, "  Pinned to %s", tool.Pin.Digest)
		}
		for _, header := range tool.CatalogHeaders() {
			p.Line(report.Plain, "  Header Mcp-Param-%s: %s", header.Name, header.Enforcement)
		}
		if !tool.IsContent() {
			s.explainServing(p, &tool)
		}
		p.Findings(tool.Findings)
		for _, exception := range exceptionsAmong(tool.Findings) {
			p.Line(report.Plain, "  MCPPolicy %s would restrict it. %s", exception.Policy, exception.Problem)
		}
		if tool.AwaitsApproval() && s.isApproved(&tool) {
			p.Line(report.Yellow, "It has been approved in the meantime, and waits for the next successful check.")
		}
	}
	if isGated := s.explainGatedTool(p, name); isGated || len(tools) > 0 {
		return nil
	}
	if hidden := named(s.catalog.Verdict.Hidden, name); len(hidden) > 0 {
		p.Line(report.Yellow,
			"%s is not listed for the backend's credentials, so it is never admitted. Its headers are %s.",
			hidden[0].Label(), hidden[0].WorstEnforcement())
		s.explainServing(p, &hidden[0])
		p.Findings(hidden[0].Findings)
		return nil
	}
	if label := rule.Label(name); slices.Contains(s.vanished(), label) {
		p.Line(report.Yellow, "%s is %s, since %s", label, noLongerListed, s.since(label))
		return nil
	}
	return s.unknownTool(name)
}

func (s *snapshot) isApproved(tool *policy.Tool) bool {
	if len(s.approvals(tool.Name)) == 0 {
		return false
	}
	_, isApproved := approvalOf(deployedFrom(s), tool)
	return isApproved
}

func (s *snapshot) unknownTool(name string) error {
	if s.catalog.Size == store.WithoutExclusions {
		return fmt.Errorf("%s is not admitted, and the catalog had no room for the excluded tools; see "+
			"status.excludedTools, or run mcpadmit check", rule.Quote(name))
	}
	return s.notListed(name)
}
