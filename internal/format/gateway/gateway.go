// Package gateway renders admitted tool names as each gateway's own allow-list object. It does no I/O.
package gateway

import (
	"cmp"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// OwnerAnnotation names, as NAMESPACE/NAME, the one backend that may write an object. An owner
// reference would not cross namespaces, and would delete the object with the backend.
const OwnerAnnotation = "mcpadmit.dev/backend"

// Gateway is one kind of gateway. Each has a file of its own.
type Gateway struct {
	Kind schema.GroupVersionKind
	// ChartValue is its name under the chart's value "gateways".
	ChartValue string

	selectedBy func(v1alpha1.Gateway) bool
	// render returns the spec alone. If not all names fit, those that the object allows now keep their place.
	render func(backend *v1alpha1.MCPBackend, entry v1alpha1.Gateway, names, allowedNow []string) Export
	// allowed reads back the names in an object that render made.
	allowed func(*unstructured.Unstructured) []string
	// narrow replaces the names in an object with some of them. It fails if the list is not as render makes it.
	narrow func(backend *v1alpha1.MCPBackend, object *unstructured.Unstructured, names []string) error
	// objection reads the gateway's report on a stored object. It is nil for a gateway that makes none.
	objection func(*unstructured.Unstructured) *Objection
	// fieldsOutside is nil for a gateway whose objects act only where its own configuration refers to them.
	fieldsOutside func(entry v1alpha1.Gateway, prefix string) string
}

var gateways = []*Gateway{ToolHive, Agentgateway}

// The CRD lets an entry select exactly one gateway.
func gatewayOf(entry v1alpha1.Gateway) *Gateway {
	return gateways[max(0, slices.IndexFunc(gateways, func(g *Gateway) bool { return g.selectedBy(entry) }))]
}

// Ref identifies an exported object.
type Ref struct{ Kind, Namespace, Name string }

func (r Ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

// Gateway returns the gateway that the object is for, or nil for a kind that a later release exported.
func (r Ref) Gateway() *Gateway {
	if i := slices.IndexFunc(gateways, func(g *Gateway) bool { return g.Kind.Kind == r.Kind }); i >= 0 {
		return gateways[i]
	}
	return nil
}

// RefOf returns the object that an entry of a backend's spec names.
func RefOf(backend *v1alpha1.MCPBackend, entry v1alpha1.Gateway) Ref {
	return Ref{
		Kind: gatewayOf(entry).Kind.Kind, Namespace: cmp.Or(entry.Namespace, backend.Namespace),
		Name: string(entry.Name),
	}
}

// RefIn returns the object that an entry of a status is about.
func RefIn(status v1alpha1.GatewayStatus) Ref {
	return Ref{Kind: status.Kind, Namespace: status.Namespace, Name: status.Name}
}

// Allowed returns the names that an exported object allows. It may be nil.
func Allowed(entry v1alpha1.Gateway, object *unstructured.Unstructured) []string {
	if object == nil {
		return nil
	}
	return gatewayOf(entry).allowed(object)
}

// ErrNoList is about an object that has been edited, so that no list of names says what it allows.
var ErrNoList = errors.New("the object has no list of tools")

// Narrow returns a copy of an exported object that lacks the refused names, and is otherwise the same.
func (g *Gateway) Narrow(
	backend *v1alpha1.MCPBackend, stored *unstructured.Unstructured, refuses func(name string) bool,
) (*unstructured.Unstructured, error) {
	narrowed := stored.DeepCopy()
	return narrowed, g.narrow(backend, narrowed, slices.DeleteFunc(g.allowed(stored), refuses))
}

// Objection is a gateway's own report that an exported object is not in force.
type Objection struct{ Reason, Message string }

// ObjectionTo returns nil unless the gateway objects to a stored object, which may be nil.
func ObjectionTo(entry v1alpha1.Gateway, stored *unstructured.Unstructured) *Objection {
	objection := gatewayOf(entry).objection
	if objection == nil || stored == nil {
		return nil
	}
	return objection(stored)
}

// FieldsOutside names the fields of an entry by which its object would act on names without the prefix, or is empty.
func FieldsOutside(entry v1alpha1.Gateway, prefix string) string {
	fieldsOutside := gatewayOf(entry).fieldsOutside
	if fieldsOutside == nil {
		return ""
	}
	return fieldsOutside(entry, prefix)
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
func Render(
	backend *v1alpha1.MCPBackend, entry v1alpha1.Gateway, names []string, current *unstructured.Unstructured,
) Export {
	export := gatewayOf(entry).render(backend, entry, names, Allowed(entry, current))
	ref := RefOf(backend, entry)
	export.Object.SetGroupVersionKind(gatewayOf(entry).Kind)
	export.Object.SetNamespace(ref.Namespace)
	export.Object.SetName(ref.Name)
	export.Object.SetLabels(map[string]string{v1alpha1.ManagedByLabel: v1alpha1.ManagedBy})
	export.Object.SetAnnotations(map[string]string{OwnerAnnotation: Owner(backend)})
	return export
}

func withSpec(spec map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
}
