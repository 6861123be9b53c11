package policy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Cluster is a compiled MCPPolicy. It is never changed once made.
type Cluster struct {
	Name string
	Mode v1alpha1.PolicyMode
	// Err is set if the policy does not compile. It then demands nothing of the definitions that are admitted, and admits no other.
	Err error

	revision        string
	selector        labels.Selector
	requireApproval bool
	maxCatalogAge   time.Duration
	floors          []floor
	validations     []validation
	// exceptions are by NAMESPACE/NAME of their backend.
	exceptions map[string][]v1alpha1.Exception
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
	program       *expression.Program
}

// Compile never fails: the result's Err says what is wrong with the policy.
func Compile(object *v1alpha1.MCPPolicy) *Cluster {
	spec := &object.Spec
	c := &Cluster{Name: object.Name, Mode: spec.Mode, revision: fmt.Sprint(object.UID, "/", object.Generation)}
	if c.Mode == "" {
		c.Mode = v1alpha1.Enforce
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.NamespaceSelector)
	if err != nil {
		c.selector = labels.Everything() // it may be meant for any namespace
		c.Err = fmt.Errorf("spec.namespaceSelector: %w", err)
		return c
	}
	c.selector = selector
	validations, err := compileValidations(spec.Validations)
	if err != nil {
		c.Err = err
		return c
	}

	c.requireApproval, c.floors, c.validations = spec.RequireApproval, floorsOf(spec.Rules), validations
	if spec.MaxCatalogAge != nil {
		c.maxCatalogAge = spec.MaxCatalogAge.Duration
	}
	c.exceptions = map[string][]v1alpha1.Exception{}
	for _, exception := range spec.Exceptions {
		c.exceptions[exception.Backend] = append(c.exceptions[exception.Backend], exception)
	}
	return c
}

func compileValidations(specs []v1alpha1.Validation) ([]validation, error) {
	var validations []validation
	var errs []error
	for _, spec := range specs {
		program, err := expression.Compile(spec.Expression)
		if err != nil {
			errs = append(errs, fmt.Errorf("validation %s: %w", spec.Name, err))
		}
		validations = append(validations, validation{name: spec.Name, message: spec.Message, program: program})
	}
	return validations, errors.Join(errs...)
}

// floorsOf extends the floor of a probed rule to HeaderUnverified. Otherwise turning probes off would get around it.
func floorsOf(rules []v1alpha1.RuleFloor) []floor {
	setsUnverified := slices.ContainsFunc(rules, func(r v1alpha1.RuleFloor) bool { return string(r.Name) == rule.HeaderUnverified.Name })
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

// Selects reports whether the policy governs a namespace with these labels.
func (c *Cluster) Selects(namespace map[string]string) bool {
	return c.selector.Matches(labels.Set(namespace))
}

// IsEnforced reports whether the policy is in Enforce mode.
func (c *Cluster) IsEnforced() bool { return c.Mode != v1alpha1.Audit }

// EffectOfError says what follows while the policy does not compile.
func (c *Cluster) EffectOfError() string {
	if c.IsEnforced() {
		return "Until it is fixed, admitted tools stay, and no new or changed tool is admitted."
	}
	return "Until it is fixed, it reports nothing."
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
}

func (c *Cluster) appliedTo(backend expression.Backend, now time.Time) applied {
	exceptions := slices.Clone(c.exceptions[backend.Namespace+"/"+backend.Name])
	return applied{c, slices.DeleteFunc(exceptions, func(e v1alpha1.Exception) bool { return e.ExpiresAt != nil && !e.ExpiresAt.After(now) })}
}

func (a applied) waives(name, tool string) bool {
	return slices.ContainsFunc(a.waivers, func(e v1alpha1.Exception) bool {
		return slices.Contains(e.Waives, name) && (len(e.Tools) == 0 || firstMatch(e.Tools, tool) != "")
	})
}

var strictness = map[rule.Action]int{rule.Ignore: 1, rule.Warn: 2, rule.Exclude: 3}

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
