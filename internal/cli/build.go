package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/cli/lockfile"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// fileOptions are the flags with which diff and approve work on a manifest.
type fileOptions struct {
	connectOptions
	file, from  string
	policyFiles []string
}

func (o *fileOptions) addFlags(cmd *cobra.Command, fileUsage string) {
	cmd.Flags().StringVarP(&o.file, "filename", "f", "", fileUsage)
	cmd.Flags().StringVar(&o.from, "from", "",
		"take the tools from this `URL or file` (a saved list), and use no cluster")
	cmd.Flags().StringArrayVar(&o.policyFiles, "policy", nil,
		"with --from, apply the MCPPolicies in this `file`, whatever their selectors; may be repeated")
	o.connectOptions.addFlags(cmd)
}

// validate takes the value of diff's --base, or "".
func (o *fileOptions) validate(base string) error {
	hasCredentials := len(o.headers) > 0 || o.tokenEnv != "" || o.caFile != ""
	inputs := slices.DeleteFunc(append([]string{o.from, base}, o.policyFiles...),
		func(name string) bool { return name != "-" })
	switch {
	case o.from != "" && o.file == "" && base == "":
		return errors.New("--from needs -f with the backend's manifest")
	case hasCredentials && !isURL(o.from) && !isURL(base):
		return errors.New("--header, --token-env and --ca-file are for the server whose URL --from names")
	case len(o.policyFiles) > 0 && o.from == "":
		return errors.New("--policy needs --from, since the operator applies the cluster's own policies")
	case len(inputs) > 1:
		return errors.New("only one input can come from standard input")
	}
	return nil
}

func isURL(source string) bool { return strings.Contains(source, "://") }

// build is the toolSource of a server or a saved list, judged by a manifest or by another build. It needs no cluster.
type build struct {
	// approved includes the digests of a patch's base, and lock has their definitions.
	approved map[string][]string
	lock     lockfile.Lock
	// expected are the names of the tools that count as removed if the build lacks them.
	expected []string

	tools  []policy.Tool
	byName map[string][]*policy.Tool
	// listed returns the definitions of tools.
	listed    func(*rule.Tool) []byte
	isCovered func(name string) bool
	gaps      []string
}

func (o *fileOptions) listBuild(cmd *cobra.Command, file *manifestFile) (*build, error) {
	backend, err := file.backend()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.file, err)
	}
	if file.isPatch() {
		fmt.Fprintln(cmd.ErrOrStderr(), safetext.Escape(file.patchNote()))
	}
	b := &build{approved: file.digestsWithBase()}
	b.lock.Add(&file.base.lock)
	b.lock.Add(file.lock)
	for name, digests := range b.approved {
		if len(digests) > 0 {
			b.expected = append(b.expected, name)
		}
	}
	identity := identify(backend, file.namespace+"/"+file.name)
	return b, o.list(cmd, o.from, &backend.Spec, identity, b)
}

// listAgainst takes each tool of an older build for approved.
func (o *fileOptions) listAgainst(cmd *cobra.Command, base string) (*build, error) {
	older, b := &build{}, &build{approved: map[string][]string{}}
	if err := (&fileOptions{connectOptions: o.connectOptions}).
		list(cmd, base, &v1alpha1.MCPBackendSpec{}, expression.Backend{}, older); err != nil {
		return nil, err
	}
	for _, tool := range older.tools {
		version := lockfile.Version{Definition: rule.Sorted(older.listed(&tool.Tool))}
		version.Digest = tool.Digest
		if version.Definition != nil {
			version.Digest = canonical.Digest(version.Definition)
		}
		b.lock.Put(tool.Name, version)
		b.approved[tool.Name] = append(b.approved[tool.Name], version.Digest)
		b.expected = append(b.expected, tool.Name)
	}
	err := o.list(cmd, o.from, &v1alpha1.MCPBackendSpec{}, expression.Backend{}, b)
	for _, gap := range older.gaps {
		b.gaps = append(b.gaps, gap+" That concerns the base.")
	}
	return b, err
}

// list gives a build its tools. It sends no probe, just as the operator sends none to a held tool.
func (o *fileOptions) list(
	cmd *cobra.Command, source string, spec *v1alpha1.MCPBackendSpec, identity expression.Backend, b *build,
) (err error) {
	// So that unapproved tools show as held, also where an MCPPolicy is what requires approval.
	spec.Approval = v1alpha1.Approval{Required: true}
	spec.Approval.Digests, spec.Approval.Content = policy.SplitApprovals(asDigestLists(b.approved))
	spec.Default()
	input := check.Input{Spec: spec, Backend: identity, EveryFinding: true}
	if input.Policies, err = readPolicies(cmd, o.policyFiles, identity); err != nil {
		return err
	}
	result, err := o.listSource(cmd, source, input)
	if err != nil {
		return err
	}
	b.gaps = gapsIn(result.Verdict)
	for _, gap := range b.gaps {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", gap)
	}
	b.tools, b.listed, b.isCovered = result.Verdict.Tools, result.Definition, result.Covers
	b.byName = byName(b.tools)
	return nil
}

// gapsIn returns a sentence for each kind of content that could not be listed.
func gapsIn(v policy.Verdict) (gaps []string) {
	for _, finding := range v.Findings {
		if finding.Rule == rule.ContentNotListed.Name {
			gaps = append(gaps, "This review is incomplete. "+finding.Problem)
		}
	}
	return gaps
}

func (f *manifestFile) backend() (*v1alpha1.MCPBackend, error) {
	if f.isPatch() {
		return manifest.ReadPatch(f.text, f.namespace, f.name)
	}
	return manifest.Read(f.text, f.namespace+"/"+f.name)
}

func (f *manifestFile) patchNote() string {
	note := "note: " + f.path +
		" is a patch, so the tools are judged without the spec.tools and spec.rules of its base."
	if len(f.base.digests) == 0 {
		note += " No approval of the base was found, so a tool that shows as new may be approved there."
	}
	return note
}

func asDigestLists(approved map[string][]string) map[string]v1alpha1.DigestList {
	lists := map[string]v1alpha1.DigestList{}
	for tool, digests := range approved {
		for _, digest := range digests {
			lists[tool] = append(lists[tool], v1alpha1.Digest(digest))
		}
	}
	return lists
}

func (o *fileOptions) listSource(cmd *cobra.Command, source string, input check.Input) (_ *check.Result, err error) {
	if !isURL(source) {
		saved, _, err := readTools(cmd, source)
		if err != nil {
			return nil, err
		}
		return check.Static(input, saved), nil
	}
	if input.Client, err = o.newClient(cmd, source, input.Spec); err != nil {
		return nil, err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt) // so that a session is closed
	defer stop()
	input.Content = input.ContentToList()
	listing, definitions, err := check.List(ctx, input)
	if ctx.Err() != nil {
		return nil, errors.New("interrupted")
	}
	if err != nil {
		return nil, err
	}
	return input.StaticResult(ctx, listing, definitions), nil
}

func (b *build) reviewable() []policy.Tool { return slices.Clone(b.tools) }

func (b *build) approvals(tool string) []string { return b.approved[tool] }

func (b *build) notListed(tool string) error {
	return fmt.Errorf("the list that --from names has no %s %s%s",
		rule.ItemNamed(tool).Noun(), rule.Quote(tool), contentHint(b.tools, tool))
}

func (b *build) definition(name, digest string) []byte {
	var candidates [][]byte
	for _, tool := range b.byName[name] {
		candidates = append(candidates, b.listed(&tool.Tool))
	}
	return findDefinition(digest, candidates...)
}

func (b *build) lastApproved(tool *policy.Tool) []byte {
	for _, version := range slices.Backward(b.lock.Tools[tool.Name]) {
		if version.Definition != nil && slices.Contains(b.approved[tool.Name], version.Digest) {
			return version.Definition
		}
	}
	return nil
}

func (b *build) covers(name string) bool { return b.isCovered(name) }

func (b *build) removed() (labels []string) {
	for _, name := range b.expected {
		if b.byName[name] == nil && b.covers(name) {
			labels = append(labels, rule.Label(name))
		}
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}
