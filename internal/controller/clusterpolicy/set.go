// Package clusterpolicy watches MCPPolicies and the labels of namespaces, and writes each policy's status.
package clusterpolicy

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
)

// Set holds the compiled policies. It is empty until its Source has started.
type Set struct {
	// watcher is nil if the manager reads no policies.
	watcher *watcher

	mutex sync.RWMutex
	// policies are sorted by name.
	policies []*compiled
	// namespaces holds the labels of each.
	namespaces map[string]map[string]string
}

// compiled is a policy with the object that it was compiled from. It is never changed once made.
type compiled struct {
	*policy.Cluster
	object *v1alpha1.MCPPolicy
	// lastGood is set for an enforced policy that has stopped compiling. That generation stays in force, so that a typo lifts nothing.
	lastGood *policy.Cluster
}

// selecting returns the generations that apply to a namespace. c may be nil.
func (c *compiled) selecting(labels map[string]string) []*policy.Cluster {
	if c == nil {
		return nil
	}
	return slices.DeleteFunc([]*policy.Cluster{c.lastGood, c.Cluster}, func(g *policy.Cluster) bool { return g == nil || !g.Selects(labels) })
}

// compile takes the previous generation, which may be nil.
func compile(object *v1alpha1.MCPPolicy, before *compiled) *compiled {
	isSameObject := before != nil && before.object.UID == object.UID
	if isSameObject && before.object.Generation == object.Generation {
		return &compiled{before.Cluster, object, before.lastGood}
	}
	c := &compiled{Cluster: policy.Compile(object), object: object}
	if c.Err != nil && c.IsEnforced() && isSameObject && before.IsEnforced() {
		c.lastGood = before.lastGood
		if before.Err == nil {
			c.lastGood = before.Cluster
		}
	}
	return c
}

// For returns the policies that select a namespace, sorted by name. It returns false while that cannot be told, since the namespace is not known yet.
func (s *Set) For(namespace string) (selecting []*policy.Cluster, isKnown bool) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	labels, isKnown := s.namespaces[namespace]
	if !isKnown {
		return nil, len(s.policies) == 0
	}
	for _, c := range s.policies {
		selecting = append(selecting, c.selecting(labels)...)
	}
	return selecting, true
}

func (s *Set) search(name string) (int, bool) {
	return slices.BinarySearchFunc(s.policies, name, func(c *compiled, name string) int { return strings.Compare(c.Name, name) })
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
	for namespace, labels := range s.namespaces {
		if len(before.selecting(labels))+len(after.selecting(labels)) > 0 {
			affected[namespace] = true
		}
	}
	return affected
}

// setNamespace reports whether the backends of the namespace need another look.
func (s *Set) setNamespace(name string, labels map[string]string) (isAffected bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	before, wasKnown := s.namespaces[name]
	s.namespaces[name] = maps.Clone(labels)
	return !wasKnown || slices.ContainsFunc(s.policies, func(c *compiled) bool { return !slices.Equal(c.selecting(before), c.selecting(labels)) })
}

func (s *Set) deleteNamespace(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.namespaces, name)
}
