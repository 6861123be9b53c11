package mcpservice

import (
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// SplitHost splits NAME.NAMESPACE.svc[.cluster-domain].
func SplitHost(host, clusterDomain string) (name, namespace string, ok bool) {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	labels := strings.Split(strings.TrimSuffix(host, "."+clusterDomain), ".")
	if len(labels) != 3 || labels[2] != "svc" {
		return "", "", false
	}
	return labels[0], labels[1], true
}

// NamedBy returns the Service that a backend's URL names, as NAME.NAMESPACE with or without .svc and
// the cluster's domain.
func NamedBy(backendURL, clusterDomain string) (types.NamespacedName, bool) {
	target, err := url.Parse(backendURL)
	if err != nil {
		return types.NamespacedName{}, false
	}
	host := target.Hostname()
	if strings.Count(host, ".") == 1 {
		host += ".svc"
	}
	name, namespace, ok := SplitHost(host, clusterDomain)
	return types.NamespacedName{Namespace: namespace, Name: name}, ok
}
