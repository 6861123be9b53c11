package report

import (
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/internal/version"
)

// The parts of SARIF 2.1.0 that are used.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		Invocations []sarifInvocation `json:"invocations"`
		// Results is absent after a failure: an empty list would say that all is well.
		Results []sarifResult `json:"results,omitzero"`
	}
	sarifDriver struct {
		Name    string      `json:"name"`
		Version string      `json:"version"`
		Rules   []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID      string    `json:"id"`
		Short   sarifText `json:"shortDescription"`
		Full    sarifText `json:"fullDescription"`
		Help    sarifText `json:"help"`
		Default struct {
			Level string `json:"level"`
		} `json:"defaultConfiguration"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifInvocation struct {
		Successful    bool                `json:"executionSuccessful"`
		Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
	}
	sarifNotification struct {
		Level   string    `json:"level"`
		Message sarifText `json:"message"`
	}
	sarifResult struct {
		RuleID       string            `json:"ruleId"`
		RuleIndex    int               `json:"ruleIndex"`
		Level        string            `json:"level"`
		Message      sarifText         `json:"message"`
		Locations    []sarifLocation   `json:"locations"`
		Fingerprints map[string]string `json:"partialFingerprints"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int `json:"startLine"`
			} `json:"region"`
		} `json:"physicalLocation"`
		Logical []sarifLogicalLocation `json:"logicalLocations,omitempty"`
	}
	sarifLogicalLocation struct {
		Name          string `json:"name"`
		QualifiedName string `json:"fullyQualifiedName"`
	}
)

func sarifLevel(kind rule.Kind, action rule.Action) string {
	switch {
	case kind == rule.Policy:
		return "note"
	case action == rule.Exclude:
		return "error"
	}
	return "warning"
}

// In a SARIF message, brackets make links and braces make placeholders.
var sarifEscaper = strings.NewReplacer("[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func sarifMessage(text string) sarifText {
	return sarifText{sarifEscaper.Replace(safetext.Escape(text))}
}

// artifactURI is always relative, since GitHub refuses a location with another scheme than that of the checkout.
func (c *Check) artifactURI() string {
	path := c.Source
	if server, err := url.Parse(c.Source); err == nil && server.Host != "" {
		path = strings.ReplaceAll(server.Host, ":", "_") + server.Path
	} else if dir, err := os.Getwd(); err == nil && filepath.IsAbs(path) {
		if path, err = filepath.Rel(dir, path); err != nil || !filepath.IsLocal(path) {
			path = filepath.Base(c.Source)
		}
	}
	return (&url.URL{Path: filepath.ToSlash(filepath.Clean(path))}).String()
}

// WriteSARIF writes the report for code scanning.
func (c *Check) WriteSARIF(out io.Writer) error {
	run := sarifRun{Invocations: []sarifInvocation{{Successful: c.Failure == nil}}}
	run.Tool.Driver = sarifDriver{Name: "mcpadmit", Version: version.String()}
	for _, r := range rule.All {
		entry := sarifRule{ID: r.Name, Short: sarifText{r.Name}, Full: sarifText{r.Explanation}, Help: sarifText{r.Fix}}
		entry.Default.Level = sarifLevel(r.Kind, r.Default)
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, entry)
	}
	if c.Failure != nil {
		run.Invocations[0].Notifications = []sarifNotification{
			{"error", sarifMessage(string(c.Failure.Reason) + ": " + c.Failure.Message)},
		}
	} else {
		run.Results = append([]sarifResult{}, c.sarifResults(nil, c.Verdict.Findings)...)
	}
	for _, tool := range slices.Concat(c.Verdict.Tools, c.Verdict.Hidden) {
		run.Results = append(run.Results, c.sarifResults(&tool, tool.Findings)...)
	}
	return writeJSON(out, sarifLog{
		Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run},
	})
}

func (c *Check) sarifResults(tool *policy.Tool, findings []rule.Finding) []sarifResult {
	var results []sarifResult
	for _, f := range rule.Reported(findings) {
		var location sarifLocation
		location.Physical.Artifact.URI, location.Physical.Region.StartLine = c.artifactURI(), 1
		place := "The server"
		if tool != nil {
			place = strings.TrimSuffix(tool.Label()+" at "+f.Pointer, " at ")
			location.Physical.Region.StartLine = max(1, c.Lines[tool.Name])
			location.Logical = []sarifLogicalLocation{
				{Name: tool.Label(), QualifiedName: tool.Label() + safetext.Escape(f.Pointer)},
			}
		}
		results = append(results, sarifResult{
			RuleID: f.Rule, RuleIndex: slices.Index(rule.All, rule.Named(f.Rule)),
			Level:   sarifLevel(f.Kind(), f.Action),
			Message: sarifMessage(place + ": " + f.Message()), Locations: []sarifLocation{location},
			Fingerprints: map[string]string{"mcpadmit/v1": canonical.Digest([]byte(f.Rule + " " + place))},
		})
	}
	return results
}
