package manifest

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// deployers are the tools that apply manifests, with the marks that they leave.
// Flux and Argo CD come first, since they also deploy Helm charts.
var deployers = []struct {
	name string
	// keys are those of labels or annotations.
	keys, fieldManagers []string
}{
	{
		"Flux", []string{"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"},
		[]string{"kustomize-controller", "helm-controller"},
	},
	{
		"Argo CD", []string{"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"}, []string{
			"argocd-controller", "argocd-application-controller",
		},
	},
	{"Helm", []string{"meta.helm.sh/release-name"}, []string{"helm"}},
}

// ManagedBy returns "Flux", "Argo CD" or "Helm" for an object that one of them applies from a
// manifest, and otherwise "".
func ManagedBy(object metav1.Object) string {
	hasKey := func(key string) bool { return object.GetLabels()[key] != "" || object.GetAnnotations()[key] != "" }
	for _, deployer := range deployers {
		wroteFields := func(entry metav1.ManagedFieldsEntry) bool {
			return slices.Contains(deployer.fieldManagers, entry.Manager)
		}
		if slices.ContainsFunc(deployer.keys, hasKey) || slices.ContainsFunc(object.GetManagedFields(), wroteFields) {
			return deployer.name
		}
	}
	return ""
}
