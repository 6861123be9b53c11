package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
)

func TestAPolicyWithATypoIsRefusedWhateverItsStatusHolds(t *testing.T) {
	cmd := &cobra.Command{}
	cmd.SetIn(strings.NewReader(`apiVersion: mcpadmit.dev/v1alpha1
kind: MCPPolicy
metadata: {name: p}
spec: {namespaceSelector: {}, validations: [{name: v, expression: typo}]}
status: {lastCompiled: {validations: [{name: v, expression: "true"}]}}`))
	_, err := readPolicies(cmd, []string{"-"}, expression.Backend{})
	if err == nil || !strings.Contains(err.Error(), "does not compile: validation v") {
		t.Errorf("got %v", err)
	}
}
