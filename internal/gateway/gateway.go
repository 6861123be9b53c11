// Package gateway renders admitted tool names as each gateway's own allow-list object. It does no I/O.
package gateway

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// OwnerAnnotation names, as NAMESPACE/NAME, the one backend that may write an object. An owner
// reference would not cross namespaces, and would delete the object with the backend.
const OwnerAnnotation = "mcpadmit.dev/backend"

// The kinds that are exported.
var (
	ToolHiveKind     = schema.GroupVersionKind{Group: "toolhive.stacklok.dev", Version: "v1beta1", Kind: "MCPToolConfig"}
	AgentgatewayKind = schema.GroupVersionKind{Group: "agentgateway.dev", Version: "v1alpha1", Kind: "AgentgatewayPolicy"}
)

// KindNamed returns the exported kind of that name.
func KindNamed(name string) schema.GroupVersionKind {
	if name == ToolHiveKind.Kind {
		return ToolHiveKind
	}
	return AgentgatewayKind
}

// Ref identifies an exported object.
type Ref struct{ Kind, Namespace, Name string }

func (r Ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

// RefOf returns the object that an entry of a backend's spec names.
func RefOf(backend *v1alpha1.MCPBackend, entry v1alpha1.Gateway) Ref {
	ref := Ref{Kind: AgentgatewayKind.Kind, Namespace: cmp.Or(entry.Namespace, backend.Namespace), Name: string(entry.Name)}
	if entry.ToolHive != nil {
		ref.Kind = ToolHiveKind.Kind
	}
	return ref
}

// Owner returns the value of OwnerAnnotation for a backend.
func Owner(backend *v1alpha1.MCPBackend) string { return backend.Namespace + "/" + backend.Name }

// Export is an allow-list object.
type Export struct {
	Object *unstructured.Unstructured
	// Denied are admitted tools that the object cannot hold, and Why says why.
	Denied []string
	Why    string
}

// Render returns an object that allows no tool but those named. If not all fit, those that
// the current object allows keep their place. current may be nil.
func Render(backend *v1alpha1.MCPBackend, entry v1alpha1.Gateway, names []string, current *unstructured.Unstructured) Export {
	var export Export
	if entry.ToolHive != nil {
		export = renderToolHive(backend, names)
	} else {
		export = renderAgentgateway(entry.Agentgateway, names, current)
	}
	ref := RefOf(backend, entry)
	export.Object.SetGroupVersionKind(KindNamed(ref.Kind))
	export.Object.SetNamespace(ref.Namespace)
	export.Object.SetName(ref.Name)
	export.Object.SetLabels(map[string]string{v1alpha1.ManagedByLabel: v1alpha1.ManagedBy})
	export.Object.SetAnnotations(map[string]string{OwnerAnnotation: Owner(backend)})
	return export
}

func withSpec(spec map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
}
