// Package manifest reads MCPBackends and MCPPolicies from YAML files, and adds approvals to MCPBackends.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	kubejson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// entry returns the key and the value of a mapping's entry, or nil.
func entry(mapping *yamlv3.Node, key string) (keyNode, value *yamlv3.Node) {
	for i := 0; mapping != nil && mapping.Kind == yamlv3.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i], mapping.Content[i+1]
		}
	}
	return nil, nil
}

func scalarAt(node *yamlv3.Node, path ...string) string {
	for _, key := range path {
		_, node = entry(node, key)
	}
	if node == nil {
		return ""
	}
	return node.Value
}

// parse returns the documents of a file, with the items of a list in place of the list.
func parse(text []byte) (objects []*yamlv3.Node, err error) {
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		var document yamlv3.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if _, items := entry(document.Content[0], "items"); items != nil && items.Kind == yamlv3.SequenceNode {
			objects = append(objects, items.Content...)
		} else {
			objects = append(objects, document.Content...)
		}
	}
}

// find returns the one MCPBackend with that name and namespace, either of which may be empty.
func find(text []byte, namespace, name string) (*yamlv3.Node, error) {
	objects, err := parse(text)
	if err != nil {
		return nil, err
	}
	return pick(objects, namespace, name)
}

func pick(objects []*yamlv3.Node, namespace, name string) (*yamlv3.Node, error) {
	var names []string
	var matches []*yamlv3.Node
	for _, object := range objects {
		if scalarAt(object, "kind") != v1alpha1.Kind {
			continue
		}
		itsName, itsNamespace := scalarAt(object, "metadata", "name"), scalarAt(object, "metadata", "namespace")
		names = append(names, strings.TrimPrefix(itsNamespace+"/"+itsName, "/"))
		if (name == "" || name == itsName) && (namespace == "" || itsNamespace == "" || namespace == itsNamespace) {
			matches = append(matches, object)
		}
	}
	switch {
	case len(names) == 0:
		return nil, errors.New("it holds no MCPBackend")
	case len(matches) == 0:
		return nil, fmt.Errorf("it holds no MCPBackend %s, only %s", strings.TrimPrefix(namespace+"/"+name, "/"),
			strings.Join(names, ", "))
	case len(matches) > 1:
		return nil,
			fmt.Errorf("it holds several MCPBackends (%s); choose one with --name for check, "+
				"or --namespace for approve and diff", strings.Join(names, ", "))
	}
	return matches[0], nil
}

// Read returns the MCPBackend called "NAME" or "NAMESPACE/NAME", or the only one for "". Other objects are skipped.
func Read(text []byte, name string) (*v1alpha1.MCPBackend, error) {
	namespace := ""
	if before, after, qualified := strings.Cut(name, "/"); qualified {
		namespace, name = before, after
	}
	node, err := find(text, namespace, name)
	if err != nil {
		return nil, err
	}
	backend := &v1alpha1.MCPBackend{}
	if err := decode(node, backend); err != nil {
		return nil, err
	}
	switch {
	case backend.APIVersion != v1alpha1.GroupVersion.String():
		return nil, fmt.Errorf("apiVersion is %q, and must be %s", backend.APIVersion, v1alpha1.GroupVersion)
	case backend.Spec.URL == "":
		return nil, errors.New("spec.url is required")
	case len(backend.Spec.Calls) > 0 && backend.Spec.Guard == nil:
		return nil, errors.New("only a guard enforces spec.calls; set spec.guard")
	}
	return backend, validate(&backend.Spec)
}

// ReadPatch returns what a kustomize patch sets, which need not be a whole MCPBackend. namespace may be empty.
func ReadPatch(text []byte, namespace, name string) (*v1alpha1.MCPBackend, error) {
	node, err := find(text, namespace, name)
	if err != nil {
		return nil, err
	}
	dropDirectives(node)
	backend := &v1alpha1.MCPBackend{}
	if err := decode(node, backend); err != nil {
		return nil, err
	}
	backend.Spec.Gateways, backend.Spec.Calls = nil, nil // an entry may be partial, and none bears on an approval
	return backend, validate(&backend.Spec)
}

// decode reads an object as kubectl does: with YAML 1.1 scalars, and field names that are known and in the right case.
func decode(node *yamlv3.Node, object any) error {
	document, err := yamlv3.Marshal(node)
	if err != nil {
		return err
	}
	if document, err = yaml.YAMLToJSONStrict(document); err != nil {
		return err
	}
	if err := checkTimes(document, reflect.TypeOf(object), ""); err != nil {
		return err
	}
	unknownFields, err := kubejson.UnmarshalStrict(document, object)
	return errors.Join(append(unknownFields, err)...)
}

// validate refuses what would make a check wrong. The API server knows the remaining bounds.
func validate(spec *v1alpha1.MCPBackendSpec) error {
	if spec.Tools.Include != nil && len(spec.Tools.Include) == 0 {
		return errors.New(`spec.tools.include must not be empty; leave it out to include all, or use exclude: ["*"]`)
	}
	for i, gateway := range spec.Gateways {
		if (gateway.ToolHive == nil) == (gateway.Agentgateway == nil) {
			return fmt.Errorf("spec.gateways[%d]: set exactly one of toolhive and agentgateway", i)
		}
		settings := gateway.Agentgateway
		if gateway.Name == "" || settings != nil && (settings.BackendName == "" || settings.Target == "") {
			return fmt.Errorf("spec.gateways[%d] needs a name, and agentgateway needs backendName and target", i)
		}
	}
	for i, override := range spec.Rules {
		switch r := rule.Named(string(override.Name)); {
		case r == nil || r.Locked:
			return fmt.Errorf("spec.rules[%d].name: the rule %q is locked or unknown; 'mcpadmit rules' lists the "+
				"rules that take an override", i, override.Name)
		case !slices.Contains([]rule.Action{rule.Exclude, rule.Warn, rule.Ignore}, rule.Action(override.Action)):
			return fmt.Errorf("spec.rules[%d].action is %q, and must be Exclude, Warn or Ignore", i, override.Action)
		case override.Tools != nil && len(override.Tools) == 0:
			return fmt.Errorf("spec.rules[%d].tools must not be empty; leave it out to match all", i)
		}
	}
	return validateCalls(spec.Calls)
}

func validateCalls(rules []v1alpha1.CallRule) error {
	for i, r := range rules {
		_, err := expression.CompileCall(r.Expression)
		switch {
		case r.Name == "" || slices.ContainsFunc(rules[:i], func(o v1alpha1.CallRule) bool { return o.Name == r.Name }):
			return fmt.Errorf("spec.calls[%d] needs a unique name", i)
		case !slices.Contains([]v1alpha1.CallAction{"", v1alpha1.DenyCall, v1alpha1.AuditCall}, r.Action):
			return fmt.Errorf("spec.calls[%d].action is %q, and must be Deny or Audit", i, r.Action)
		case r.Tools != nil && len(r.Tools) == 0:
			return fmt.Errorf("spec.calls[%d].tools must not be empty; leave it out to match all", i)
		case err != nil:
			return fmt.Errorf("the call rule %s does not compile: %w", r.Name, err)
		}
	}
	return nil
}
