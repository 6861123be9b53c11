//go:build interop

package interop

import (
	"cmp"
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

type finding struct{ Rule, Pointer string }

type reportedTool struct {
	Name     string
	Admitted bool
	Findings []finding
}

// report is one run of mcpadmit check.
type report struct {
	ProtocolVersion    string
	Tools, HiddenTools []reportedTool
	Findings           []finding
	ProbeMayHaveRun    string

	text     string
	exitCode int
	// runs counts the handlers that ran meanwhile.
	runs int
}

// check runs the CLI. It takes the served tools that are not listed to be hidden.
func (s server) check(t *testing.T, args ...string) (r report) {
	t.Helper()
	command := exec.CommandContext(t.Context(), bin+"mcpadmit",
		append([]string{"check", s.url, "--output", "json", "--hidden", servedFile, "-f", "testdata/backend.yaml"},
			args...)...)
	command.Stderr = t.Output()
	r.runs = s.runsDuring(t, func() {
		output, err := command.Output()
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			must(t, err)
		}
		r.text, r.exitCode = string(output), command.ProcessState.ExitCode()
	})
	must(t, json.Unmarshal([]byte(r.text), &r))
	return r
}

func (r report) tool(t *testing.T, name string) reportedTool {
	t.Helper()
	among := r.Tools
	if name == hiddenTool {
		among = r.HiddenTools
	}
	i := slices.IndexFunc(among, func(tool reportedTool) bool { return tool.Name == name })
	if i < 0 {
		t.Fatalf("the report lacks %s:\n%s", name, r.text)
	}
	return among[i]
}

// probed sorts findings, and leaves out those that no server's behaviour decides.
func probed(findings []finding) []finding {
	findings = slices.DeleteFunc(slices.Clone(findings), func(f finding) bool {
		kind := rule.Named(f.Rule).Kind
		return kind != rule.Probed && kind != rule.Backend
	})
	slices.SortFunc(findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.Pointer, b.Pointer), cmp.Compare(a.Rule, b.Rule))
	})
	return findings
}

func wantFindings(t *testing.T, of string, got, want []finding) {
	t.Helper()
	got, want = probed(got), probed(want)
	if !slices.Equal(got, want) {
		t.Errorf("%s: the check found %v, but real calls show %v", of, got, want)
	}
}

// wantInert asserts what holds for every check without --live.
func (s server) wantInert(t *testing.T, r report) {
	t.Helper()
	if r.runs != 0 || r.ProbeMayHaveRun != "" {
		t.Errorf("the check ran %d handlers:\n%s", r.runs, r.text)
	}
	wantCode := 0
	if slices.ContainsFunc(r.Tools, func(tool reportedTool) bool { return !tool.Admitted }) {
		wantCode = 1
	}
	if r.exitCode != wantCode {
		t.Fatalf("the exit status is %d, want %d:\n%s", r.exitCode, wantCode, r.text)
	}
	await(t, "the check's sessions to close", func() bool { return s.counters(t).SessionsOpen == 0 })
}
