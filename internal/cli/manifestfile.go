package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/lockfile"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
)

// manifestFile is one MCPBackend in a file, with its lock.
type manifestFile struct {
	manifest.Approvals
	// path has no symbolic links. namespace is the one on the command line, if any.
	path, namespace, name string
	text                  []byte

	// lockPath is empty if the backend can have no lock there, and lock is nil if it has none.
	lockPath string
	lock     *lockfile.Lock

	// kustomization is the one that lists the file as a patch, if any.
	kustomization string
	base          base
}

func openManifest(cmd *cobra.Command, file, namespace, name string) (f *manifestFile, err error) {
	f = &manifestFile{namespace: namespace, name: name}
	if f.path, err = filepath.EvalSymlinks(file); err != nil {
		return nil, err
	}
	if f.text, err = os.ReadFile(f.path); err != nil {
		return nil, err
	}
	if f.Approvals, err = manifest.ReadApprovals(f.text, namespace, name); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	f.kustomization = manifest.KustomizationThatPatchesWith(f.path)
	if f.kustomization != "" {
		f.base = readBase(cmd, f)
	}
	f.lockPath, f.lock, err = findLock(cmd, f.path, f.Namespace, name)
	return f, err
}

func (f *manifestFile) isApproved(tool, digest string) bool {
	return slices.Contains(f.Digests[tool], digest)
}

// refuseToHideBase stops the first digest of a tool from going into a kustomize patch,
// whose list would replace that of the base. inCluster may be nil.
func (f *manifestFile) refuseToHideBase(approvals []approval, inCluster *deployed) error {
	if !f.isPatch() {
		return nil
	}
	why := "has no spec.url, so it is a patch"
	if f.kustomization != "" {
		why = "is a patch in " + f.kustomization
	}
	for _, a := range approvals {
		_, hasList := f.Digests[a.tool]
		isNewTool := inCluster != nil && len(inCluster.approvals(a.tool)) == 0
		if !hasList && !isNewTool {
			return fmt.Errorf("%s %s. A list for %s there would replace the base's list, "+
				"and so withdraw its digests. Nothing was changed.\n"+
				"Approve in the base, or first copy the base's digests of this tool into the patch. "+
				"If the base has none, use --force", f.path, why, rule.Quote(a.tool))
		}
	}
	return nil
}

// apply edits the manifest, and brings the lock in line with it. It returns the files that it changed.
// source may be nil.
func (f *manifestFile) apply(e edit, source toolSource) (changed []string, err error) {
	// Without its list, a patch would bring back the digests of its base.
	text, err := manifest.Edit{Added: byTool(e.added), Withdrawn: byTool(e.withdrawn), KeepsLists: f.isPatch()}.
		Apply(f.text, f.namespace, f.name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	if f.Approvals, err = manifest.ReadApprovals(text, f.namespace, f.name); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	// The lock comes first: running approve again repairs a lock that is ahead of its manifest.
	isLockChanged, err := f.updateLock(e.added, source)
	if err != nil {
		return nil, err
	}
	if isLockChanged {
		changed = append(changed, f.lockPath)
	}
	if bytes.Equal(text, f.text) {
		return changed, nil
	}
	return append(changed, f.path), replaceFile(f.path, text)
}

// replaceFile leaves either the old content or the new, whatever goes wrong.
func replaceFile(path string, content []byte) error {
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	next, err := os.CreateTemp(filepath.Dir(path), ".mcpadmit-*")
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	_, err = next.Write(content)
	if err := errors.Join(err, next.Chmod(mode), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), path)
}
