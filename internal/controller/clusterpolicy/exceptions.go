package clusterpolicy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// exceptionCheck finds, once, the exceptions of a policy that have no effect. All managers write the same list.
// So each changes an entry only on the word of the API server, and keeps those that it cannot check.
type exceptionCheck struct {
	*reconciler
	policy *compiled
	// handled holds this manager's backends, as NAMESPACE/NAME.
	handled map[string]bool
	// lists holds what has been read from the API server.
	lists map[listKey][]metav1.PartialObjectMetadata
}

type listKey struct{ kind, namespace string }

// unusedExceptions follows the order of the spec. With an error, the result still holds what could be checked.
func (r *reconciler) unusedExceptions(
	ctx context.Context, c *compiled, backends []v1alpha1.MCPBackend,
) (unused []v1alpha1.UnusedException, err error) {
	if len(c.object.Spec.Exceptions) == 0 {
		return nil, nil
	}
	check := exceptionCheck{r, c, map[string]bool{}, map[listKey][]metav1.PartialObjectMetadata{}}
	for i := range backends {
		check.handled[backends[i].Namespace+"/"+backends[i].Name] = true
	}
	stored := map[string]string{}
	for _, entry := range c.object.Status.UnusedExceptions {
		stored[entry.Backend] = entry.Reason
	}

	seen := map[string]bool{}
	for _, exception := range c.object.Spec.Exceptions {
		if seen[exception.Backend] {
			continue
		}
		seen[exception.Backend] = true
		reason, readErr := check.reasonFor(ctx, exception.Backend, stored[exception.Backend])
		if readErr != nil {
			reason = stored[exception.Backend]
			err = errors.Join(err, readErr)
		}
		if reason != "" {
			unused = append(unused, v1alpha1.UnusedException{Backend: exception.Backend, Reason: reason})
		}
	}
	return unused, err
}

// reasonFor returns "" for a backend that the policy governs, as far as this manager can tell.
func (e exceptionCheck) reasonFor(ctx context.Context, backend, stored string) (string, error) {
	namespace, name, _ := strings.Cut(backend, "/")
	isInScope := len(e.Namespaces) == 0 || slices.Contains(e.Namespaces, namespace)
	isSelected := e.set.selects(e.policy, namespace)
	if stored == "" && isSelected && (e.handled[backend] || !isInScope) {
		return "", nil
	}

	found, err := e.list(ctx, metadataList(namespaceKind), namespace, named(namespace))
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return v1alpha1.ReasonNamespaceNotFound, nil
	case e.policy.In(found[0].Labels) == nil:
		return v1alpha1.ReasonNamespaceNotSelected, nil
	case !isInScope && stored == v1alpha1.ReasonBackendNotFound:
		return stored, nil
	case !isInScope:
		return "", nil
	}

	// The cache lacks the backends of other shards.
	kind := v1alpha1.GroupVersion.WithKind(v1alpha1.Kind)
	found, err = e.list(ctx, metadataList(kind), namespace, client.InNamespace(namespace))
	if err != nil || slices.ContainsFunc(found, func(b metav1.PartialObjectMetadata) bool { return b.Name == name }) {
		return "", err
	}
	return v1alpha1.ReasonBackendNotFound, nil
}

func (e exceptionCheck) list(
	ctx context.Context, list *metav1.PartialObjectMetadataList, namespace string, only client.ListOption,
) ([]metav1.PartialObjectMetadata, error) {
	key := listKey{list.Kind, namespace}
	if items, isRead := e.lists[key]; isRead {
		return items, nil
	}
	if err := e.live.List(ctx, list, only); err != nil {
		return nil, err
	}
	e.lists[key] = list.Items
	return list.Items, nil
}

var unusedMessages = map[string]string{
	v1alpha1.ReasonBackendNotFound:      "The MCPBackend %s does not exist.",
	v1alpha1.ReasonNamespaceNotFound:    "The namespace of %s does not exist.",
	v1alpha1.ReasonNamespaceNotSelected: "The policy does not select the namespace of %s.",
}

func describeUnused(unused []v1alpha1.UnusedException) string {
	const shown = 5
	sentences := []string{"Some exceptions have no effect."}
	for _, entry := range unused[:min(len(unused), shown)] {
		if format, isKnown := unusedMessages[entry.Reason]; isKnown {
			sentences = append(sentences, fmt.Sprintf(format, entry.Backend))
		}
	}
	if len(unused) > shown {
		sentences = append(sentences, fmt.Sprintf("See status.unusedExceptions for %d more.", len(unused)-shown))
	}
	return strings.Join(append(sentences, "Correct or remove those exceptions."), " ")
}
