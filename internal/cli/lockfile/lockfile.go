// Package lockfile is NAME.lock, which keeps a manifest's approved definitions so that a pull
// request shows their words. The operator never reads it. It does no I/O.
package lockfile

import (
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Lock holds the approved definitions of one MCPBackend.
type Lock struct {
	// Manifest, a file in the same folder, and Namespace tell backends of one name apart.
	Manifest, Namespace string
	// Tools holds the versions of each tool by its name, the one that was approved last at the end.
	Tools map[string][]Version
}

// Version is one approved digest.
type Version struct {
	Digest string
	// Definition is the canonical form. It is nil for a digest that was approved before there was a lock.
	Definition []byte
}

// Definition returns the definition with this digest, or nil.
func (l *Lock) Definition(tool, digest string) []byte {
	if i := l.index(tool, digest); i >= 0 {
		return l.Tools[tool][i].Definition
	}
	return nil
}

// Has reports whether the lock has the digest, with or without its definition.
func (l *Lock) Has(tool, digest string) bool { return l.index(tool, digest) >= 0 }

func (l *Lock) index(tool, digest string) int {
	return slices.IndexFunc(l.Tools[tool], func(v Version) bool { return v.Digest == digest })
}

// Put adds a version as the newest, unless the lock has its definition already.
func (l *Lock) Put(tool string, version Version) {
	if l.Definition(tool, version.Digest) != nil {
		return
	}
	if l.Tools == nil {
		l.Tools = map[string][]Version{}
	}
	others := slices.DeleteFunc(l.Tools[tool], func(v Version) bool { return v.Digest == version.Digest })
	l.Tools[tool] = append(others, version)
}

// Prune removes the versions that are no longer approved.
func (l *Lock) Prune(approved map[string][]string) {
	for tool, versions := range l.Tools {
		l.Tools[tool] = slices.DeleteFunc(versions, func(v Version) bool {
			return !slices.Contains(approved[tool], v.Digest)
		})
		if len(l.Tools[tool]) == 0 {
			delete(l.Tools, tool)
		}
	}
}

// Approval is one digest of one tool.
type Approval struct{ Tool, Digest string }

func (a Approval) String() string { return a.Digest + " for " + rule.Quote(a.Tool) }

// Missing returns the approvals that the lock lacks.
func (l *Lock) Missing(approved map[string][]string) (missing []Approval) {
	for _, tool := range slices.Sorted(maps.Keys(approved)) {
		for _, digest := range approved[tool] {
			if !l.Has(tool, digest) {
				missing = append(missing, Approval{tool, digest})
			}
		}
	}
	return missing
}

// Surplus returns what the lock has, and is not approved.
func (l *Lock) Surplus(approved map[string][]string) (surplus []Approval) {
	for _, tool := range slices.Sorted(maps.Keys(l.Tools)) {
		for _, version := range l.Tools[tool] {
			if !slices.Contains(approved[tool], version.Digest) {
				surplus = append(surplus, Approval{tool, version.Digest})
			}
		}
	}
	return surplus
}

// Add puts in every version of another lock, which may be nil.
func (l *Lock) Add(other *Lock) {
	if other == nil {
		return
	}
	for tool, versions := range other.Tools {
		for _, version := range versions {
			l.Put(tool, version)
		}
	}
}
