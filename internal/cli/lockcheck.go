package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/lockfile"
)

// lockCheck is the comparison of lock files with their manifest, by check.
type lockCheck struct {
	paths    []string
	union    lockfile.Lock
	problems []string
}

// checkLocks takes the locks that the flags name, or else the one beside the manifest, if there is any.
func checkLocks(
	cmd *cobra.Command, paths []string, manifestFile string, backend *v1alpha1.MCPBackend,
) (lockCheck, error) {
	paths, locks, err := readLocks(cmd, paths, manifestFile, backend)
	if errors.Is(err, errBadLock) {
		return lockCheck{problems: []string{err.Error()}}, nil
	}
	if len(locks) == 0 {
		return lockCheck{}, err
	}

	approved := approvalsIn(backend)
	c := lockCheck{paths: paths}
	for i, lock := range locks {
		c.union.Add(lock)
		for _, a := range lock.Surplus(approved) {
			// An overlay's list of a tool replaces that of its base.
			isReplaced := slices.ContainsFunc(locks[i+1:], func(later *lockfile.Lock) bool {
				isEmptied := approved[a.Tool] != nil && len(approved[a.Tool]) == 0
				return len(later.Tools[a.Tool]) > 0 || isEmptied
			})
			if !isReplaced {
				c.problems = append(c.problems,
					fmt.Sprintf("%s: The lock file has %s, and the manifest does not approve it. "+
						"Fix: Run approve with -f and --lock-only.", paths[i], a))
			}
		}
	}
	for _, a := range c.union.Missing(approved) {
		c.note(fmt.Sprintf("The manifest approves %s, and the lock file lacks it. Fix: %s", a, missingDefinitionFix))
	}
	return c, nil
}

func readLocks(
	cmd *cobra.Command, paths []string, manifestFile string, backend *v1alpha1.MCPBackend,
) (_ []string, locks []*lockfile.Lock, _ error) {
	for _, path := range paths {
		lock, err := readLock(cmd, path)
		if err != nil {
			return nil, nil, err
		}
		locks = append(locks, lock)
	}
	manifestPath, linkErr := filepath.EvalSymlinks(manifestFile)
	hasFolder := linkErr == nil // a pipe has none
	if len(paths) > 0 || !hasFolder {
		return paths, locks, nil
	}
	path, lock, err := findLock(cmd, manifestPath, backend.Namespace, backend.Name)
	if lock == nil {
		return nil, nil, err
	}
	return []string{path}, []*lockfile.Lock{lock}, nil
}

func (c *lockCheck) note(problem string) {
	c.problems = append(c.problems, strings.Join(c.paths, ", ")+": "+problem)
}

// requireDefinitions keeps a listed definition from passing review as a bare digest.
func (c *lockCheck) requireDefinitions(listed policy.Verdict) {
	for _, tool := range listed.Tools {
		digest := cmp.Or(listed.ApprovedAs[tool.Digest], tool.Digest)
		if c.union.Has(tool.Name, digest) && c.union.Definition(tool.Name, digest) == nil {
			c.note(fmt.Sprintf("The lock file has only the digest of %s, and the server lists its definition. "+
				"Fix: Run approve with -f, --from and --lock-only.", rule.Quote(tool.Name)))
		}
	}
}
