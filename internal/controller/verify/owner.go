package verify

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// OthersAt returns the tools of other backends that a gateway would serve under a name.
type OthersAt func(gatewayURL, name string) []policy.Tool

// Claims holds the tools of every backend that names a gateway. Its zero value is ready, and safe for concurrent use.
type Claims struct {
	mutex     sync.Mutex
	byBackend map[types.NamespacedName]claim
}

type claim struct {
	entries []v1alpha1.VerificationStatus
	tools   []policy.Tool
}

// Set replaces what a backend claims. It has a say only on the gateways that it has listed itself.
func (c *Claims) Set(backend types.NamespacedName, entries []v1alpha1.VerificationStatus, verdict policy.Verdict) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(entries) == 0 {
		delete(c.byBackend, backend)
		return
	}
	if c.byBackend == nil {
		c.byBackend = map[types.NamespacedName]claim{}
	}
	c.byBackend[backend] = claim{entries, verdict.OnlyTools().Tools}
}

// Beside returns the claims of all backends but one.
func (c *Claims) Beside(backend types.NamespacedName) OthersAt {
	return func(gatewayURL, name string) (found []policy.Tool) {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		for key, other := range c.byBackend {
			for _, entry := range other.entries {
				own, hasPrefix := strings.CutPrefix(name, entry.ToolPrefix)
				if !hasPrefix || entry.URL != gatewayURL || entry.Served == nil || key == backend {
					continue
				}
				byName := func(tool policy.Tool, name string) int { return strings.Compare(tool.Name, name) }
				if i, isListed := slices.BinarySearchFunc(other.tools, own, byName); isListed {
					found = append(found, other.tools[i])
				}
			}
		}
		return found
	}
}

// doubt says how sure it is that a served tool is another server's.
type doubt int

const (
	// another backend has a tool that looks the same, and this one does not.
	anothers doubt = iota + 1
	unclear
)

// lookUp returns what the gateway serves under a tool's name.
func (g *gateway) lookUp(tool *policy.Tool) (likeness rule.Likeness, isServed bool) {
	if !tool.Has(rule.ToolTooLarge) {
		likeness, isServed = g.served[g.key.ToolPrefix+tool.Name]
		return likeness, isServed
	}
	for name := range g.served { // the verdict may have only the start of its name
		own, hasPrefix := strings.CutPrefix(name, g.key.ToolPrefix)
		if hasPrefix && safetext.Bound(own, rule.MaxNameBytes) == tool.Name {
			return 0, true
		}
	}
	return 0, false
}

// noteOwners finds the excluded tools whose names are served for other servers. A name alone cannot say that:
// two servers may have a tool of one name, and one prefix may begin with another.
func (g *gateway) noteOwners(verdict policy.Verdict, others OthersAt) {
	if g.served == nil {
		return
	}
	own, foreign := map[string]rule.Likeness{}, map[string]doubt{}
	var suspects []policy.Tool
	alike, unlike := 0, 0
	for i, tool := range slices.Concat(verdict.Tools, verdict.Hidden) {
		if i >= len(verdict.Tools) {
			tool.Likeness = 0 // a hidden tool may be declared without its description
		}
		served, isServed := g.lookUp(&tool)
		own[tool.Name] = g.own[tool.Name]
		switch {
		case !isServed:
		case !tool.Admitted:
			suspects = append(suspects, tool)
		case served == tool.Likeness:
			own[tool.Name] = served
			alike++
		default:
			unlike++
		}
	}
	maps.DeleteFunc(own, func(_ string, likeness rule.Likeness) bool { return likeness == 0 })
	// Where a gateway rewrites descriptions, every tool looks like another server's.
	// Without an admitted tool to tell by, it is no chance if the gateway has all of our names.
	hasAllNames := len(suspects) > 1 && len(suspects) >= len(verdict.Tools)
	isFaithful := alike > unlike || unlike == 0 && !hasAllNames

	for _, tool := range suspects {
		served, _ := g.lookUp(&tool)
		isLikeOurs := served == 0 || served == tool.Likeness || served == own[tool.Name]
		rivals := others(g.key.URL, g.key.ToolPrefix+tool.Name)
		isLike := func(other policy.Tool) bool { return other.Likeness == served }
		mayServe := func(other policy.Tool) bool { return other.Admitted && (isLike(other) || !isLikeOurs) }
		isComparable := isFaithful && tool.Likeness != 0
		switch {
		case !isLikeOurs && slices.ContainsFunc(rivals, isLike):
			foreign[tool.Name] = anothers
		case slices.ContainsFunc(rivals, mayServe), !isLikeOurs && isComparable:
			foreign[tool.Name] = unclear
		}
	}
	g.own, g.foreign = own, foreign
}

// unclearNames returns the labels of the excluded tools that may or may not be served.
func (g *gateway) unclearNames() (labels []string) {
	for name, d := range g.foreign {
		if d == unclear {
			labels = append(labels, (&rule.Tool{Name: name}).Label())
		}
	}
	slices.Sort(labels)
	return labels
}
