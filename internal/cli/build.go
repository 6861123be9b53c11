package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// fileOptions are the flags with which diff and approve work on a manifest.
type fileOptions struct {
	connectOptions
	file, from string
}

func (o *fileOptions) addFlags(cmd *cobra.Command, fileUsage string) {
	cmd.Flags().StringVarP(&o.file, "filename", "f", "", fileUsage)
	cmd.Flags().StringVar(&o.from, "from", "",
		"with -f, take the tools from this `URL or file` (a saved tools/list), and use no cluster")
	o.connectOptions.addFlags(cmd)
}

func (o *fileOptions) validate() error {
	hasCredentials := len(o.headers) > 0 || o.tokenEnv != "" || o.caFile != ""
	switch {
	case o.from != "" && o.file == "":
		return errors.New("--from needs -f with the backend's manifest")
	case hasCredentials && !isURL(o.from):
		return errors.New("--header, --token-env and --ca-file are for the server whose URL --from names")
	}
	return nil
}

func isURL(source string) bool { return strings.Contains(source, "://") }

// build is the toolSource of a server or a saved list, judged by a manifest. It needs no cluster.
type build struct {
	*manifestFile
	// approved includes the digests of a patch's base.
	approved map[string][]string
	tools    []policy.Tool
	// listed returns the definitions of tools.
	listed func(*rule.Tool) []byte
}

// listBuild only lists. It sends no probe, just as the operator sends none to a held tool.
func (o *fileOptions) listBuild(cmd *cobra.Command, file *manifestFile) (*build, error) {
	backend, err := file.backend()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.file, err)
	}
	spec := &backend.Spec
	spec.Approval.Required = true // so that unapproved tools show as held, also where an MCPPolicy is what requires it
	spec.Default()
	b := &build{manifestFile: file, approved: file.digestsWithBase()}
	if file.isPatch() {
		spec.Approval.Digests = asDigestLists(b.approved)
		fmt.Fprintln(cmd.ErrOrStderr(), safetext.Escape(file.patchNote()))
	}
	if isURL(o.from) {
		return b, o.listServer(cmd, spec, b)
	}
	saved, _, err := readTools(cmd, o.from)
	if err != nil {
		return nil, err
	}
	result := check.Static(check.Input{Spec: spec}, saved)
	b.tools, b.listed = result.Verdict.Tools, result.Definition
	return b, nil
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

func (o *fileOptions) listServer(cmd *cobra.Command, spec *v1alpha1.MCPBackendSpec, b *build) error {
	client, err := o.newClient(cmd, o.from, spec)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt) // so that a session is closed
	defer stop()
	listing, definitions, err := check.List(ctx, check.Input{Spec: spec, Client: client, EveryFinding: true})
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if err != nil {
		return err
	}
	b.tools, b.listed = listing.StaticVerdict(policy.FromSpec(spec)).Tools, definitions
	return nil
}

func (b *build) reviewable() []policy.Tool { return slices.Clone(b.tools) }

func (b *build) isApproved(tool, digest string) bool {
	return slices.Contains(b.approved[tool], digest)
}

func (b *build) notListed(tool string) error {
	return fmt.Errorf("the list that --from names has no tool %s", safetext.Quote(tool))
}

func (b *build) definition(tool, digest string) []byte {
	if definition := b.listed(&rule.Tool{Name: tool, Digest: digest}); wire.NameOf(definition) == tool {
		return definition
	}
	return nil
}

func (b *build) lastApproved(tool *policy.Tool) []byte {
	versions := b.base.lock.Tools[tool.Name]
	if b.lock != nil {
		versions = slices.Concat(versions, b.lock.Tools[tool.Name])
	}
	for _, version := range slices.Backward(versions) {
		if version.Definition != nil && version.Digest != tool.Digest && b.isApproved(tool.Name, version.Digest) {
			return version.Definition
		}
	}
	return nil
}

// unlisted returns the labels of the approved tools that the build lacks.
func (b *build) unlisted() (labels []string) {
	listed := policy.Verdict{Tools: b.tools}.ByItem()
	for _, name := range slices.Sorted(maps.Keys(b.Digests)) {
		label := (&rule.Tool{Name: name}).Label()
		if len(b.Digests[name]) > 0 && listed[rule.ToolNamed(label)] == nil {
			labels = append(labels, label)
		}
	}
	return labels
}
