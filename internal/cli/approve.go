package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

type approveOptions struct {
	*cluster
	fileOptions
	backend                          string
	all, yes, force, lockOnly, prune bool
}

func approveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve BACKEND [ITEM[@DIGEST]... | --all]",
		Short: "Approve tools and content by adding their digests to spec.approval, in the cluster or in a manifest",
		Long: `Approve tools and content by adding their digests to spec.approval, in the cluster or in a manifest.

` + itemHelp + `
ITEM@DIGEST, as diff prints it, approves that digest and no other, even one that is not deployed yet.
With only ITEM, the command shows the pending definition and approves it. On a terminal, it asks first.
The digest that it writes holds for any order of the definition's required, enum and type.
Older digests stay, so that a rollback needs no new approval. --prune withdraws those that no replica serves.

With -f, the definitions go into BACKEND.lock beside the manifest, so that reviewers can read them in a pull request.
With --from, no cluster is needed, and naming no tool means --all, except with --prune.`,
		Example: `  kubectl mcpadmit approve orders get_order
  kubectl mcpadmit approve orders server/instructions prompt/review
  kubectl mcpadmit approve orders --prune
  kubectl mcpadmit approve orders --all -f backends/orders.yaml
  mcpadmit approve orders -f backends/orders.yaml --from http://localhost:8080/mcp`,
		Args: cobra.MinimumNArgs(1),
	}
	o := approveOptions{cluster: onCluster(cmd)}
	o.addFlags(cmd, "update this `manifest` and its lock file, for a pull request, and leave the cluster alone")
	cmd.Flags().BoolVar(
		&o.all,
		"all",
		false,
		"approve every tool and all content that is held, or admitted without approval",
	)
	cmd.Flags().BoolVar(&o.prune, "prune", false,
		"withdraw the digests that no replica serves, except those of tools that await approval")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask for confirmation")
	cmd.Flags().BoolVar(&o.force, "force", false,
		"approve even if Flux, Argo CD or Helm manages the backend, "+
			"or if a kustomize patch would replace the digests of its base")
	cmd.Flags().BoolVar(&o.lockOnly, "lock-only", false,
		"with -f, approve nothing, and bring the lock file in line with the manifest")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0], args[1:]) }
	return cmd
}

func (o *approveOptions) run(cmd *cobra.Command, backend string, args []string) error {
	if err := o.validate(""); err != nil {
		return err
	}
	o.backend = backend
	o.all = o.all || o.from != "" && len(args) == 0 && !o.lockOnly && !o.prune
	switch {
	case o.lockOnly && (o.file == "" || o.all || o.prune || len(args) > 0):
		return errors.New("--lock-only needs -f, and takes neither tools nor --all nor --prune")
	case o.all && len(args) > 0:
		return errors.New("name the tools, or use --all, but not both")
	case !o.lockOnly && !o.prune && !o.all && len(args) == 0:
		return errors.New("name the tools to approve, or use --all")
	}
	wanted, err := parseApprovals(args)
	if err != nil {
		return err
	}
	p := printerFor(cmd)
	if o.file != "" {
		err = o.approveInFile(cmd, p, backend, wanted)
	} else {
		err = o.approveInCluster(cmd, p, backend, wanted)
	}
	return errors.Join(err, p.Err())
}

func (o *approveOptions) checkedBackend(ctx context.Context, name string) (*deployed, error) {
	s, err := o.snapshot(ctx, name)
	if err != nil {
		return nil, err
	}
	if !s.isConfirmed() {
		return nil,
			fmt.Errorf("wait for a successful check of %s before you approve its tools. %s", name, unconfirmedNote)
	}
	return deployedFrom(s), nil
}

func (o *approveOptions) approveInCluster(cmd *cobra.Command, p *report.Printer, name string, wanted []approval) error {
	d, err := o.checkedBackend(cmd.Context(), name)
	if err != nil {
		return err
	}
	deployer, err := refuseManaged(d.backend, o.force)
	if err != nil {
		return err
	}
	if wanted, err = o.choose(cmd, p, d, wanted); err != nil {
		return err
	}
	e := edit{added: withoutApproved(wanted, isApprovedIn(d))}
	if o.prune {
		if e.withdrawn, err = unserved(d, approvalsIn(d.backend), wanted); err != nil {
			return err
		}
	}
	if err := o.editDigests(cmd.Context(), d.backend, e); err != nil {
		return err
	}

	o.printEdit(p, e, d.requiresApproval())
	if deployer != "" && !e.isEmpty() {
		p.Line(report.Yellow,
			"%s may revert this at its next sync. Approve in the manifest too, with -f FILE.", deployer)
	}
	d.warnOfGatedFaults(p)
	return nil
}

func (o *approveOptions) approveInFile(cmd *cobra.Command, p *report.Printer, name string, wanted []approval) error {
	file, err := openManifest(cmd, o.file, o.overrides.Context.Namespace, name)
	if err != nil {
		return err
	}
	source, err := o.sourceFor(cmd, file, wanted)
	if err != nil {
		return err
	}
	if source != nil {
		if wanted, err = o.choose(cmd, p, source, wanted); err != nil {
			return err
		}
	}
	var withdrawn []approval
	if o.prune {
		if withdrawn, err = unserved(source, file.Digests, wanted); err != nil {
			return err
		}
	}
	wanted = withoutApproved(wanted, file.isApproved)
	if b, isBuild := source.(*build); isBuild && o.all {
		wanted = withoutApproved(wanted, isApprovedIn(b)) // a patch need not repeat its base
	}
	inCluster, _ := source.(*deployed)
	if !o.force {
		if err := file.refuseToHideBase(wanted, inCluster); err != nil {
			return err
		}
	}
	changed, err := file.apply(edit{wanted, withdrawn}, source)
	if err != nil {
		return err
	}

	incomplete := file.missingFromLock()
	if !o.lockOnly || incomplete == nil {
		// A patch leaves required to its base.
		o.printEdit(p, edit{wanted, withdrawn}, file.Required || file.isPatch() ||
			inCluster != nil && inCluster.policyRequiresApproval())
	}
	printUpdated(p, changed)
	if inCluster != nil {
		warnOfDroppedDigests(p, wanted, inCluster, file)
		inCluster.warnOfGatedFaults(p)
	}
	if o.lockOnly {
		return incomplete
	}
	if incomplete != nil {
		p.Line(report.Yellow, "%s", incomplete)
	}
	return nil
}

// sourceFor returns nil where no definition is needed: for whole digests and a manifest without a lock,
// and to prune a lock.
func (o *approveOptions) sourceFor(cmd *cobra.Command, file *manifestFile, wanted []approval) (toolSource, error) {
	if o.from != "" {
		return o.listBuild(cmd, file)
	}
	haveDigests := len(wanted) > 0 && !o.prune &&
		!slices.ContainsFunc(wanted, func(a approval) bool { return a.tool == "" || a.digest == "" })
	if file.lock == nil && haveDigests || file.lock != nil && o.lockOnly {
		return nil, nil
	}
	o.preferNamespace(file.Namespace)
	d, err := o.checkedBackend(cmd.Context(), file.name)
	if err != nil {
		return nil, fmt.Errorf("%w\nTo take the definitions from a server or a saved list instead, use --from", err)
	}
	return d, nil
}

func withoutApproved(wanted []approval, isApproved func(tool, digest string) bool) []approval {
	return slices.DeleteFunc(distinct(wanted), func(a approval) bool { return isApproved(a.tool, a.digest) })
}

func distinct(approvals []approval) (rest []approval) {
	isSeen := map[approval]bool{}
	for _, a := range approvals {
		if !isSeen[a] {
			rest, isSeen[a] = append(rest, a), true
		}
	}
	return rest
}

func (o *approveOptions) printEdit(p *report.Printer, e edit, isRequired bool) {
	e.print(p)
	if o.prune && len(e.withdrawn) == 0 {
		p.Line(report.Plain, "Nothing to prune.")
	}
	if !o.prune && len(e.added) == 0 {
		p.Line(report.Plain, "Nothing to approve.")
	}
	if !isRequired && !e.isEmpty() {
		p.Line(report.Yellow, "spec.approval.required is not set, so other definitions are admitted too, "+
			"unless an MCPPolicy requires approval.")
	}
}

// warnOfDroppedDigests does not copy them into the file, from which they may have been removed on purpose.
func warnOfDroppedDigests(p *report.Printer, added []approval, inCluster *deployed, file *manifestFile) {
	for _, a := range added {
		for _, digest := range inCluster.approvals(a.tool) {
			if !file.isApproved(a.tool, digest) {
				p.Line(report.Yellow,
					"The digest %s of %s is approved in the cluster, but not in the file. "+
						"Applying the file withdraws that approval. "+
						"To keep a rollback possible, add the digest to the file.",
					digest, rule.Label(a.tool))
			}
		}
	}
}
