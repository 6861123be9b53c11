// Package evidence holds what probes have shown of a server, and derives from it which probes are due.
// It does no I/O, and time is an argument. Package probe sends the probes, and docs/probe.md has the steps.
//
// Terms used here:
//   - A spoiled call is invalid on purpose, so that the server refuses it before it runs the tool.
//   - The stop reply is the server's refusal of a spoiled call whose headers it accepted. Calibration learns it.
//   - A lie is a call whose header disagrees with its body. It has passed if it gets the stop reply, not error -32020.
//   - A trait is a lie that is tried on one tool, and whose result applies to all.
//   - A round probes every tool once. It runs in batches, and results are published after each.
//   - A suspected run is a reply that suggests that a tool ran. It quarantines that tool, or halts all probes.
//   - Noise is a reply that proves nothing, such as a 503.
package evidence

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Target is a tool that declares headers.
type Target struct {
	*rule.Tool
	Hidden bool
}

const hiddenPrefix = "h"

// key identifies what evidence is about.
// A server may check a tool that it lists, and not the same tool once it is hidden.
func (t Target) key() string {
	if t.Hidden {
		return hiddenPrefix + t.Call.Key
	}
	return t.Call.Key
}

// risk ranks the harm that a call could do, if it ran.
func (t Target) risk() int {
	switch {
	case t.Hidden:
		return 3
	case t.Call.ReadOnly:
		return 0
	case t.Call.NeedsMore:
		return 1
	}
	return 2
}

// Listing is what the probes need to know of a good listing.
type Listing struct {
	URL    string
	Server wire.Server
	// PodRevision is set if the server is a pod that is reached at its own address.
	PodRevision string
	// PodsBehind names the revisions behind a URL whose pods are known, but cannot be reached.
	PodsBehind string
	// Credentials changes when a Secret does.
	Credentials string
	// Tools are all that are listed, and Targets those to probe.
	Tools   []*rule.Tool
	Targets []Target
	// Incomplete is true if tools have vanished that may be back in a moment. Their evidence is kept.
	Incomplete bool
	// HiddenIncomplete is the same for hidden tools.
	HiddenIncomplete bool
}

// fingerprint changes when a tool comes or goes, or the input schema of one with headers changes.
// Descriptions are left out, since some hold a timestamp.
func (l Listing) fingerprint() string {
	parts := make([]string, len(l.Tools))
	for i, tool := range l.Tools {
		parts[i] = tool.Name
		if tool.Call != nil {
			parts[i] += "\x00" + tool.Call.Key
		}
	}
	slices.Sort(parts)
	return hash(slices.Compact(parts)...)
}

// With returns the listing with the tools and the targets of another replica's.
func (l Listing) With(other Listing) Listing {
	l.Tools = slices.Concat(l.Tools, other.Tools)
	l.Targets = slices.Concat(l.Targets, other.Targets)
	slices.SortFunc(l.Targets, func(a, b Target) int {
		return cmp.Or(strings.Compare(a.key(), b.key()), rule.Compare(a.Tool, b.Tool))
	})
	l.Targets = slices.CompactFunc(l.Targets, func(a, b Target) bool {
		return a.Hidden == b.Hidden && a.Digest == b.Digest
	})
	return l
}

// Subject is a hash of all in the listing that probes depend on.
func (l Listing) Subject() string {
	return hash(l.URL, l.Server.ProtocolVersion, l.Server.Info.Name, l.Server.Info.Version,
		l.Credentials, l.fingerprint())
}

func hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}
