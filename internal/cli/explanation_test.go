package cli

import (
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// governedBackend has a tool that a policy excludes, one that an audit would exclude, and one on a gated pod.
func governedBackend() *snapshot {
	tool := func(name string, r *rule.Rule, from string) policy.Tool {
		finding := r.At("", "It is destructive.").WithFix("Ask.")
		finding.Policy = from
		return policy.Tool{
			Tool:     rule.Tool{Name: name, Digest: "sha256:1", Findings: []rule.Finding{finding}},
			Admitted: finding.Action != rule.Exclude,
		}
	}
	backend := &v1alpha1.MCPBackend{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders"}, Status: v1alpha1.MCPBackendStatus{
			Conditions: []metav1.Condition{
				{
					Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue,
					Reason: v1alpha1.ReasonPublished, Message: "Fine.",
				},
			},
			Catalog:          &v1alpha1.CatalogStatus{},
			FirstSuccessTime: &metav1.Time{Time: time.Unix(0, 0)},
			Policies: []v1alpha1.AppliedPolicy{
				{Name: "next", Mode: v1alpha1.Audit, ExcludedTools: 1}, {
					Name: "prod", Mode: v1alpha1.Enforce, ExcludedTools: 1,
				},
			},
			Warnings: []v1alpha1.ToolFinding{
				{Reason: v1alpha1.ReasonOverrideOverruled, Policy: "prod", Message: "It stays Exclude."},
				{Reason: "Other"},
			},
			Replicas: &v1alpha1.ReplicasStatus{GatedTools: []v1alpha1.GatedTool{
				{
					Pod: "p1", ToolFinding: v1alpha1.ToolFinding{
						Name: "refund", Reason: rule.PolicyViolation.Name, Policy: "prod", Message: "No.",
					},
				},
			}},
		}}
	tools := []policy.Tool{
		tool("drop\t\x1b[2J", rule.PolicyViolation, "prod"), tool("refund", rule.PolicyAudit, "next"),
	}
	return &snapshot{backend: backend, catalog: &store.Catalog{Verdict: policy.Verdict{Tools: tools}}}
}

func expectLines(t *testing.T, write func(*report.Printer) error, lines ...string) {
	t.Helper()
	var out strings.Builder
	if err := write(&report.Printer{Out: &out}); err != nil {
		t.Fatal(err)
	}
	text := regexp.MustCompile(" +").ReplaceAllString(out.String(), " ")
	for _, line := range lines {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("%q is missing from:\n%s", line, &out)
		}
	}
}

func TestWhyNamesPolicies(t *testing.T) {
	s := governedBackend()
	expectLines(t, func(p *report.Printer) error { return s.why(p, nil) },
		"MCPPolicy next applies in Audit mode, and would exclude 1 tool.",
		"MCPPolicy prod applies in Enforce mode, and excludes 1 tool.",
		"OverrideOverruled: It stays Exclude.", "refund admitted PolicyAudit(next) 1970-01-01T00:00:00Z")
	expectLines(t, func(p *report.Printer) error { return s.why(p, []string{"refund"}) }, " from MCPPolicy next")
	fleet := explainFleet([]fleetMember{{backend: s.backend, snapshot: s}})
	expectLines(t, func(p *report.Printer) error { return fleet.print(p, "here") },
		"1 backend here, 1 Ready. Tools: 1 admitted, 1 excluded, 0 held, 1 gated",
		`shop/orders drop\u0009\u001B[2J excluded PolicyViolation prod 1970-01-01T00:00:00Z`,
		"shop/orders refund gated, on pod p1 PolicyViolation prod -",
		"would exclude\nBACKEND TOOL POLICY MESSAGE\nshop/orders refund next It is destructive.",
		"Warnings\nBACKEND REASON MESSAGE\nshop/orders OverrideOverruled It stays Exclude.")
}

func TestWhyJSONIsStable(t *testing.T) {
	var out strings.Builder
	if err := governedBackend().whyJSON(&out, []string{"refund"}); err != nil {
		t.Fatal(err)
	}
	want := `{"backends": [{"namespace": "shop", "name": "orders", "ready": {"status": "True", "reason": "CatalogPublished", "message": "Fine."},
		"policies": [{"name": "next", "mode": "Audit", "requiresApproval": false, "excludedTools": 1}, {"name": "prod", "mode": "Enforce", "requiresApproval": false, "excludedTools": 1}],
		"warnings": [{"reason": "OverrideOverruled", "policy": "prod", "message": "It stays Exclude."}], "exports": [], "verify": [], "findings": [],
		"tools": [{"name": "refund", "verdict": "admitted", "since": "1970-01-01T00:00:00Z", "digest": "sha256:1", "findings": [
			{"rule": "PolicyAudit", "action": "Warn", "policy": "next", "pointer": "", "message": "MCPPolicy next: It is destructive. Fix: Ask."}]},
		{"name": "refund", "verdict": "gated", "pod": "p1", "findings": [
			{"rule": "PolicyViolation", "action": "Exclude", "policy": "prod", "pointer": "", "message": "No."}]}], "content": []}], "sharedNames": []}`
	if strings.Join(strings.Fields(out.String()), "") != strings.Join(strings.Fields(want), "") {
		t.Errorf("got %s", &out)
	}
	if err := governedBackend().whyJSON(&out, []string{"nothing"}); err == nil {
		t.Error("a tool that is not listed gave no error")
	}
}
