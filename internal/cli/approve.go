package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/manifest"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/report"
	"github.com/mcpadmit/mcpadmit/internal/rule"
)

type approval struct{ tool, digest string }

type approveOptions struct {
	*cluster
	all, yes bool
	file     string
}

func approveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve BACKEND [TOOL[@DIGEST]... | --all]",
		Short: "Add tools' digests to spec.approval, in the cluster or in a manifest",
		Long: `Add tools' digests to spec.approval, in the cluster or in a manifest.

TOOL@DIGEST, as diff prints it, approves that digest and no other, even one that is not deployed yet.
A bare TOOL shows the pending definition, asks on a terminal, and approves the digest that it showed.
Older digests stay, so that a rollback needs no new approval.`,
		Example: `  kubectl mcpadmit approve orders get_order
  kubectl mcpadmit approve orders --all -f backends/orders.yaml`,
		Args: cobra.MinimumNArgs(1),
	}
	o := approveOptions{cluster: onCluster(cmd)}
	cmd.Flags().BoolVar(&o.all, "all", false, "approve every tool that is held, or admitted without approval")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringVarP(&o.file, "filename", "f", "", "update this `manifest`, for a pull request, and leave the cluster alone")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0], args[1:]) }
	return cmd
}

var pinned = regexp.MustCompile(`(?s)^(.*)@(sha256:[0-9a-f]{64})$`)

func parseApprovals(args []string) (wanted []approval, err error) {
	for _, arg := range args {
		switch match := pinned.FindStringSubmatch(arg); {
		case match != nil:
			wanted = append(wanted, approval{match[1], match[2]})
		case strings.Contains(arg, "@sha256:"):
			return nil, fmt.Errorf("%q has no whole digest, which is sha256: and 64 hex digits", arg)
		default:
			wanted = append(wanted, approval{tool: arg})
		}
	}
	return wanted, nil
}

func (o *approveOptions) run(cmd *cobra.Command, backend string, args []string) error {
	if o.all == (len(args) > 0) {
		return errors.New("name the tools, or use --all, but not both")
	}
	wanted, err := parseApprovals(args)
	if err != nil {
		return err
	}
	var inFile manifest.Approvals
	if o.file != "" {
		text, err := os.ReadFile(o.file)
		if err != nil {
			return err
		}
		if inFile, err = manifest.ReadApprovals(text, o.overrides.Context.Namespace, backend); err != nil {
			return fmt.Errorf("%s: %w", o.file, err)
		}
		o.preferNamespace(inFile.Namespace)
	}

	p := printerFor(cmd)
	var s *snapshot
	// A manifest and whole digests need no cluster.
	if o.file == "" || o.all || slices.ContainsFunc(wanted, func(a approval) bool { return a.tool == "" || a.digest == "" }) {
		if s, err = o.snapshot(cmd.Context(), backend); err != nil {
			return err
		}
		if !s.isVouchedFor() {
			return fmt.Errorf("wait for a good check of %s before you approve its tools. %s", backend, unvouchedNote)
		}
		if wanted, err = o.choose(cmd, p, s, wanted); err != nil {
			return err
		}
	}
	if len(wanted) == 0 {
		p.Line(report.Plain, "Nothing to approve.")
		return p.Err()
	}

	required := inFile.Required
	if o.file != "" {
		err = o.editFile(backend, wanted)
	} else {
		required, err = s.backend.Spec.Approval.Required, o.patch(cmd.Context(), s.backend, wanted)
	}
	if err != nil {
		return err
	}
	for _, a := range wanted {
		p.Line(report.Green, "Approved %s %s", (&rule.Tool{Name: a.tool}).Label(), a.digest)
		if o.file != "" && s != nil {
			warnOfDroppedDigests(p, a, s.backend.Spec.Approval.Digests[a.tool], inFile.Digests[a.tool])
		}
	}
	if o.file != "" {
		p.Line(report.Plain, "Updated %s. The cluster is unchanged.", o.file)
	}
	if s != nil {
		s.warnOfGatedFaults(p)
	}
	if !required {
		p.Line(report.Yellow, "spec.approval.required is not set, so other definitions are admitted too.")
	}
	return p.Err()
}

// warnOfDroppedDigests does not copy them into the file, from which they may have been removed on purpose.
func warnOfDroppedDigests(p *report.Printer, added approval, inCluster v1alpha1.DigestList, inFile []string) {
	for _, digest := range inCluster {
		if string(digest) != added.digest && !slices.Contains(inFile, string(digest)) {
			p.Line(report.Yellow, "Only the cluster has %s for this tool. Applying the file withdraws it; add it to keep a rollback possible.", digest)
		}
	}
}

// choose fills in names and digests from one snapshot, and shows what was not pinned.
func (o *approveOptions) choose(cmd *cobra.Command, p *report.Printer, s *snapshot, wanted []approval) ([]approval, error) {
	var chosen []approval
	var unseen []policy.Tool
	listed := s.reviewable()
	for _, a := range wanted {
		current := slices.IndexFunc(listed, func(tool policy.Tool) bool { return tool.Digest == a.digest })
		switch matching := named(listed, a.tool); {
		case a.digest == "" && (a.tool == "" || len(matching) == 0):
			return nil, s.notListed(a.tool)
		case a.digest == "":
			unseen = append(unseen, matching...)
		case current >= 0 && (a.tool == "" || a.tool == listed[current].Name):
			chosen = append(chosen, approval{listed[current].Name, a.digest})
		case current >= 0 || a.tool == "":
			return nil, fmt.Errorf("%s is not the digest of that tool; run diff again", a.digest)
		default:
			p.Line(report.Yellow, "%s does not list %s with this digest now, so the approval admits nothing until it does.", s.backend.Name, a.tool)
			chosen = append(chosen, a)
		}
	}
	if o.all {
		unseen = slices.DeleteFunc(slices.Clone(listed), func(tool policy.Tool) bool {
			// A manifest may lack what the cluster has approved, so admitted tools count too.
			return !tool.Admitted && !tool.Held()
		})
	}

	shown := 0
	for _, tool := range unseen {
		switch {
		case s.isApproved(tool.Name, tool.Digest):
			if o.file == "" {
				continue
			}
		case s.showPending(p, &tool):
			shown++
		case o.all:
			continue
		default:
			return nil, errors.New("nothing was approved")
		}
		chosen = append(chosen, approval{tool.Name, tool.Digest})
	}
	if shown > 0 && !o.yes && isTerminal(cmd.InOrStdin()) {
		if !isTerminal(cmd.OutOrStdout()) {
			return nil, errors.New("the definitions did not go to the terminal, so nothing was approved; use --yes, or TOOL@DIGEST")
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Approve %s as shown? [y/N] ", report.Count(shown, "tool"))
		if answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n'); !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
			return nil, errors.New("nothing was approved")
		}
	}
	return chosen, nil
}

// patch adds to the newest lists, so that it undoes nobody else's approval.
func (o *approveOptions) patch(ctx context.Context, shown *v1alpha1.MCPBackend, approvals []approval) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		backend, err := get[v1alpha1.MCPBackend](ctx, o.backends, shown.Name)
		if err != nil {
			return err
		}
		if backend.UID != shown.UID {
			return errors.New("the backend was replaced meanwhile; nothing was approved")
		}
		var patch struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     struct {
				Approval v1alpha1.Approval `json:"approval"`
			} `json:"spec"`
		}
		lists := map[string]v1alpha1.DigestList{}
		for _, a := range approvals {
			if lists[a.tool] == nil {
				lists[a.tool] = backend.Spec.Approval.Digests[a.tool]
			}
			if !slices.Contains(lists[a.tool], v1alpha1.Digest(a.digest)) {
				if err := manifest.CheckRoom(a.tool, len(lists[a.tool])); err != nil {
					return err
				}
				lists[a.tool] = append(lists[a.tool], v1alpha1.Digest(a.digest))
			}
		}
		patch.Metadata.ResourceVersion, patch.Spec.Approval.Digests = backend.ResourceVersion, lists
		body, err := json.Marshal(patch)
		if err != nil {
			return err
		}
		_, err = o.backends.Patch(ctx, backend.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: "mcpadmit-approve"})
		return err
	})
}

func (o *approveOptions) editFile(backend string, approvals []approval) error {
	path, err := filepath.EvalSymlinks(o.file)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for _, a := range approvals {
		if text, err = manifest.Approve(text, o.overrides.Context.Namespace, backend, a.tool, a.digest); err != nil {
			return fmt.Errorf("%s: %w", o.file, err)
		}
	}
	return replaceFile(path, text)
}

// replaceFile leaves either the old content or the new, whatever goes wrong.
func replaceFile(path string, content []byte) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	next, err := os.CreateTemp(filepath.Dir(path), ".mcpadmit-*")
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	_, err = next.Write(content)
	if err := errors.Join(err, next.Chmod(info.Mode()), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), path)
}
