package clusterpolicy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// +kubebuilder:rbac:roleName=mcpadmit-policies,groups=mcpadmit.dev,resources=mcppolicies,verbs=list;watch
// +kubebuilder:rbac:roleName=mcpadmit-policies,groups="",resources=namespaces,verbs=list;watch

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// watcher fills a Set. It has a cache of its own, since the manager's cannot start without every CRD that it names.
type watcher struct {
	cache cache.Cache
	// backends is the manager's cache.
	backends  cache.Informers
	live      client.Reader
	discovery discovery.ServerResourcesInterface
	// changed is called with the name of each policy that has changed.
	changed func(name string)
}

// Enqueuer puts in a queue the backends of the namespaces whose policies have changed.
type Enqueuer func(ctx context.Context, q queue, isAffected func(namespace string) bool)

// Source fills the set. The controller that uses it does not start before the policies have been read.
// Use it for one controller.
func (s *Set) Source(enqueue Enqueuer) source.SyncingSource {
	return &setSource{set: s, enqueue: enqueue, read: make(chan struct{})}
}

type setSource struct {
	set     *Set
	enqueue Enqueuer
	// read is closed once the policies are in the set, or their CRD is known to be missing.
	read chan struct{}
}

func (s *setSource) String() string { return "MCPPolicies and Namespaces" }

func (s *setSource) Start(ctx context.Context, q queue) error {
	if s.set.watcher == nil {
		close(s.read)
		return nil
	}
	go s.run(ctx, q)
	return nil
}

func (s *setSource) WaitForSync(ctx context.Context) error {
	select {
	case <-s.read:
		return nil
	case <-ctx.Done():
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	return fmt.Errorf(
		"the manager needs list and watch on MCPPolicies and Namespaces, or --cluster-policies=false: %w", ctx.Err())
}

// crdPoll is how often a manager looks for the CRD, while that is missing.
const crdPoll = 2 * time.Second

func (s *setSource) run(ctx context.Context, q queue) {
	logger, isRead := log.FromContext(ctx), false
	// It fails only when the manager stops.
	_ = wait.PollUntilContextCancel(ctx, crdPoll, true, func(ctx context.Context) (bool, error) {
		isServed, err := s.set.watcher.isServed()
		if isServed {
			err = s.watch(ctx, q)
		}
		if err != nil {
			logger.Error(err, "MCPPolicies cannot be read")
			return false, nil
		}
		if !isRead && !isServed {
			logger.Info("The MCPPolicy CRD is not installed. Policies will apply as soon as it is.")
		}
		if !isRead {
			isRead = true
			close(s.read)
		}
		return isServed, nil
	})
}

func (w *watcher) isServed() (bool, error) {
	resources, err := w.discovery.ServerResourcesForGroupVersion(v1alpha1.GroupVersion.String())
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool {
		return r.Kind == v1alpha1.PolicyKind
	}), nil
}

// watch returns once the first lists are in the set.
// Namespaces come first, so that each policy finds those that it affects.
func (s *setSource) watch(ctx context.Context, q queue) error {
	// An API server sets up a CRD's storage at the first request, and has a watch wait a second meanwhile.
	// It answers a limited list at once.
	if err := s.set.watcher.live.List(ctx, &v1alpha1.MCPPolicyList{}, client.Limit(1)); err != nil {
		return err
	}
	namespace := &metav1.PartialObjectMetadata{}
	namespace.SetGroupVersionKind(namespaceKind)
	err := s.follow(ctx, namespace, func(name string, object client.Object, isInitial bool) {
		if object == nil {
			s.set.deleteNamespace(name)
			return
		}
		isAffected := s.set.setNamespace(object)
		if waited := s.set.catchUp(); isAffected && !isInitial || len(waited) > 0 {
			s.enqueue(ctx, q, func(other string) bool { return other == name || waited[other] })
		}
	})
	if err != nil {
		return err
	}
	err = s.follow(ctx, &v1alpha1.MCPPolicy{}, func(name string, object client.Object, _ bool) {
		typed, _ := object.(*v1alpha1.MCPPolicy)
		affected := s.set.setPolicy(name, typed)
		waited := s.set.catchUp()
		if len(affected)+len(waited) > 0 && s.isRead() { // the first reconciles cover every backend, in their own order
			s.enqueue(ctx, q, func(namespace string) bool { return affected[namespace] || waited[namespace] })
		}
		s.set.watcher.changed(name)
	})
	if err != nil {
		return err
	}
	backends, err := s.set.watcher.backends.GetInformer(ctx, &v1alpha1.MCPBackend{})
	if err != nil {
		return err
	}
	if err := handle(ctx, backends, s.set.backendHandler()); err != nil {
		return err
	}
	s.set.isWatching.Store(true)
	return nil
}

func (s *setSource) isRead() bool {
	select {
	case <-s.read:
		return true
	default:
		return false
	}
}

// follow calls changed for every object of a kind, with nil for one that was deleted. It returns after the first list.
func (s *setSource) follow(
	ctx context.Context, kind client.Object, changed func(name string, object client.Object, isInitial bool),
) error {
	informer, err := s.set.watcher.cache.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	tell := func(object any, isInitial bool) {
		if typed, ok := object.(client.Object); ok {
			changed(typed.GetName(), typed, isInitial)
		}
	}
	return handle(ctx, informer, toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    tell,
		UpdateFunc: func(_, object any) { tell(object, false) },
		DeleteFunc: func(object any) {
			if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
				changed(name.Name, nil, false)
			}
		},
	})
}

// handle returns once the handler has had the informer's first list.
func handle(ctx context.Context, informer cache.Informer, handler toolscache.ResourceEventHandler) error {
	registration, err := informer.AddEventHandler(handler)
	if err != nil {
		return err
	}
	if !toolscache.WaitFor(ctx, "", registration.HasSyncedChecker()) {
		return ctx.Err()
	}
	return nil
}
