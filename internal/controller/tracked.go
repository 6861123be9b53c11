package controller

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/egress"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/gateway"
	"github.com/mcpadmit/mcpadmit/internal/review"
	"github.com/mcpadmit/mcpadmit/internal/store"
)

// request is what a user asked for. A check serves one request.
type request struct {
	generation  int64
	requestedAt string
}

func requestOf(backend client.Object) request {
	return request{backend.GetGeneration(), backend.GetAnnotations()[v1alpha1.RequestedAtAnnotation]}
}

// tracked is the operator's memory of one backend. It runs ahead of the cluster: a reconcile
// first updates it, and then writes what differs. Only that backend's reconciles touch it,
// but for the fields that say otherwise.
type tracked struct {
	key      types.NamespacedName
	uid      types.UID
	restored bool

	// What should be in the cluster.
	status        v1alpha1.MCPBackendStatus
	catalog       *store.Catalog // nil while there is none to trust
	review        review.Record
	reviewPayload *store.Shelved // nil while there is nothing to review
	notices       []notice

	// What is.
	statusVersion         string
	statusWritten         time.Time
	catalogMap, reviewMap ownedMap
	exports               map[gateway.Ref]*exportState
	// writeRetries counts the reconciles in a row that met a conflict or a failed export.
	writeRetries int

	// appliedGeneration is the last spec that the catalog was held to.
	appliedGeneration int64
	// finishedGeneration is the last spec whose check got to the end of its probes.
	finishedGeneration int64
	// checked is the request of the last check that ended in this process, and failure is how it failed, if it did.
	checked      request
	failure      *failure.Error
	failingSince time.Time
	unfinished   bool

	running *run
	due     time.Time
	retries int
	cache   check.Cache
	// The token caches are safe for checks and streams to use.
	tokens, referenceTokens egress.TokenCache

	stream *stream
	// The stream sets these when the list has changed, or may have before it was subscribed to.
	announced, subscribed atomic.Bool
	debouncing            atomic.Bool
	announcements         *rate.Limiter
}

// track returns a backend's memory, which is new if the object is.
func (r *Reconciler) track(backend *v1alpha1.MCPBackend) *tracked {
	key := client.ObjectKeyFromObject(backend)
	r.mutex.Lock()
	t := r.backends[key]
	r.mutex.Unlock()
	if t != nil && t.uid == backend.UID {
		return t
	}
	r.forget(key)
	t = &tracked{key: key, uid: backend.UID, announcements: rate.NewLimiter(rate.Every(announcementSpacing), announcementBurst)}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.backends[key] = t
	return t
}

// forget ends everything that runs for a backend.
func (r *Reconciler) forget(key types.NamespacedName) {
	r.mutex.Lock()
	t := r.backends[key]
	delete(r.backends, key)
	r.mutex.Unlock()
	if t != nil {
		t.stopCheck()
		t.stopStream()
		r.options.Metrics.Forget(key)
	}
}
