// Package report shows a check, a review or a fleet, for people and for programs.
package report

import (
	"bytes"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Check is one run of the check command.
type Check struct {
	// Source is the URL or the file.
	Source string
	// Server is nil for a file, and Lines for a URL.
	Server *wire.Server
	Lines  map[string]int
	// IsStatic is true where no probe can be sent: for a file or a command.
	IsStatic      bool
	Verdict       policy.Verdict
	SuspectedRuns *evidence.SuspectedRuns
	Calls         []Call
	Failure       *failure.Error

	ToolsWithUnreadViews int
}

// HasFaults reports whether any tool or content is excluded for a fault.
func (c *Check) HasFaults() bool {
	return slices.ContainsFunc(c.Verdict.Tools, func(tool policy.Tool) bool { return tool.Faulty() })
}

// HasViolations reports whether any tool or content fails a validation of an enforced MCPPolicy.
func (c *Check) HasViolations() bool {
	return slices.ContainsFunc(c.Verdict.Tools, func(tool policy.Tool) bool { return tool.Denied() })
}

// LinesOf returns the line of a file at which each tool begins, by name.
func LinesOf(text []byte, tools [][]byte) map[string]int {
	lines, line := map[string]int{}, 1
	for _, tool := range tools {
		before, after, found := bytes.Cut(text, tool)
		if !found {
			break // an event stream has cut it into lines
		}
		line += bytes.Count(before, []byte("\n"))
		lines[wire.NameOf(tool)] = line
		text, line = after, line+bytes.Count(tool, []byte("\n"))
	}
	return lines
}

// AddLinesOfContent finds the content of a saved listing in its file. A view is found by its URI.
func AddLinesOfContent(lines map[string]int, text []byte, definitions [][]byte) {
	for _, definition := range definitions {
		kind, listed := wire.ContentIn(definition)
		if kind == wire.View {
			listed = jsonscan.Member(listed, kind.NameMember)
		}
		if at := bytes.LastIndex(text, listed); at >= 0 {
			lines[rule.NameIn(definition)] = 1 + bytes.Count(text[:at], []byte("\n"))
		}
	}
}

type jsonReport struct {
	ProtocolVersion string               `json:"protocolVersion,omitempty"`
	Server          *wire.Implementation `json:"server,omitzero"`
	Tools           []jsonTool           `json:"tools"`
	Content         []jsonTool           `json:"content"`
	HiddenTools     []jsonTool           `json:"hiddenTools"`
	Findings        []jsonFinding        `json:"findings"`
	Calls           []Call               `json:"calls,omitempty"`
	ProbeMayHaveRun string               `json:"probeMayHaveRun,omitempty"`
	Quarantined     []string             `json:"quarantined,omitempty"`
	Error           *failure.Error       `json:"error,omitzero"`
}

type jsonTool struct {
	Name     string           `json:"name"`
	Admitted *bool            `json:"admitted,omitzero"`
	Guarded  bool             `json:"guarded,omitzero"`
	Needs    []catalog.Need   `json:"needs,omitempty"`
	Digest   string           `json:"digest,omitempty"`
	Headers  []catalog.Header `json:"headers,omitempty"`
	Findings []jsonFinding    `json:"findings"`
}

type jsonFinding struct {
	Rule    string      `json:"rule"`
	Action  rule.Action `json:"action"`
	Policy  string      `json:"policy,omitempty"`
	Pointer string      `json:"pointer"`
	Message string      `json:"message"`
}

func jsonFindings(findings []rule.Finding) []jsonFinding {
	var out []jsonFinding
	for _, f := range rule.Reported(findings) {
		out = append(out, jsonFinding{
			Rule: f.Rule, Action: f.Action, Policy: f.Policy, Pointer: f.Pointer, Message: f.Message(),
		})
	}
	return out
}

// WriteJSON writes the report for programs.
func (c *Check) WriteJSON(out io.Writer) error {
	report := jsonReport{Findings: jsonFindings(c.Verdict.Findings), Calls: c.Calls, Error: c.Failure}
	if c.Server != nil {
		report.ProtocolVersion, report.Server = c.Server.ProtocolVersion, &c.Server.Info
	}
	if runs := c.SuspectedRuns.Describe(); len(runs) > 0 {
		report.ProbeMayHaveRun = runs[0].Tool
		for _, tool := range c.SuspectedRuns.Quarantined {
			report.Quarantined = append(report.Quarantined, tool.Name)
		}
	}
	for _, tool := range c.Verdict.Tools {
		entry := jsonTool{
			Name:     rule.PublicName(tool.Name),
			Admitted: new(tool.Exportable()),
			Guarded:  tool.Guarded(),
			Needs:    tool.Needs(),
			Digest:   tool.Digest,
			Headers:  tool.CatalogHeaders(),
			Findings: jsonFindings(tool.Findings),
		}
		if tool.IsContent() {
			report.Content = append(report.Content, entry)
		} else {
			report.Tools = append(report.Tools, entry)
		}
	}
	for _, tool := range c.Verdict.Hidden {
		report.HiddenTools = append(report.HiddenTools, jsonTool{
			Name: tool.Name, Headers: tool.CatalogHeaders(), Findings: jsonFindings(tool.Findings),
		})
	}
	return writeJSON(out, report)
}

func writeJSON(out io.Writer, value any) error {
	// A file's name may be any bytes.
	text, err := json.Marshal(value, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, safetext.EscapeJSON(string(text))+"\n")
	return err
}
