package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

// Only a cluster gives approve a PolicyViolation, so no script can.
func TestAllExplainsAToolThatAPolicyExcludes(t *testing.T) {
	findings := []rule.Finding{
		{Rule: rule.PolicyViolation.Name, Action: rule.Exclude}, {Rule: rule.NotApproved.Name, Action: rule.Exclude},
	}
	source := &build{tools: []policy.Tool{{Tool: rule.Tool{Name: "drop", Findings: findings}}}}
	var out strings.Builder
	chosen, err := (&approveOptions{all: true}).choose(&cobra.Command{}, &report.Printer{Out: &out}, source, nil)
	if want := "drop is excluded by PolicyViolation, which approval does not change.\n"; err != nil ||
		len(chosen) > 0 || out.String() != want {
		t.Errorf("got %v, %v and %q, want only %q", chosen, err, out.String(), want)
	}
}
