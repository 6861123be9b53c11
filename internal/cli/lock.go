package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/lockfile"
	"github.com/mcpadmit/mcpadmit/internal/manifest"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

var errBadLock = errors.New("restore it from Git, or delete it and run approve again")

func readLock(cmd *cobra.Command, path string) (*lockfile.Lock, error) {
	text, err := readText(cmd, path)
	if err != nil {
		return nil, err
	}
	lock, err := lockfile.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; %w", path, err, errBadLock)
	}
	return lock, nil
}

// findLock looks beside a manifest. The lock is nil if there is none yet, and the path is empty if there can be none.
func findLock(cmd *cobra.Command, manifestPath, namespace, name string) (string, *lockfile.Lock, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 { // it could lead out of the folder
		return "", nil, nil
	}
	path := filepath.Join(filepath.Dir(manifestPath), name+".lock")
	lock, err := readLock(cmd, path)
	if errors.Is(err, fs.ErrNotExist) {
		return path, nil, nil
	}
	if err != nil {
		return "", nil, err
	}
	if owner := otherOwner(lock, manifestPath, namespace, name); owner != "" {
		fmt.Fprintln(cmd.ErrOrStderr(), safetext.Escape(fmt.Sprintf(
			"note: %s belongs to another MCPBackend of this name, in %s. To give this one a lock file, move it to a folder of its own.", path, owner)))
		return "", nil, nil
	}
	return path, lock, nil
}

// otherOwner returns the manifest of another backend that the lock was written for, if that still exists. So a lock follows a renamed manifest.
func otherOwner(lock *lockfile.Lock, manifestPath, namespace, name string) string {
	owner := filepath.Join(filepath.Dir(manifestPath), filepath.Base(lock.Manifest))
	if owner == filepath.Clean(manifestPath) && lock.Namespace == namespace {
		return ""
	}
	text, _ := os.ReadFile(owner) //nolint:gosec // beside a file that the user names
	if approvals, err := manifest.ReadApprovals(text, lock.Namespace, name); err != nil || approvals.Namespace != lock.Namespace {
		return ""
	}
	return owner
}

// updateLock gives the lock the definitions of the manifest's digests. Without a source, it makes no new lock.
func (f *manifestFile) updateLock(added []approval, source toolSource) (isChanged bool, err error) {
	isNew := f.lock == nil
	if f.lockPath == "" || isNew && (source == nil || len(f.Digests) == 0) {
		return false, nil
	}
	if isNew {
		f.lock = &lockfile.Lock{}
	}
	f.lock.Manifest, f.lock.Namespace = filepath.Base(f.path), f.Namespace
	f.lock.Prune(f.Digests)
	for tool, digests := range f.Digests {
		for _, digest := range digests {
			version := lockfile.Version{Digest: digest}
			if source != nil {
				version.Definition = source.definition(tool, digest)
			}
			// Only a new lock takes a digest on trust, since its definition may be long gone.
			if version.Definition != nil || isNew {
				f.lock.Put(tool, version)
			}
		}
	}
	for _, a := range added {
		if !f.lock.Has(a.tool, a.digest) {
			return false, fmt.Errorf("%s needs the definition of %s with %s, which is not at hand. Nothing was changed; name a build that lists it with --from",
				f.lockPath, safetext.Quote(a.tool), a.digest)
		}
	}

	text, err := f.lock.Encode()
	if err != nil {
		return false, err
	}
	old, _ := os.ReadFile(f.lockPath) // there is none for a new lock
	if bytes.Contains(old, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if bytes.Equal(old, text) {
		return false, nil
	}
	return true, replaceFile(f.lockPath, text)
}

// lockCheck is the comparison of a lock with its manifest, by check.
type lockCheck struct {
	path     string
	lock     *lockfile.Lock
	problems []string
}

// checkLock takes the lock that the flag names, or else the one beside the manifest, if there is any.
func checkLock(cmd *cobra.Command, flag, manifestFile string, backend *v1alpha1.MCPBackend) (c lockCheck, err error) {
	if flag != "" {
		c.path = flag
		c.lock, err = readLock(cmd, flag)
	} else if path, linkErr := filepath.EvalSymlinks(manifestFile); linkErr == nil { // a pipe has no folder
		c.path, c.lock, err = findLock(cmd, path, backend.Namespace, backend.Name)
	}
	if errors.Is(err, errBadLock) {
		return lockCheck{problems: []string{err.Error()}}, nil
	}
	if c.lock == nil {
		return c, err
	}

	approved := map[string][]string{}
	for tool, digests := range backend.Spec.Approval.Digests {
		for _, digest := range digests {
			approved[tool] = append(approved[tool], string(digest))
		}
	}
	for _, sentence := range c.lock.Disagreements(approved) {
		c.note(sentence)
	}
	return c, nil
}

func (c *lockCheck) note(sentence string) {
	c.problems = append(c.problems, c.path+": "+sentence+" Fix: Run approve with -f, --from and --lock-only.")
}

// requireDefinitions keeps a listed definition from passing review as a bare digest.
func (c *lockCheck) requireDefinitions(listed []policy.Tool) {
	for _, tool := range listed {
		if c.lock != nil && c.lock.Has(tool.Name, tool.Digest) && c.lock.Definition(tool.Name, tool.Digest) == nil {
			c.note(fmt.Sprintf("The lock file has only the digest of %s, and the server lists its definition.", safetext.Quote(tool.Name)))
		}
	}
}
