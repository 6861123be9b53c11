package policy

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Cluster is a compiled MCPPolicy. It is never changed once made.
type Cluster struct {
	Name string
	Mode v1alpha1.PolicyMode
	// Err is set if a part of the policy does not compile. The other parts apply, and no new definition is admitted.
	Err error

	revision        string
	selector        labels.Selector
	requireApproval bool
	maxCatalogAge   time.Duration
	floors          []floor
	validations     []validation
	calls           callRules
	// kinds holds those that the validations are about, whether or not they compile.
	kinds map[*wire.Kind]bool
	// uncompiled names the validations and call rules that have no expression that compiles, not even an earlier one.
	uncompiled []string
	// exceptions are by NAMESPACE/NAME of their backend.
	exceptions map[string][]v1alpha1.Exception
	// inForce holds the sources of selector and validations.
	inForce v1alpha1.CompiledPolicy
	// elsewhere is set if the spec's selector is invalid, and so may be meant for any namespace. It applies where
	// the last valid one does not select, and only keeps new definitions out.
	elsewhere *Cluster
}

// floor is the weakest action of a rule.
type floor struct {
	rule   string
	action rule.Action
	// source is the entry of the policy that it comes from, and so what an exception must waive.
	source string
}

type validation struct {
	name, message string
	kind          *wire.Kind
	program       *expression.Program
}

// Compile never fails: the result's Err says what is wrong with the policy. A part that does not compile is replaced
// by the one in status.lastCompiled. The result depends on the object alone, so every manager gets the same.
func Compile(object *v1alpha1.MCPPolicy) *Cluster {
	spec := &object.Spec
	c := &Cluster{
		Name: object.Name, Mode: cmp.Or(spec.Mode, v1alpha1.Enforce),
		revision:        fmt.Sprint(object.UID, "/", object.Generation),
		requireApproval: spec.RequireApproval, floors: floorsOf(spec.Rules),
		exceptions: map[string][]v1alpha1.Exception{}, kinds: map[*wire.Kind]bool{},
	}
	if spec.MaxCatalogAge != nil {
		c.maxCatalogAge = spec.MaxCatalogAge.Duration
	}
	for _, exception := range spec.Exceptions {
		c.exceptions[exception.Backend] = append(c.exceptions[exception.Backend], exception)
	}

	var earlier v1alpha1.CompiledPolicy
	if object.Status.LastCompiled != nil && c.IsEnforced() {
		earlier = *object.Status.LastCompiled
	}
	selectorErr := c.setSelector(spec.NamespaceSelector, earlier.NamespaceSelector)
	c.Err = selectorErr
	for _, v := range spec.Validations {
		c.Err = errors.Join(c.Err, c.addValidation(v, earlier.Validations))
	}
	c.setCalls(spec.Calls, earlier.Calls)
	if c.Err != nil { // the generation alone does not say what is in force
		c.revision += fmt.Sprintf("/%x", sha256.Sum256(fmt.Append(nil, c.inForce.Validations, c.inForce.Calls)))
	}
	if selectorErr != nil {
		c.elsewhere = &Cluster{Name: c.Name, Mode: c.Mode, Err: c.Err, revision: c.revision + "/elsewhere"}
	}
	return c
}

// setSelector selects nothing if neither selector is valid.
func (c *Cluster) setSelector(current, earlier *metav1.LabelSelector) error {
	c.selector = labels.Nothing()
	use := func(source *metav1.LabelSelector) error {
		selector, err := metav1.LabelSelectorAsSelector(source)
		if err == nil {
			c.selector = selector
			c.inForce.NamespaceSelector = source
		}
		return err
	}
	if err := use(current); err != nil {
		_ = use(earlier) // the error to report is that of the spec
		return fmt.Errorf("spec.namespaceSelector: %w", err)
	}
	return nil
}

func (c *Cluster) addValidation(spec v1alpha1.Validation, earlier []v1alpha1.Validation) error {
	inForce := v1alpha1.Validation{Name: spec.Name, Kind: spec.Kind, Expression: spec.Expression}
	c.kinds[kindOf(spec)] = true
	program, err := expression.Compile(spec.Expression, kindOf(spec))
	if err != nil {
		err = fmt.Errorf("validation %s: %w", spec.Name, err)
		if i := slices.IndexFunc(earlier, func(v v1alpha1.Validation) bool { return v.Name == spec.Name }); i >= 0 {
			inForce = earlier[i]
			program, _ = expression.Compile(inForce.Expression, kindOf(inForce)) // this release may refuse it too
		}
	}
	if program == nil {
		c.uncompiled = append(c.uncompiled, spec.Name)
		return err
	}
	c.kinds[kindOf(inForce)] = true
	c.validations = append(c.validations,
		validation{name: spec.Name, message: spec.Message, kind: kindOf(inForce), program: program})
	c.inForce.Validations = append(c.inForce.Validations, inForce)
	return err
}

func (c *Cluster) setCalls(spec, earlier []v1alpha1.CallRule) {
	c.calls = compileCalls(spec).keeping(earlier)
	c.inForce.Calls = c.calls.inForce
	c.Err = errors.Join(c.Err, c.calls.err)
	for _, r := range c.calls.broken {
		if !hasCallRule(c.calls.inForce, r.Name) {
			c.uncompiled = append(c.uncompiled, r.Name)
		}
	}
}

func kindOf(v v1alpha1.Validation) *wire.Kind {
	if i := slices.IndexFunc(wire.ContentKinds, func(kind *wire.Kind) bool { return kind.Name == v.Kind }); i >= 0 {
		return wire.ContentKinds[i]
	}
	return wire.Tool
}

// isBrokenFor reports whether the policy cannot judge an item. Content is its concern only with a validation on it.
func (c *Cluster) isBrokenFor(name string) bool {
	return c.Err != nil && (!rule.IsContent(name) || c.kinds[rule.KindOf(name)])
}

// LastCompiled returns the value for status.lastCompiled. It is nil in Audit mode, so that a typo
// never brings into force what was only audited.
func (c *Cluster) LastCompiled() *v1alpha1.CompiledPolicy {
	if !c.IsEnforced() {
		return nil
	}
	return c.inForce.DeepCopy()
}

// floorsOf extends the floor of a probed rule to HeaderUnverified. Otherwise turning probes off would get around it.
func floorsOf(rules []v1alpha1.RuleFloor) []floor {
	setsUnverified := slices.ContainsFunc(rules, func(r v1alpha1.RuleFloor) bool {
		return string(r.Name) == rule.HeaderUnverified.Name
	})
	var floors []floor
	for _, entry := range rules {
		name, action := string(entry.Name), rule.Action(entry.Action)
		floors = append(floors, floor{rule: name, action: action, source: name})
		if r := rule.Named(name); r != nil && r.Kind == rule.Probed && !setsUnverified {
			floors = append(floors, floor{rule: rule.HeaderUnverified.Name, action: action, source: name})
		}
	}
	return floors
}

// In returns the policy as it applies to a namespace with these labels, or nil if it does not.
func (c *Cluster) In(namespace map[string]string) *Cluster {
	if c.selector.Matches(labels.Set(namespace)) {
		return c
	}
	return c.elsewhere
}

// IsEnforced reports whether the policy is in Enforce mode.
func (c *Cluster) IsEnforced() bool { return c.Mode != v1alpha1.Audit }

// EffectOfError says what follows while the policy does not compile.
func (c *Cluster) EffectOfError() string {
	if c.IsEnforced() {
		return "Until it is fixed, its other parts still apply, and no new or changed tool is admitted."
	}
	return "Until it is fixed, its audit is incomplete."
}

// NextExpiry returns when the next of the exceptions expires, or zero.
func NextExpiry(exceptions []v1alpha1.Exception, now time.Time) time.Time {
	var next time.Time
	for _, exception := range exceptions {
		if at := exception.ExpiresAt; at != nil && at.After(now) && (next.IsZero() || at.Time.Before(next)) {
			next = at.Time
		}
	}
	return next
}

// applied is a cluster policy as it bears on one backend at one time.
type applied struct {
	*Cluster
	// waivers are the backend's exceptions that have not expired.
	waivers []v1alpha1.Exception
	// expired are its other exceptions.
	expired []v1alpha1.Exception
}

func (c *Cluster) appliedTo(backend expression.Backend, now time.Time) applied {
	a := applied{Cluster: c}
	for _, exception := range c.exceptions[backend.Namespace+"/"+backend.Name] {
		if exception.ExpiresAt == nil || exception.ExpiresAt.After(now) {
			a.waivers = append(a.waivers, exception)
		} else {
			a.expired = append(a.expired, exception)
		}
	}
	return a
}

func (a applied) waives(name, tool string) bool { return anyWaives(a.waivers, name, tool) }

func anyWaives(exceptions []v1alpha1.Exception, name, tool string) bool {
	return slices.ContainsFunc(exceptions, func(e v1alpha1.Exception) bool {
		return slices.Contains(e.Waives, name) && (len(e.Tools) == 0 || firstMatch(e.Tools, tool) != "")
	})
}

// asks reports whether a validation is about an item, and is not waived for it.
func (a applied) asks(v validation, name string) bool {
	return v.kind == rule.KindOf(name) && !a.waives(v.name, name)
}

// lapsedWaiver names a validation that cannot judge a tool whose exception from it has expired, or is "".
func (a applied) lapsedWaiver(tool string) string {
	for _, name := range a.uncompiled {
		if a.isBrokenFor(tool) && anyWaives(a.expired, name, tool) && !a.waives(name, tool) {
			return name
		}
	}
	return ""
}

var strictness = map[rule.Action]int{rule.Ignore: 1, rule.Warn: 2, rule.Guard: 3, rule.Exclude: 4}

// floorOf returns the weakest action that the policy allows for a rule on a tool, or "".
func (a applied) floorOf(ruleName, tool string) rule.Action {
	var strictest rule.Action
	for _, f := range a.floors {
		if f.rule == ruleName && strictness[f.action] > strictness[strictest] && !a.waives(f.source, tool) {
			strictest = f.action
		}
	}
	return strictest
}
