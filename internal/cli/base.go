package cli

import (
	"maps"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/cli/lockfile"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
)

// base is what the local files below a kustomize patch approve. It is empty for any other manifest.
type base struct {
	digests map[string][]string
	// lock is the union of their lock files.
	lock lockfile.Lock
}

// readBase skips what it cannot read. That only makes a tool show as new, and check reports a bad lock file.
func readBase(cmd *cobra.Command, patch *manifestFile) base {
	b := base{digests: map[string][]string{}}
	for _, path := range manifest.FilesBelow(patch.kustomization, patch.path) {
		text, _ := os.ReadFile(path) //nolint:gosec // the user's kustomization names it
		approvals, err := manifest.ReadApprovals(text, patch.Namespace, patch.name)
		if err != nil {
			continue
		}
		maps.Copy(b.digests, approvals.Digests)
		lock, _ := readLock(cmd, filepath.Join(filepath.Dir(path), filepath.Base(patch.name)+".lock"))
		b.lock.Add(lock)
	}
	return b
}

func (f *manifestFile) isPatch() bool { return f.IsPartial || f.kustomization != "" }

// digestsWithBase merges as kustomize does: a tool's list in the patch replaces that of the base.
func (f *manifestFile) digestsWithBase() map[string][]string {
	digests := map[string][]string{}
	maps.Copy(digests, f.base.digests)
	maps.Copy(digests, f.Digests)
	return digests
}
