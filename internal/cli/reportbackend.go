package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// describeBackend returns one backend of a report.
func describeBackend(m fleetMember) report.Backend {
	explained, status := explainBackend(fleetMember{backend: m.backend, err: m.err}), &m.backend.Status
	b := report.Backend{
		Namespace: m.backend.Namespace, Name: m.backend.Name, Protocol: status.ProtocolVersion,
		Policies: status.Policies,
	}
	b.URL, _, _ = strings.Cut(string(m.backend.Spec.URL), "?") // the query may hold a key
	if status.Server != nil {
		b.Server = strings.TrimSpace(status.Server.Name + " " + status.Server.Version)
	}
	if status.LastSuccessTime != nil {
		b.Checked = status.LastSuccessTime.UTC()
	}
	b.Enforcers = enforcersOf(m.backend)
	if explained.Ready.Status != metav1.ConditionTrue {
		b.NotReady = explained.Ready.Reason + ": " + explained.Ready.Message
	}
	if m.err != nil {
		b.NotReady = "Its catalog could not be read: " + m.err.Error()
	}
	if m.snapshot != nil {
		explained.Warnings = append(explained.Warnings, m.snapshot.catalogWarnings()...)
	}
	for _, warning := range explained.Warnings {
		b.Warnings = append(b.Warnings, warning.Reason+": "+warning.Message)
	}
	if m.snapshot != nil {
		deployedFrom(m.snapshot).describeCatalog(&b)
	}
	return b
}

func enforcersOf(backend *v1alpha1.MCPBackend) (enforcers []report.Enforcer) {
	status := &backend.Status
	if backend.Spec.Guard != nil {
		enforcers = append(enforcers, guardOf(backend))
	}
	for _, export := range exportsOf(status) {
		enforcer := report.Enforcer{Kind: "export", Works: !export.Failed}
		enforcer.Detail = export.object() + " allows the admitted tools, by their names alone."
		if export.Failed {
			enforcer.Detail = export.object() + " does not follow the catalog. " + export.Message
		}
		enforcers = append(enforcers, enforcer)
	}
	for _, verified := range status.Verify {
		enforcers = append(enforcers, report.Enforcer{
			Kind: "verified gateway", Works: verified.Reason == v1alpha1.ReasonVerified,
			Detail: verified.Endpoint() + ": " + verified.Message,
		})
	}
	return enforcers
}

func guardOf(backend *v1alpha1.MCPBackend) report.Enforcer {
	guard, status := backend.Spec.Guard, &backend.Status
	isOverruled := slices.ContainsFunc(status.Policies,
		func(p v1alpha1.AppliedPolicy) bool { return p.Mode == v1alpha1.Enforce })
	switch {
	case !guard.IsManaged():
		return report.Enforcer{
			Kind:   "unchecked guard",
			Works:  true,
			Detail: "Its owner runs the guard, so the operator cannot check it.",
		}
	case !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionGuardReady):
		return report.Enforcer{Kind: "guard", Detail: "The guard is not ready."}
	case guard.Audit && !isOverruled:
		return report.Enforcer{Kind: "guard", Detail: "The guard only audits, and refuses nothing."}
	case len(guard.Callers) == 0:
		return report.Enforcer{
			Kind: "guard", Works: true,
			Detail: "The guard serves. spec.guard.callers is not set, so callers may be able to go around it.",
		}
	}
	return report.Enforcer{
		Kind: "guard", Works: true, Detail: "The guard serves, and spec.guard.callers restricts who reaches it.",
	}
}

func (d *deployed) describeCatalog(b *report.Backend) {
	v := d.catalog.Verdict
	b.RequiresApproval, b.Calls = d.requiresApproval(), v.Calls
	for _, f := range rule.Reported(v.Findings) {
		b.Warnings = append(b.Warnings, f.Rule+": "+f.Problem)
	}
	for i := range v.Tools {
		tool := &v.Tools[i]
		definition := d.definition(tool.Name, tool.Served().Digest)
		b.Items = append(b.Items, d.describeItem(tool, definition))
		// Clients give a model these two in every request, and other content only when it is chosen.
		if kind := rule.KindOf(tool.Name); tool.Admitted && (kind == wire.Tool || kind == wire.Instructions) {
			b.Bytes += len(definition)
			b.LacksBytes = b.LacksBytes || definition == nil
		}
	}

	pending := &backendDiff{deployed: d}
	_ = pending.add(d, nil, (*policy.Tool).AwaitsApproval) // only a tool's name can be an error
	if len(pending.comparisons) > 0 {
		b.Review = new(pending.review())
		b.Awaiting = len(pending.comparisons)
	}
}

// describeItem takes the definition that callers get or, for an item that is not in service, its own. It may be nil.
func (d *deployed) describeItem(tool *policy.Tool, definition []byte) report.Item {
	item := report.Item{Label: tool.Label(), IsContent: tool.IsContent(), Digest: tool.Served().Digest}
	item.Verdict, _ = verdictOf(tool)
	if tool.Pinned() {
		item.Verdict = "pinned"
	}
	switch kind, listed := wire.ContentIn(definition); {
	case kind != nil:
		item.Description = cmp.Or(wire.TextAt(listed), wire.TextAt(listed, "description"),
			wire.TextAt(listed, "frontmatter", "description"))
	case definition != nil:
		item.Description, item.Hints = wire.TextAt(definition, "description"), hintWords(definition)
	}
	item.Approval = d.approvalNote(tool, definition)
	for _, f := range slices.Concat(rule.Reported(tool.Findings), exceptionsAmong(tool.Findings)) {
		note := report.Note{Rule: f.Rule, Text: f.Problem, IsException: f.Rule == rule.PolicyException.Name}
		if f.Policy != "" {
			note.Text = "MCPPolicy " + f.Policy + ": " + note.Text
		}
		item.Notes = append(item.Notes, note)
	}
	return item
}

func hintWords(definition []byte) (words []string) {
	hints, err := expression.HintsOf(definition)
	switch {
	case err != nil:
		return nil
	case hints.ReadOnly:
		words = []string{"read-only"}
	case hints.Destructive:
		words = []string{"destructive"}
	default:
		words = []string{"additive"}
	}
	if hints.Idempotent && !hints.ReadOnly {
		words = append(words, "idempotent")
	}
	if hints.OpenWorld {
		words = append(words, "open-world")
	}
	return words
}

// approvalNote says who approved the definition that callers get, and when. It is "" if nobody has.
func (d *deployed) approvalNote(tool *policy.Tool, definition []byte) string {
	approved, digest := d.approvals(tool.Name), tool.Served().Digest
	if len(approved) > 0 && !slices.Contains(approved, digest) {
		digest = rule.SortedDigest(definition)
	}
	if !slices.Contains(approved, digest) {
		return ""
	}
	for _, event := range slices.Backward(d.history.Tools[tool.Item()].Events) {
		if event.Change == review.DigestApproved && event.Digest == digest {
			return fmt.Sprintf(
				"%s, %s",
				cmp.Or(event.ApprovedBy, "not recorded"),
				event.Time.UTC().Format("2006-01-02"),
			)
		}
	}
	return "not recorded"
}
