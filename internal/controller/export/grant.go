package export

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
)

// Grant lets the backends of one namespace write gateway objects in another.
type Grant struct {
	From, To string
	// Prefixed confines each backend to the names that start with its namespace and a dot.
	Prefixed bool
}

// ParseGrant reads "FROM=TO" or "FROM=TO:prefixed". FROM may be "*".
func ParseGrant(text string) (Grant, error) {
	namespaces, prefixed := strings.CutSuffix(text, ":prefixed")
	from, to, _ := strings.Cut(namespaces, "=")
	if from != "*" && !isNamespace(from) || !isNamespace(to) {
		return Grant{}, fmt.Errorf(
			"%q is not FROM=TO or FROM=TO:prefixed, such as shop=mcp-gateway or *=mcp-gateway:prefixed", text)
	}
	return Grant{From: from, To: to, Prefixed: prefixed}, nil
}

func isNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

func (g Grant) covers(from, to string) bool { return (g.From == "*" || g.From == from) && g.To == to }

// prefixOf ends in a dot, which no namespace has. With a hyphen, shop could take the names of shop-eu.
func prefixOf(object *v1alpha1.MCPBackend) string { return object.Namespace + "." }

// reaches reports whether a backend may write anything in the object's namespace. That is
// enough to delete what it wrote, so that it can clean up after its grant has been confined.
func (e *Exporter) reaches(object *v1alpha1.MCPBackend, ref gateway.Ref) bool {
	return ref.Namespace == object.Namespace ||
		slices.ContainsFunc(e.Grants, func(g Grant) bool { return g.covers(object.Namespace, ref.Namespace) })
}

// refusal says why a backend may not write an entry's object, or is empty. Grants add up, so the widest one counts.
func (e *Exporter) refusal(object *v1alpha1.MCPBackend, entry v1alpha1.Gateway) string {
	ref, prefix := gateway.RefOf(object, entry), prefixOf(object)
	isUnconfined := func(g Grant) bool { return g.covers(object.Namespace, ref.Namespace) && !g.Prefixed }
	switch {
	case !e.reaches(object, ref):
		return fmt.Sprintf(
			"The backend may not write objects in that namespace. "+
				"Ask the administrator for --allow-export %s=%s (chart value allowExports).",
			object.Namespace, ref.Namespace)
	case ref.Namespace == object.Namespace, slices.ContainsFunc(e.Grants, isUnconfined):
		return ""
	case !strings.HasPrefix(ref.Name, prefix):
		return fmt.Sprintf("The administrator's grant allows only names that start with %q here. Name the object %s.",
			prefix, prefix+ref.Name)
	}
	if fields := gateway.FieldsOutside(entry, prefix); fields != "" {
		return fmt.Sprintf("The administrator's grant requires %s to start with %q, "+
			"so that the object cannot restrict another team's tools.", fields, prefix)
	}
	return ""
}
