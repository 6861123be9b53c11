package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

type diffOptions struct {
	*cluster
	fileOptions
	flags *fleetFlags
}

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff [BACKEND [TOOL]]", Short: "Compare the old and the new definition of held or changed tools",
		Args: cobra.MaximumNArgs(2),
		Example: `  kubectl mcpadmit diff orders
  kubectl mcpadmit diff -A -l team=shop
  mcpadmit diff orders -f backends/orders.yaml --from http://localhost:8080/mcp`,
	}
	o := diffOptions{cluster: onCluster(cmd), flags: onFleet(cmd)}
	o.addFlags(cmd, "the backend's `manifest`; with --from, compare against its lock file")
	cmd.RunE = o.run
	return cmd
}

// backendDiff is what diff found for one backend.
type backendDiff struct {
	namespace, name string
	comparisons     []comparison
	// approved are tools that were asked for or held, and need nothing.
	// unlisted are the labels of approved tools that a build lacks.
	approved []*policy.Tool
	unlisted []string
	// command approves a tool that is appended to it.
	command string
	// deployed is nil with --from.
	deployed *deployed
}

func (o *diffOptions) run(cmd *cobra.Command, args []string) error {
	if err := errors.Join(o.flags.validate(args), o.validate()); err != nil {
		return err
	}
	if len(args) == 0 {
		return o.runOnFleet(cmd)
	}
	d, err := o.diffOne(cmd, args[0], args[1:])
	if err != nil {
		return err
	}
	if o.flags.wantsJSON() {
		return printDiffsAsJSON(cmd.OutOrStdout(), []*backendDiff{d}, nil)
	}
	p := printerFor(cmd)
	d.print(p)
	return p.Err()
}

func (o *diffOptions) runOnFleet(cmd *cobra.Command) error {
	if o.file != "" {
		return errors.New("with -f, name the backend")
	}
	members, err := o.fleet(cmd.Context(), o.flags)
	if err != nil {
		return err
	}
	var diffs []*backendDiff
	for _, m := range members {
		if m.snapshot == nil {
			continue
		}
		if d, _ := o.diffDeployed(cmd, m.snapshot, nil); len(d.comparisons) > 0 { // only a tool's name can be an error
			diffs = append(diffs, d)
		}
	}
	if o.flags.wantsJSON() {
		return errors.Join(printDiffsAsJSON(cmd.OutOrStdout(), diffs, members), unreadable(members))
	}
	p := printerFor(cmd)
	for _, d := range diffs {
		p.Line(report.Bold, "=== %s/%s", d.namespace, d.name)
		d.print(p)
		p.Line(report.Plain, "")
	}
	p.Line(report.Plain, "Held or changed tools were found in %d of %s %s.", len(diffs),
		report.Count(len(members), "backend"), o.flags.scope(o.cluster))
	return errors.Join(p.Err(), unreadable(members))
}

// diffOne takes no tool's name, or one.
func (o *diffOptions) diffOne(cmd *cobra.Command, name string, tool []string) (*backendDiff, error) {
	if o.file != "" {
		file, err := openManifest(cmd, o.file, o.overrides.Context.Namespace, name)
		if err != nil {
			return nil, err
		}
		if o.from != "" {
			return o.diffBuild(cmd, file, tool)
		}
		o.preferNamespace(file.Namespace)
	}
	s, err := o.snapshot(cmd.Context(), name)
	if err != nil {
		return nil, err
	}
	return o.diffDeployed(cmd, s, tool)
}

func (o *diffOptions) diffBuild(cmd *cobra.Command, file *manifestFile, tool []string) (*backendDiff, error) {
	b, err := o.listBuild(cmd, file)
	if err != nil {
		return nil, err
	}
	d := &backendDiff{
		namespace: file.Namespace, name: file.name,
		command: cmd.Root().DisplayName() + " approve " + shellWord(file.name, "BACKEND"),
	}
	if file.namespace != "" {
		d.command += " -n " + shellWord(file.namespace, "NAMESPACE")
	}
	d.command += " -f " + shellWord(o.file, "FILE") + " --from " + shellWord(o.from, "SOURCE")
	if len(tool) == 0 {
		d.unlisted = b.unlisted()
	}
	return d, d.add(b, tool, func(tool *policy.Tool) bool { return tool.Has(rule.NotApproved) })
}

func (o *diffOptions) diffDeployed(cmd *cobra.Command, s *snapshot, tool []string) (*backendDiff, error) {
	source := deployedFrom(s)
	d := &backendDiff{namespace: s.backend.Namespace, name: s.backend.Name, deployed: source}
	d.command = fmt.Sprintf("%s approve %s -n %s", cmd.Root().DisplayName(), d.name, d.namespace)
	if o.file != "" || manifest.ManagedBy(s.backend) != "" {
		d.command += " -f " + shellWord(o.file, "FILE")
	}
	err := d.add(source, tool, func(tool *policy.Tool) bool {
		hasChanged := source.previousDigest(tool) != "" && !s.isApproved(tool.Name, tool.Digest)
		return tool.Has(rule.NotApproved) || hasChanged && !s.requiresApproval()
	})
	// A tool that can be approved is compared with an approved definition or shown whole,
	// so that a forged record hides none of it.
	for i, c := range d.comparisons {
		if c.before == nil && (!s.requiresApproval() || obstacle(c.tool) != nil) {
			c.before = source.definition(c.tool.Name, source.previousDigest(c.tool))
			c.isBeforeUnapproved = c.before != nil
			d.comparisons[i] = c
		}
	}
	return d, err
}

// add compares the tool that has the name, or with no name, those that are of interest.
func (d *backendDiff) add(source toolSource, name []string, isOfInterest func(*policy.Tool) bool) error {
	tools := source.reviewable()
	if len(name) == 0 {
		tools = slices.DeleteFunc(tools, func(tool policy.Tool) bool { return !isOfInterest(&tool) })
	} else {
		tools = named(tools, name[0])
		if len(tools) == 0 {
			return source.notListed(name[0])
		}
	}
	for _, tool := range tools {
		switch {
		case !source.isApproved(tool.Name, tool.Digest):
			d.comparisons = append(d.comparisons, compare(source, &tool))
		case len(named(tools, tool.Name)) == 1: // otherwise a gated pod's definition is the one to read
			d.approved = append(d.approved, &tool)
		}
	}
	return nil
}

func (d *backendDiff) print(p *report.Printer) {
	if len(d.comparisons)+len(d.approved) == 0 {
		p.Line(report.Plain, "No tool of %s is held for approval.", d.name)
	}
	if d.deployed != nil {
		d.deployed.explainGate(p)
	}
	for _, tool := range d.approved {
		p.Line(report.Plain, "%s is already approved.", tool.Label())
	}
	for _, c := range d.comparisons {
		c.print(p)
		if c.mayBeApproved() {
			p.Line(report.Faint, "To approve exactly this: %s", d.commandFor(c.tool))
		}
	}
	if len(d.unlisted) > 0 {
		p.Line(report.Yellow, "These tools are approved, and no longer listed: %s", strings.Join(d.unlisted, ", "))
	}
}

func (d *backendDiff) commandFor(tool *policy.Tool) string {
	return d.command + " " + shellSafe(tool.Name) + "@" + tool.Digest
}

// shellSafe leaves out a name that could do something when pasted. The digest identifies the tool alone.
func shellSafe(name string) string {
	if rule.IsUsualName(name) && name[0] != '-' {
		return name
	}
	return ""
}

var plainWord = regexp.MustCompile(`^[\w./][\w./:-]*$`)

// shellWord puts a placeholder for a word that could do something when pasted,
// and so for a URL whose query may hold a key.
func shellWord(word, placeholder string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return placeholder
}
