//go:build interop

package interop

import (
	"encoding/json"
	"os/exec"
	"slices"
	"testing"
)

// The reference server offers some tools only to a client that declares elicitation, sampling and roots.
func TestServerEverything(t *testing.T) {
	t.Parallel()
	const server = "typescript/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
	output, err := exec.CommandContext(t.Context(), bin+"mcpadmit", "check", "--output", "json", "--", "node",
		server, "stdio").Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	var report struct {
		ProtocolVersion string
		Tools           []struct{ Name string }
	}
	must(t, json.Unmarshal(output, &report))
	var names []string
	for _, tool := range report.Tools {
		names = append(names, tool.Name)
	}
	for _, name := range []string{"echo", "get-roots-list", "trigger-elicitation-request", "trigger-sampling-request"} {
		if !slices.Contains(names, name) {
			t.Errorf("%s is not among %v", name, names)
		}
	}
	if len(names) != 17 || report.ProtocolVersion != legacyVersion {
		t.Errorf("got %d tools on protocol %s, want 17 on %s", len(names), report.ProtocolVersion, legacyVersion)
	}
}
