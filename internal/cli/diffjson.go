package cli

import (
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/admission/change"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

type jsonBackendDiff struct {
	Namespace  string         `json:"namespace"`
	Name       string         `json:"name"`
	Tools      []jsonToolDiff `json:"tools"`
	Content    []jsonToolDiff `json:"content,omitempty"`
	Unlisted   []string       `json:"noLongerListed,omitempty"`
	Incomplete []string       `json:"incomplete,omitempty"`
	Error      string         `json:"error,omitempty"`
}

type jsonToolDiff struct {
	Name       string          `json:"name"`
	Admitted   bool            `json:"admitted"`
	Approved   bool            `json:"approved"`
	Pinned     bool            `json:"pinned,omitzero"`
	Removed    bool            `json:"removed,omitzero"`
	ExcludedBy string          `json:"excludedBy,omitempty"`
	Digest     string          `json:"digest"`
	Definition jsontext.Value  `json:"definition,omitzero"`
	Previous   *jsonPrevious   `json:"previous,omitzero"`
	Changes    []change.Change `json:"changes"`
	// Approval is the digest that approve would write.
	Approval string `json:"approvalDigest,omitempty"`
	Command  string `json:"approveCommand,omitempty"`
}

type jsonPrevious struct {
	Approved   bool           `json:"approved"`
	Digest     string         `json:"digest"`
	Definition jsontext.Value `json:"definition,omitzero"`
}

// jsonValue leaves out what is not JSON, as a definition in an edited review record may be.
func jsonValue(definition []byte) jsontext.Value {
	if !jsontext.Value(definition).IsValid() {
		return nil
	}
	return definition
}

// printDiffsAsJSON also lists the members that could not be read, so that a program does not take them for unchanged.
func printDiffsAsJSON(out io.Writer, diffs []*backendDiff, members []fleetMember) error {
	var report struct {
		Backends []jsonBackendDiff `json:"backends"`
	}
	for _, d := range diffs {
		backend := jsonBackendDiff{Namespace: d.namespace, Name: d.name, Unlisted: d.removed, Incomplete: d.gaps}
		add := func(item rule.Item, entry jsonToolDiff) {
			if item.IsContent() {
				backend.Content = append(backend.Content, entry)
			} else {
				backend.Tools = append(backend.Tools, entry)
			}
		}
		for _, tool := range d.approved {
			add(tool.Item(), jsonToolDiff{
				Name: rule.PublicName(tool.Name), Admitted: tool.Admitted, Approved: true, Digest: tool.Digest,
			})
		}
		for _, c := range d.comparisons {
			add(c.tool.Item(), d.asJSON(c))
		}
		for _, label := range d.removed {
			item := rule.ItemLabelled(label)
			add(item, jsonToolDiff{Name: label, Removed: true, Changes: change.Removal(item)})
		}
		report.Backends = append(report.Backends, backend)
	}
	for _, m := range members {
		if m.err != nil {
			report.Backends = append(report.Backends, jsonBackendDiff{
				Namespace: m.backend.Namespace, Name: m.backend.Name, Error: m.err.Error(),
			})
		}
	}
	return printJSON(out, report)
}

func (d *backendDiff) asJSON(c comparison) jsonToolDiff {
	tool := jsonToolDiff{
		Name:       rule.PublicName(c.tool.Name),
		Admitted:   c.tool.Admitted && !c.tool.Pinned(),
		Digest:     c.tool.Digest,
		Definition: jsonValue(c.after),
		Pinned:     c.tool.Pinned(),
		Changes:    c.changes,
		Approval:   c.approval,
		Command:    d.commandFor(c),
	}
	if cause := obstacle(c.tool); cause != nil {
		tool.ExcludedBy = cause.Rule
	} else if cause := c.tool.Cause(); cause != nil {
		tool.ExcludedBy = cause.Rule
	}
	if c.before != nil {
		tool.Previous = &jsonPrevious{
			Approved: !c.isBeforeUnapproved, Digest: canonical.Digest(c.before), Definition: jsonValue(c.before),
		}
	}
	return tool
}
