// Package runner does the checks that the state asks for, in the background and within the process's limits.
// It also holds what outlives a check: OAuth tokens, and the streams on which servers announce changes.
package runner

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

// Options are the administrator's settings.
type Options struct {
	// Network gets its Policy from Grants and ClusterDomain, for each backend.
	Network       egress.Network
	Grants        []egress.Grant
	ClusterDomain string
	// Sidecar names the container of a mesh in the manager's pod, if any. No pod is then dialled.
	Sidecar string
	// ProbeBatch is how long probes run before their verdicts are saved.
	ProbeBatch time.Duration
	Metrics    *metrics.Fleet
}

const (
	// Enough to keep the CPUs busy.
	checkSlots, editSlots = 12, 8
	// A check gives up its slot if its backend has not begun to answer after firstBytePatience,
	// or not finished after backendPatience.
	firstBytePatience = 10 * time.Millisecond
	backendPatience   = 100 * time.Millisecond
	rulesPatience     = 2 * time.Second
)

// Runner is shared by all backends.
type Runner struct {
	options Options
	// live reads Secrets and Services, which are not cached.
	live client.Reader
	wake func(types.NamespacedName, backend.Priority)

	background *background
	// Edits and announcements have slots of their own, so that no backlog delays them.
	checks, edits *limiter
	memory        *budget
	gateways      sharedListings
}

// New returns a runner that calls wake when a backend has something for Take or Schedule.
func New(options Options, live client.Reader, wake func(types.NamespacedName, backend.Priority)) *Runner {
	return &Runner{
		options: options, live: live, wake: wake,
		background: newBackground(), checks: newLimiter(checkSlots), edits: newLimiter(editSlots),
		memory: newBudget(listingBudget),
	}
}

// ShutDown ends all checks and streams, and waits for them.
func (r *Runner) ShutDown() { r.background.shutDown() }
