// Package clusterpolicy watches MCPPolicies and the labels of namespaces, and writes each policy's status.
package clusterpolicy

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
)

// Set holds the compiled policies. It is empty until its Source has started.
type Set struct {
	// watcher is nil if the manager reads no policies.
	watcher *watcher

	// isWatching is true once the watches have filled the set.
	isWatching atomic.Bool
	// reading is held while the API server is read for new backends.
	reading sync.Mutex

	mutex sync.RWMutex
	// policies are sorted by name.
	policies   []*compiled
	namespaces map[string]namespace
	// arrivals holds the backends that may be newer than the set.
	arrivals map[types.UID]*arrival
	// caughtUp holds the other backends.
	caughtUp map[types.UID]bool
}

func newSet() *Set {
	return &Set{namespaces: map[string]namespace{}, arrivals: map[types.UID]*arrival{}, caughtUp: map[types.UID]bool{}}
}

// namespace is what the watch has last told of one.
type namespace struct {
	labels  map[string]string
	version string
}

// compiled is a policy with the object that it was compiled from. It is never changed once made.
type compiled struct {
	*policy.Cluster
	object *v1alpha1.MCPPolicy
}

// in returns the policy as it applies to a namespace, or nil. c may be nil.
func (c *compiled) in(labels map[string]string) *policy.Cluster {
	if c == nil {
		return nil
	}
	return c.In(labels)
}

// compile keeps the previous result, which may be nil, unless the new one would differ.
func compile(object *v1alpha1.MCPPolicy, before *compiled) *compiled {
	isSameSpec := before != nil && before.object.UID == object.UID && before.object.Generation == object.Generation
	if isSameSpec && before.Err == nil {
		return &compiled{before.Cluster, object}
	}
	c := policy.Compile(object) // with an error, it depends on the status too
	if isSameSpec && equality.Semantic.DeepEqual(c.LastCompiled(), before.LastCompiled()) {
		c = before.Cluster
	}
	return &compiled{c, object}
}

// For returns the policies that select a namespace, sorted by name.
// It returns false while that cannot be told, since the namespace is not known yet.
func (s *Set) For(namespace string) (selecting []*policy.Cluster, isKnown bool) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	watched, isKnown := s.namespaces[namespace]
	if !isKnown {
		return nil, len(s.policies) == 0
	}
	for _, c := range s.policies {
		if applying := c.in(watched.labels); applying != nil {
			selecting = append(selecting, applying)
		}
	}
	return selecting, true
}

// selects is false for a namespace that is not known.
func (s *Set) selects(c *compiled, namespace string) bool {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	watched, isKnown := s.namespaces[namespace]
	return isKnown && c.in(watched.labels) != nil
}

func (s *Set) search(name string) (int, bool) {
	return slices.BinarySearchFunc(s.policies, name, func(c *compiled, name string) int {
		return strings.Compare(c.Name, name)
	})
}

// get returns nil if there is no such policy.
func (s *Set) get(name string) *compiled {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if i, found := s.search(name); found {
		return s.policies[i]
	}
	return nil
}

// setPolicy takes nil for a policy that was deleted. It returns the namespaces that the change affects.
func (s *Set) setPolicy(name string, object *v1alpha1.MCPPolicy) (affected map[string]bool) {
	before := s.get(name)
	var after *compiled
	if object != nil {
		after = compile(object, before)
	}

	s.mutex.Lock()
	defer s.mutex.Unlock()
	i, found := s.search(name)
	if found {
		s.policies = slices.Delete(s.policies, i, i+1)
	}
	if after != nil {
		s.policies = slices.Insert(s.policies, i, after)
	}
	if before != nil && after != nil && before.Cluster == after.Cluster {
		return nil // only its status or its metadata has changed
	}
	affected = map[string]bool{}
	for namespace, watched := range s.namespaces {
		if before.in(watched.labels) != nil || after.in(watched.labels) != nil {
			affected[namespace] = true
		}
	}
	return affected
}

// setNamespace reports whether the backends of the namespace need another look.
func (s *Set) setNamespace(object metav1.Object) (isAffected bool) {
	name, labels := object.GetName(), object.GetLabels()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	before, wasKnown := s.namespaces[name]
	s.namespaces[name] = namespace{labels: maps.Clone(labels), version: object.GetResourceVersion()}
	differs := func(c *compiled) bool { return c.in(before.labels) != c.in(labels) }
	return !wasKnown || slices.ContainsFunc(s.policies, differs)
}

func (s *Set) deleteNamespace(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.namespaces, name)
}
