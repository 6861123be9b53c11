package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
)

// whyFleet is why without a backend's name.
func whyFleet(cmd *cobra.Command, c *cluster, flags *fleetFlags) error {
	members, err := c.fleet(cmd.Context(), flags)
	if err != nil {
		return err
	}
	e := explainFleet(members)
	if flags.wantsJSON() {
		err = printJSON(cmd.OutOrStdout(), e)
	} else {
		err = e.print(printerFor(cmd), flags.scope(c))
	}
	if err != nil {
		return err
	}
	return unreadable(members)
}

// print leaves out whatever is in order.
func (e explanation) print(p *report.Printer, scope string) error {
	if len(e.Backends) == 0 {
		p.Line(report.Plain, "There is no MCPBackend %s.", scope)
		return p.Err()
	}
	e.printSummary(p, scope)

	notReady := newTable("BACKEND", "READY", "REASON", "MESSAGE")
	refused := newTable("BACKEND", "TOOL", "VERDICT", "RULES", "POLICY", "SINCE")
	pinned := newTable("BACKEND", "TOOL", "SINCE")
	audited := newTable("BACKEND", "TOOL", "POLICY", "MESSAGE")
	exports := newTable("BACKEND", "OBJECT", "REASON", "MESSAGE")
	gateways := newTable("BACKEND", "GATEWAY", "REASON", "MESSAGE")
	warnings := newTable("BACKEND", "REASON", "MESSAGE")
	for _, b := range e.Backends {
		if b.Ready.Status != metav1.ConditionTrue {
			notReady.add(b.key(), string(b.Ready.Status), b.Ready.Reason, b.Ready.Message)
		}
		for _, tool := range slices.Concat(b.Tools, b.Content) {
			switch tool.Verdict {
			case verdictExcluded, verdictHeld, verdictWaiting, verdictGated:
				addRefused(refused, b.key(), tool)
			case verdictAdmitted, verdictGuarded:
				addAudited(audited, b.key(), tool)
			}
			if tool.PinnedTo != "" {
				pinned.add(b.key(), tool.label, tool.Since.Format(time.RFC3339))
			}
		}
		for _, export := range b.Exports {
			if export.Failed {
				exports.add(b.key(), export.object(), export.Reason, export.Message)
			}
		}
		for _, verified := range b.Verify {
			if verified.Reason != v1alpha1.ReasonVerified && !verified.IsInconclusive() {
				gateways.add(b.key(), verified.Endpoint(), verified.Reason, verified.Message)
			}
		}
		for _, f := range b.Findings {
			if f.Rule == rule.ContentNotListed.Name || f.Rule == rule.ContentNotEnforced.Name {
				warnings.add(b.key(), f.Rule, f.Message)
			}
		}
		for _, warning := range b.Warnings {
			warnings.add(b.key(), warning.Reason, warning.Message)
		}
	}
	shared := newTable("TOOL", "BACKENDS")
	for _, name := range e.SharedNames {
		shared.add(rule.Label(name.Name), firstFew(name.Backends))
	}

	notReady.print(p, "Backends that are not Ready")
	refused.print(p, "Tools and content that are excluded, held or gated")
	pinned.print(p, "Pinned tools whose new definitions await approval")
	audited.print(p, "Admitted tools that a policy in Audit mode would exclude")
	exports.print(p, "Exports that fail")
	gateways.print(p, "Gateways that are not verified")
	warnings.print(p, "Warnings")
	shared.print(p, "Names that several backends admit")
	return p.Err()
}

func (e explanation) printSummary(p *report.Printer, scope string) {
	ready, unread, tools := 0, 0, map[string]int{}
	for _, b := range e.Backends {
		if b.Ready.Status == metav1.ConditionTrue {
			ready++
		}
		if b.Error != "" {
			unread++
		}
		for _, tool := range b.Tools {
			tools[tool.Verdict]++
		}
	}
	admitted := fmt.Sprint(tools[verdictAdmitted], " admitted")
	if tools[verdictGuarded] > 0 {
		admitted += fmt.Sprintf(", %d guarded", tools[verdictGuarded])
	}
	p.Line(report.Bold, "%s %s, %d Ready. Tools: %s, %d excluded, %d held, %d gated",
		report.Count(len(e.Backends), "backend"), scope, ready,
		admitted, tools[verdictExcluded]+tools[verdictWaiting], tools[verdictHeld], tools[verdictGated])
	if unread > 0 {
		p.Line(report.Red,
			"The tools of %s are missing here, since they could not be read.", report.Count(unread, "backend"))
	}
}

// addRefused shows only the findings that keep the tool out.
func addRefused(t *table, backend string, tool explainedTool) {
	var rules, policies []string
	for _, f := range tool.Findings {
		if f.Action == rule.Exclude {
			rules, policies = appendNew(rules, f.Rule), appendNew(policies, f.Policy)
		}
	}
	verdict, since := tool.Verdict, ""
	if tool.Pod != "" {
		verdict += ", on pod " + tool.Pod
	}
	if !tool.Since.IsZero() {
		since = tool.Since.Format(time.RFC3339)
	}
	t.add(backend, tool.label, verdict, strings.Join(rules, ","), strings.Join(policies, ","), since)
}

func addAudited(t *table, backend string, tool explainedTool) {
	for _, f := range tool.Findings {
		if f.Rule == rule.PolicyAudit.Name {
			t.add(backend, tool.label, f.Policy, f.problem)
		}
	}
}

func appendNew(list []string, item string) []string {
	if item == "" || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func firstFew(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

func (e explainedExport) object() string {
	return gateway.Ref{Kind: e.Kind, Namespace: e.Namespace, Name: e.Name}.String()
}
