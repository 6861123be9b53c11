package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/admission/change"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

type diffOptions struct {
	*cluster
	fileOptions
	flags  *fleetFlags
	base   string
	full   bool
	failOn []string
}

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff [BACKEND [ITEM]]", Short: "Review what has changed in the tools and content that await approval",
		Long: `Review what has changed in the tools and content that await approval.
` + itemHelp + `

A summary comes first. Then each change follows once, with the tools that share it.
Removed words are [-marked like this-], and new ones {+like this+}.

Exit status:
  0  The review was printed.
  1  It has a change of a class that --fail-on names.
  2  It could not be made, or with --fail-on, some content could not be listed.`,
		Args: cobra.MaximumNArgs(2),
		Example: `  kubectl mcpadmit diff orders
  kubectl mcpadmit diff -A -l team=shop
  mcpadmit diff orders -f backends/orders.yaml --from http://localhost:8080/mcp -o markdown
  mcpadmit diff --base old.json --from new.json --fail-on breaking,privilege`,
	}
	o := diffOptions{cluster: onCluster(cmd), flags: addFleetFlags(cmd, "backends", "text", "json", "markdown")}
	o.addFlags(cmd, "the backend's `manifest`; with --from, compare against its lock file")
	cmd.Flags().StringVar(&o.base, "base", "", "compare --from against this older `URL or file`, without a manifest")
	cmd.Flags().BoolVar(&o.full, "full", false, "after the summary, show a line diff of each tool")
	cmd.Flags().StringSliceVar(&o.failOn, "fail-on", nil,
		"exit with status 1 if a change has one of these `classes`: "+strings.Join(classNames(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("fail-on",
		cobra.FixedCompletions(classNames(), cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = o.run
	return cmd
}

func classNames() (names []string) {
	for _, class := range change.Classes {
		names = append(names, strings.ToLower(string(class)))
	}
	return names
}

// backendDiff is what diff found for one backend.
type backendDiff struct {
	namespace, name string
	comparisons     []comparison
	// approved are tools that were asked for or held, and need nothing.
	approved []*policy.Tool
	// removed are labels.
	removed []string
	// gaps say what the review lacks.
	gaps []string
	// command approves a tool that is appended to it. It is empty with --base.
	command string
	// deployed is nil with --from.
	deployed *deployed
}

func (o *diffOptions) validateFlags(args []string) error {
	for i, class := range o.failOn {
		o.failOn[i] = strings.ToLower(strings.TrimSpace(class))
		if !slices.Contains(classNames(), o.failOn[i]) {
			return fmt.Errorf("--fail-on has %q, and takes %s", class, strings.Join(classNames(), ", "))
		}
	}
	switch hasBackend := len(args) > 0 || o.file != "" || o.flags.allNamespaces || o.flags.selector != ""; {
	case o.base != "" && (o.from == "" || hasBackend):
		return errors.New("--base needs --from, and takes neither a backend nor -f, -A or -l")
	case o.file != "" && len(args) == 0:
		return errors.New("with -f, name the backend")
	case o.full && o.flags.output != "text":
		return errors.New("--full is for the output format text")
	}
	return errors.Join(o.flags.validate(args), o.validate(o.base))
}

func (o *diffOptions) run(cmd *cobra.Command, args []string) error {
	if err := o.validateFlags(args); err != nil {
		return err
	}
	var diffs []*backendDiff
	var members []fleetMember
	var err error
	isFleet := len(args) == 0 && o.base == ""
	if isFleet {
		diffs, members, err = o.diffFleet(cmd)
	} else {
		diffs = make([]*backendDiff, 1)
		diffs[0], err = o.diffOne(cmd, args)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(o.print(cmd, diffs, members, isFleet), unreadable(members)); err != nil {
		return err
	}
	if slices.ContainsFunc(diffs, o.fails) {
		return exitFaults
	}
	if len(o.failOn) > 0 && slices.ContainsFunc(diffs, func(d *backendDiff) bool { return len(d.gaps) > 0 }) {
		return errors.New("some content could not be listed, so --fail-on cannot tell whether it has changed")
	}
	return nil
}

func (o *diffOptions) fails(d *backendDiff) bool {
	return slices.ContainsFunc(d.review().Tools, func(tool report.ReviewedTool) bool {
		return slices.ContainsFunc(tool.Changes, func(c change.Change) bool {
			return slices.Contains(o.failOn, strings.ToLower(string(c.Class)))
		})
	})
}

func (o *diffOptions) diffFleet(cmd *cobra.Command) (diffs []*backendDiff, members []fleetMember, err error) {
	members, err = o.fleet(cmd.Context(), o.flags)
	for _, m := range members {
		if m.snapshot == nil {
			continue
		}
		d, _ := o.diffDeployed(cmd, m.snapshot, nil) // only a tool's name can be an error
		if len(d.comparisons)+len(d.removed)+len(d.gaps) > 0 {
			diffs = append(diffs, d)
		}
	}
	return diffs, members, err
}

// diffOne takes a backend's name and perhaps a tool's, or nothing with --base.
func (o *diffOptions) diffOne(cmd *cobra.Command, args []string) (*backendDiff, error) {
	if o.base != "" {
		b, err := o.listAgainst(cmd, o.base)
		if err != nil {
			return nil, err
		}
		d := &backendDiff{gaps: b.gaps}
		return d, d.add(b, nil, (*policy.Tool).AwaitsApproval)
	}
	name, tool := args[0], parseNames(args[1:])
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
		namespace: file.Namespace, name: file.name, gaps: b.gaps,
		command: cmd.Root().DisplayName() + " approve " + shellWord(file.name, "BACKEND"),
	}
	if file.namespace != "" {
		d.command += " -n " + shellWord(file.namespace, "NAMESPACE")
	}
	d.command += " -f " + shellWord(o.file, "FILE") + " --from " + shellWord(o.from, "SOURCE")
	return d, d.add(b, tool, (*policy.Tool).AwaitsApproval)
}

func (o *diffOptions) diffDeployed(cmd *cobra.Command, s *snapshot, tool []string) (*backendDiff, error) {
	source := deployedFrom(s)
	d := &backendDiff{namespace: s.backend.Namespace, name: s.backend.Name, deployed: source}
	d.gaps = gapsIn(s.catalog.Verdict)
	d.command = fmt.Sprintf("%s approve %s -n %s", cmd.Root().DisplayName(), d.name, d.namespace)
	if o.file != "" || manifest.ManagedBy(s.backend) != "" {
		d.command += " -f " + shellWord(o.file, "FILE")
	}
	err := d.add(source, tool, func(tool *policy.Tool) bool {
		if tool.AwaitsApproval() || s.requiresApproval() || source.previousDigest(tool) == "" {
			return tool.AwaitsApproval()
		}
		_, isApproved := approvalOf(source, tool)
		return !isApproved
	})
	// A tool that can be approved is compared with an approved definition or shown whole,
	// so that a forged record hides none of it.
	for i, c := range d.comparisons {
		if c.before != nil || s.requiresApproval() && obstacle(c.tool) == nil {
			continue
		}
		if previous := source.definition(c.tool.Name, source.previousDigest(c.tool)); previous != nil {
			c.isBeforeUnapproved = true
			d.comparisons[i] = c.against(previous)
		}
	}
	return d, err
}

// add compares the tool that has the name, or with no name, those that are of interest.
func (d *backendDiff) add(source toolSource, name []string, isOfInterest func(*policy.Tool) bool) error {
	tools := source.reviewable()
	d.removed = source.removed()
	if len(name) == 0 {
		tools = slices.DeleteFunc(tools, func(tool policy.Tool) bool { return !isOfInterest(&tool) })
	} else {
		tools = named(tools, name[0])
		label := rule.Label(name[0])
		d.removed = slices.DeleteFunc(d.removed, func(other string) bool { return other != label })
		if len(tools)+len(d.removed) == 0 {
			return source.notListed(name[0])
		}
	}
	versions := byName(tools)
	for _, tool := range tools {
		switch approval, isApproved := approvalOf(source, &tool); {
		case !isApproved:
			d.comparisons = append(d.comparisons, compare(source, &tool, approval))
		case len(versions[tool.Name]) == 1: // otherwise a gated pod's definition is the one to read
			d.approved = append(d.approved, &tool)
		}
	}
	return nil
}

// commandFor returns "" unless the tool can be approved as it is shown.
func (d *backendDiff) commandFor(c comparison) string {
	if d.command == "" || !c.mayBeApproved() {
		return ""
	}
	return d.command + " " + shellSafe(c.tool.Name) + "@" + c.approval
}

// shellSafe leaves out a name that could do something when pasted. The digest identifies the tool alone.
func shellSafe(name string) string {
	if rule.IsUsualName(name) && name[0] != '-' || rule.IsContent(name) && plainWord.MatchString(rule.Label(name)) {
		return rule.Label(name)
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
