package controller

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/export"
	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/internal/controller/runner"
	"github.com/mcpadmit/mcpadmit/internal/controller/verify"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// entry is what each package keeps for one backend. Only that backend's reconciles touch it.
type entry struct {
	uid          types.UID
	state        backend.State
	worker       *runner.Worker
	publisher    *publish.Publisher
	exports      export.Exports
	verification verify.State
	// unstepped are the outcomes of a step that had to be discarded.
	unstepped []*backend.Outcome

	// version is the newest resource version that a reconcile has read or written, and seenAt is when.
	version string
	seenAt  time.Time
	// failedWrites counts the reconciles in a row in which a ConfigMap or an export could not be written.
	failedWrites int
	// clusterRevision is that of the policies in the last reconcile that published, or nil before the first.
	clusterRevision *string
}

// defersStatus is true once after each change of the cluster policies. The status then waits for a
// reconcile of low priority, so that a change for the whole fleet reaches every catalog first.
func (e *entry) defersStatus(p *policy.Policy) bool {
	previous := e.clusterRevision
	e.clusterRevision = new(p.ClusterRevision)
	return previous != nil && *previous != p.ClusterRevision
}

// step takes in the outcomes of checks. Those of a step that fails go into the next.
func (e *entry) step(ctx context.Context, object *v1alpha1.MCPBackend, in backend.Input) (backend.Output, error) {
	in.Outcomes = slices.Concat(e.unstepped, in.Outcomes)
	e.unstepped = nil
	output, err := e.publisher.Step(ctx, object, &e.state, in)
	if err != nil {
		e.unstepped = backend.WithoutDefinitions(in.Outcomes)
	}
	return output, err
}

// entryOf returns a backend's entry. For an object that is new to this process, it restores one from the cluster.
func (r *Reconciler) entryOf(ctx context.Context, object *v1alpha1.MCPBackend) (*entry, error) {
	key := client.ObjectKeyFromObject(object)
	r.mutex.Lock()
	e := r.entries[key]
	r.mutex.Unlock()
	if e != nil && e.uid == object.UID {
		return e, nil
	}
	r.forget(key)

	e = &entry{uid: object.UID, worker: r.runner.NewWorker(key), publisher: r.newPublisher()}
	stored, err := e.publisher.Restore(ctx, object)
	if err != nil {
		e.publisher.Forget()
		return nil, err
	}
	e.state = backend.Restore(catalog.Backend(key), stored)
	e.exports.Statuses = stored.Status.Gateways
	e.verification.Statuses = stored.Status.Verify
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.entries[key] = e
	return e, nil
}

func (r *Reconciler) newPublisher() *publish.Publisher {
	return &publish.Publisher{Cached: r.cached, Live: r.live, Cache: r.definitions}
}

// forget ends everything that runs for a backend.
func (r *Reconciler) forget(key types.NamespacedName) {
	r.mutex.Lock()
	e := r.entries[key]
	delete(r.entries, key)
	r.mutex.Unlock()
	if e != nil {
		e.worker.Stop()
		e.publisher.Forget()
		r.gates.Set(key, nil)
		r.guards.Forget(key)
		r.claims.Set(key, nil, policy.Verdict{})
		r.metrics.Forget(key)
	}
}

// cacheLag is how soon to look again when the cache is behind a write.
const cacheLag, maxCacheLag = 20 * time.Millisecond, 10 * time.Second

func (e *entry) saw(object *v1alpha1.MCPBackend) {
	e.version, e.seenAt = object.ResourceVersion, time.Now()
}

// cacheLags does not hold for ever, in case the API server was restored to an earlier state.
func (e *entry) cacheLags(cached *v1alpha1.MCPBackend) bool {
	order, err := resourceversion.CompareResourceVersion(cached.ResourceVersion, e.version)
	return err == nil && order < 0 && time.Since(e.seenAt) < maxCacheLag
}

// retryAt returns when to come back for problems that end without any event that the operator watches, or zero.
func (e *entry) retryAt(failed bool, p *policy.Policy, now time.Time) time.Time {
	if !failed {
		e.failedWrites = 0
		return time.Time{}
	}
	e.failedWrites++
	return now.Add(backend.Backoff(e.failedWrites, p))
}

// verifyGateways takes in what gateways have listed, and has those listed that are due.
// It returns when to come back, or zero.
func (e *entry) verifyGateways(
	object *v1alpha1.MCPBackend, p *policy.Policy, claims *verify.Claims, now time.Time,
) time.Time {
	key, entries := client.ObjectKeyFromObject(object), object.Spec.Verify
	var checks []verify.Check
	outcomes := e.worker.TakeGateways(p)
	e.verification, checks = verify.Step(e.verification, entries, e.state, p, outcomes, claims.Beside(key), now)
	claims.Set(key, e.verification.Statuses, e.state.Wanted.Catalog.Verdict)
	return e.worker.ScheduleGateways(p, checks, now)
}
