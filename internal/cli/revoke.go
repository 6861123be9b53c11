package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/lockfile"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

type revokeOptions struct {
	*cluster
	file  string
	force bool
}

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke BACKEND ITEM[@DIGEST]...",
		Short: "Withdraw approvals, in the cluster or in a manifest",
		Long: `Withdraw approvals, in the cluster or in a manifest.

` + itemHelp + `
ITEM withdraws every approval of the item, and ITEM@DIGEST that of one definition.
An item whose definition, or whose pin, loses its approval is held at once.`,
		Example: `  kubectl mcpadmit revoke orders get_order
  mcpadmit revoke orders get_order@sha256:5d36... -f backends/orders.yaml`,
		Args: cobra.MinimumNArgs(2),
	}
	o := revokeOptions{cluster: onCluster(cmd)}
	cmd.Flags().StringVarP(&o.file, "filename", "f", "",
		"update this `manifest` and its lock file, for a pull request, and leave the cluster alone")
	cmd.Flags().BoolVar(&o.force, "force", false, "revoke even if Flux, Argo CD or Helm manages the backend")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		named, err := parseApprovals(args[1:])
		if err != nil {
			return err
		}
		p := printerFor(cmd)
		if o.file != "" {
			return errors.Join(o.revokeInFile(cmd, p, args[0], named), p.Err())
		}
		return errors.Join(o.revokeInCluster(cmd, p, args[0], named), p.Err())
	}
	return cmd
}

// revokeInCluster needs no catalog, so that it works whatever state the backend is in.
func (o *revokeOptions) revokeInCluster(cmd *cobra.Command, p *report.Printer, name string, named []approval) error {
	if err := o.connect(); err != nil {
		return err
	}
	backend, err := o.readBackend(cmd.Context(), o.namespace, name)
	if err != nil {
		return err
	}
	deployer, err := refuseManaged(backend, o.force)
	if err != nil {
		return err
	}
	definitions := func(string, string) []byte { return nil }
	if s, err := o.snapshotOf(cmd.Context(), backend); err == nil {
		definitions = deployedFrom(s).definition
	}
	var e edit
	if e.withdrawn, err = approvalsNamed(named, approvalsIn(backend), definitions); err != nil {
		return err
	}
	if err := o.editDigests(cmd.Context(), backend, e); err != nil {
		return err
	}
	e.print(p)
	if !(&snapshot{backend: backend}).requiresApproval() {
		p.Line(
			report.Yellow,
			"Approval is not required, so it stays in service. To stop it, use spec.tools.exclude or spec.content.exclude.",
		)
	}
	if deployer != "" {
		p.Line(report.Yellow, "%s may revert this at its next sync. Revoke in the manifest too, with -f FILE.",
			deployer)
	}
	return nil
}

func (o *revokeOptions) revokeInFile(cmd *cobra.Command, p *report.Printer, name string, named []approval) error {
	file, err := openManifest(cmd, o.file, o.overrides.Context.Namespace, name)
	if err != nil {
		return err
	}
	for _, a := range named {
		if _, hasList := file.Digests[a.tool]; !hasList && len(file.base.digests[a.tool]) > 0 {
			return fmt.Errorf("%s is a patch, and %s is approved in its base; revoke it there", o.file,
				rule.Quote(a.tool))
		}
	}
	var lock lockfile.Lock
	lock.Add(file.lock)
	var e edit
	if e.withdrawn, err = approvalsNamed(named, file.Digests, lock.Definition); err != nil {
		return err
	}
	changed, err := file.apply(e, nil)
	if err != nil {
		return err
	}
	e.print(p)
	printUpdated(p, changed)
	return nil
}

// approvalsNamed also finds the digests that approve a named definition in another order of its sets.
func approvalsNamed(
	named []approval, approved map[string][]string, definitions func(tool, digest string) []byte,
) (found []approval, err error) {
	for _, a := range named {
		if a.tool == "" {
			a.tool = toolThatHas(a.digest, approved)
		}
		sorted := rule.SortedDigest(definitions(a.tool, a.digest))
		digests := slices.DeleteFunc(slices.Clone(approved[a.tool]), func(digest string) bool {
			isSame := sorted != "" && (digest == sorted || rule.SortedDigest(definitions(a.tool, digest)) == sorted)
			return a.digest != "" && digest != a.digest && !isSame
		})
		switch {
		case len(digests) == 0 && a.digest == "":
			return nil, fmt.Errorf("%s has no approval; nothing was changed", rule.Quote(a.tool))
		case len(digests) == 0:
			return nil, fmt.Errorf("spec.approval lacks %s for %s, so nothing was changed. It has: %s. "+
				"An approval is the digest of the sorted definition, and can differ from the tool's own",
				a.digest, rule.Quote(a.tool), cmp.Or(strings.Join(approved[a.tool], ", "), "none"))
		}
		for _, digest := range digests {
			found = append(found, approval{a.tool, digest})
		}
	}
	return distinct(found), nil
}

func toolThatHas(digest string, approved map[string][]string) string {
	for _, tool := range slices.Sorted(maps.Keys(approved)) {
		if slices.Contains(approved[tool], digest) {
			return tool
		}
	}
	return ""
}
