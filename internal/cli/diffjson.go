package cli

import (
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

type jsonBackendDiff struct {
	Namespace string         `json:"namespace"`
	Name      string         `json:"name"`
	Tools     []jsonToolDiff `json:"tools"`
	Unlisted  []string       `json:"noLongerListed,omitempty"`
	Error     string         `json:"error,omitempty"`
}

type jsonToolDiff struct {
	Name       string         `json:"name"`
	Admitted   bool           `json:"admitted"`
	Approved   bool           `json:"approved"`
	ExcludedBy string         `json:"excludedBy,omitempty"`
	Digest     string         `json:"digest"`
	Definition jsontext.Value `json:"definition,omitzero"`
	Previous   *jsonPrevious  `json:"previous,omitzero"`
	Command    string         `json:"approveCommand,omitempty"`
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
		backend := jsonBackendDiff{Namespace: d.namespace, Name: d.name, Unlisted: d.unlisted}
		for _, tool := range d.approved {
			backend.Tools = append(backend.Tools, jsonToolDiff{
				Name: tool.Name, Admitted: tool.Admitted, Approved: true, Digest: tool.Digest,
			})
		}
		for _, c := range d.comparisons {
			backend.Tools = append(backend.Tools, d.asJSON(c))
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
		Name: c.tool.Name, Admitted: c.tool.Admitted, Digest: c.tool.Digest, Definition: jsonValue(c.after),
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
	if c.mayBeApproved() {
		tool.Command = d.commandFor(c.tool)
	}
	return tool
}
