package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// ReadPolicies returns the MCPPolicies of a file. Other objects are skipped.
func ReadPolicies(text []byte) ([]*v1alpha1.MCPPolicy, error) {
	objects, err := parse(text)
	if err != nil {
		return nil, err
	}
	var policies []*v1alpha1.MCPPolicy
	for _, node := range objects {
		if scalarAt(node, "kind") != v1alpha1.PolicyKind {
			continue
		}
		policy := &v1alpha1.MCPPolicy{}
		err := decode(node, policy)
		if err == nil {
			err = validatePolicy(policy)
		}
		if err != nil {
			return nil, fmt.Errorf("MCPPolicy %q: %w", scalarAt(node, "metadata", "name"), err)
		}
		policies = append(policies, policy)
	}
	if len(policies) == 0 {
		return nil, errors.New("it holds no MCPPolicy")
	}
	return policies, nil
}

// validatePolicy refuses what would make a check wrong. The API server knows the remaining bounds.
func validatePolicy(policy *v1alpha1.MCPPolicy) error {
	spec := &policy.Spec
	switch {
	case policy.APIVersion != v1alpha1.GroupVersion.String():
		return fmt.Errorf("apiVersion is %q, and must be %s", policy.APIVersion, v1alpha1.GroupVersion)
	case policy.Name == "":
		return errors.New("metadata.name is required")
	case spec.NamespaceSelector == nil:
		return errors.New("spec.namespaceSelector is required; {} selects all namespaces")
	case !slices.Contains([]v1alpha1.PolicyMode{"", v1alpha1.Enforce, v1alpha1.Audit}, spec.Mode):
		return fmt.Errorf("spec.mode is %q, and must be Enforce or Audit", spec.Mode)
	}

	var names []string
	for i, floor := range spec.Rules {
		switch r := rule.Named(string(floor.Name)); {
		case r == nil || r.Locked:
			return fmt.Errorf("spec.rules[%d].name: the rule %q is locked or unknown; 'mcpadmit rules' shows which "+
				"rules are not locked", i, floor.Name)
		case floor.Action != string(rule.Exclude) && floor.Action != string(rule.Warn):
			return fmt.Errorf("spec.rules[%d].action is %q, and must be Exclude or Warn", i, floor.Action)
		}
		names = append(names, string(floor.Name))
	}
	for i, validation := range spec.Validations {
		if validation.Name == "" || slices.Contains(names, validation.Name) {
			return fmt.Errorf("spec.validations[%d] needs a unique name", i)
		}
		names = append(names, validation.Name)
	}
	for _, r := range spec.Calls {
		names = append(names, r.Name)
	}
	for i, exception := range spec.Exceptions {
		if err := validateException(exception, names); err != nil {
			return fmt.Errorf("spec.exceptions[%d]: %w", i, err)
		}
	}
	return validateCalls(spec.Calls)
}

func validateException(exception v1alpha1.Exception, waivable []string) error {
	namespace, name, _ := strings.Cut(exception.Backend, "/")
	switch {
	case namespace == "" || name == "":
		return fmt.Errorf("backend is %q, and must be NAMESPACE/NAME", exception.Backend)
	case exception.Tools != nil && len(exception.Tools) == 0:
		return errors.New("tools must not be empty; leave it out to match all")
	case len(exception.Waives) == 0 || exception.Reason == "":
		return errors.New("waives and reason are required")
	}
	for _, waived := range exception.Waives {
		if !slices.Contains(waivable, waived) {
			return fmt.Errorf("it waives %q, which is not a validation, a rule or a call rule of this policy", waived)
		}
	}
	return nil
}
