package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/lockfile"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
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
			"note: %s belongs to another MCPBackend of this name, in %s. "+
				"To give this one a lock file, move it to a folder of its own.", path, owner)))
		return "", nil, nil
	}
	return path, lock, nil
}

// otherOwner returns the manifest of another backend that the lock was written for, if that still exists.
// So a lock follows a renamed manifest.
func otherOwner(lock *lockfile.Lock, manifestPath, namespace, name string) string {
	owner := filepath.Join(filepath.Dir(manifestPath), filepath.Base(lock.Manifest))
	if owner == filepath.Clean(manifestPath) && lock.Namespace == namespace {
		return ""
	}
	text, _ := os.ReadFile(owner) //nolint:gosec // beside a file that the user names
	if approvals, err := manifest.ReadApprovals(text, lock.Namespace, name); err != nil ||
		approvals.Namespace != lock.Namespace {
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
			version := lockfile.Version{Digest: digest, Definition: f.base.lock.Definition(tool, digest)}
			if version.Definition == nil && source != nil {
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
			return false,
				fmt.Errorf("%s needs the definition of %s with %s, which is not available. "+
					"Nothing was changed; use --from to name a server or a saved list that has it",
					f.lockPath, rule.Quote(a.tool), a.digest)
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

const missingDefinitionFix = "Run approve with -f and --lock-only, and use --from to name a server or a saved list " +
	"that has that definition. If there is none, remove the digest from the manifest."

// missingFromLock returns an error that names the digests for which check would fail.
func (f *manifestFile) missingFromLock() error {
	if f.lock == nil {
		return nil
	}
	var missing []string
	for _, a := range f.lock.Missing(f.Digests) {
		missing = append(missing, a.String())
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("%s still lacks %s, because no such definition is available. Fix: %s", f.lockPath,
		strings.Join(missing, " and "), missingDefinitionFix)
}
