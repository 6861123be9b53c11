package gateway

import (
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// +kubebuilder:rbac:roleName=mcpadmit-toolhive,groups=toolhive.stacklok.dev,resources=mcptoolconfigs,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:roleName=mcpadmit-toolhive,groups=mcpadmit.dev,resources=mcpbackends,verbs=patch

// ToolHive gets a filter of names.
var ToolHive = &Gateway{
	Kind:       schema.GroupVersionKind{Group: "toolhive.stacklok.dev", Version: "v1beta1", Kind: "MCPToolConfig"},
	ChartValue: "toolhive", render: renderToolHive, allowed: allowedByToolHive, narrow: narrowToolHive,
	selectedBy: func(entry v1alpha1.Gateway) bool { return entry.ToolHive != nil },
}

const denyAllPrefix = "mcpadmit-deny-all-"

func allowedByToolHive(object *unstructured.Unstructured) []string {
	names, _, _ := unstructured.NestedStringSlice(object.Object, "spec", "toolsFilter")
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, denyAllPrefix) })
}

func narrowToolHive(backend *v1alpha1.MCPBackend, object *unstructured.Unstructured, names []string) error {
	if filter, _, _ := unstructured.NestedStringSlice(object.Object, "spec", "toolsFilter"); len(filter) == 0 {
		return ErrNoList
	}
	rendered := renderToolHive(backend, v1alpha1.Gateway{}, names, nil).Object
	filter, _, _ := unstructured.NestedStringSlice(rendered.Object, "spec", "toolsFilter")
	return unstructured.SetNestedStringSlice(object.Object, filter, "spec", "toolsFilter")
}

func renderToolHive(backend *v1alpha1.MCPBackend, _ v1alpha1.Gateway, names, _ []string) Export {
	export := Export{
		Why: "ToolHive cannot filter on a name with a comma, a control character, or leading or trailing spaces. " +
			"Rename the tool.",
	}
	var allowed []string
	for _, name := range names {
		// ToolHive joins names with commas and trims them, so these would come to mean other tools.
		if strings.ContainsFunc(name, func(r rune) bool { return r == ',' || unicode.IsControl(r) }) ||
			strings.TrimSpace(name) != name {
			export.Denied = append(export.Denied, name)
		} else {
			allowed = append(allowed, name)
		}
	}
	if len(allowed) == 0 {
		// An empty filter allows everything. The UID keeps a backend from giving a tool this name.
		allowed = []string{denyAllPrefix + string(backend.UID)}
	}
	slices.Sort(allowed)
	filter := make([]any, len(allowed))
	for i, name := range allowed {
		filter[i] = name
	}
	export.Object = withSpec(map[string]any{"toolsFilter": filter})
	return export
}
