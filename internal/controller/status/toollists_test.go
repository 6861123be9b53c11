package status

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

func TestEveryEntryHasItsFixAsAField(t *testing.T) {
	long := strings.Repeat("\x00世", 500)
	forged := rule.Finding{Rule: rule.InvalidSchema.Name, Action: rule.Exclude, Problem: long, Advice: long}
	c := &store.Catalog{Size: store.WithoutExclusions, Verdict: policy.Verdict{
		Tools:    []policy.Tool{{Tool: rule.Tool{Name: "a", Findings: []rule.Finding{forged}}}},
		Findings: []rule.Finding{rule.LegacyProtocolAccepted.At("", "It does.")},
	}}
	backend := &policy.Policy{Interval: time.Hour}
	backend.Rules = []v1alpha1.RuleOverride{{Name: "InvalidSchema", Action: "Warn"}}
	governed := backend.Under([]*policy.Cluster{
		policy.Compile(&v1alpha1.MCPPolicy{Spec: v1alpha1.MCPPolicySpec{
			MaxCatalogAge: &metav1.Duration{Duration: time.Hour},
			Rules:         []v1alpha1.RuleFloor{{Name: "InvalidSchema", Action: "Exclude"}},
		}}),
		policy.Compile(&v1alpha1.MCPPolicy{Spec: v1alpha1.MCPPolicySpec{
			Validations: []v1alpha1.Validation{{Name: "v", Expression: "typo"}},
		}}),
	}, expression.Backend{}, time.Now())

	var status v1alpha1.MCPBackendStatus
	describeTools(&status, c, governed.Warnings, errors.New(long))
	entries := slices.Concat(status.ExcludedTools, status.Warnings)
	if len(entries) != 8 {
		t.Errorf("got %d entries", len(entries))
	}
	for _, entry := range entries {
		isSafe := len(entry.Message) <= 512 && len(entry.Fix) <= 320 && !strings.Contains(entry.Message, "\x00")
		if entry.Fix == "" || !strings.HasSuffix(entry.Message, " Fix: "+entry.Fix) || !isSafe {
			t.Errorf("%s has the fix %q, and the message %q", entry.Reason, entry.Fix, entry.Message)
		}
	}
}
