package discovery

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
	"github.com/mcpadmit/mcpadmit/internal/mcpservice"
)

func isMarked(service *corev1.Service) bool {
	marked := mcpservice.Service{Labels: service.Labels}
	for _, port := range service.Spec.Ports {
		if port.AppProtocol != nil {
			marked.Ports = append(marked.Ports, mcpservice.Port{AppProtocol: *port.AppProtocol})
		}
	}
	return marked.MarkedBy() != ""
}

// ExportUndeclared registers the metric of Services that are marked as MCP servers and have no backend.
func (c *Cache) ExportUndeclared(mgr manager.Manager, registry prometheus.Registerer, isSharded bool) (err error) {
	backends := c.backends
	if isSharded {
		if backends, err = c.backendsOfAllShards(mgr); err != nil {
			return err
		}
	}
	return registry.Register(metrics.Undeclared(func() map[string]int { return c.countUndeclared(backends) }))
}

// backendsOfAllShards keeps only the URLs.
// It watches nothing until it is first read, which a standby replica never does.
func (c *Cache) backendsOfAllShards(mgr manager.Manager) (client.Reader, error) {
	namespaces := map[string]cache.Config{}
	for namespace := range c.scopes {
		namespaces[namespace] = cache.Config{}
	}
	backends, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces: namespaces, DefaultTransform: keepURL,
	})
	if err != nil {
		return nil, err
	}
	return backends, mgr.Add(manager.RunnableFunc(backends.Start))
}

func keepURL(object any) (any, error) {
	backend, ok := object.(*v1alpha1.MCPBackend)
	if !ok {
		return object, nil
	}
	return &v1alpha1.MCPBackend{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: backend.Namespace, Name: backend.Name, ResourceVersion: backend.ResourceVersion,
		},
		Spec: v1alpha1.MCPBackendSpec{URL: backend.Spec.URL},
	}, nil
}

// firstListWait bounds what the first list of backends adds to a scrape.
const firstListWait = 2 * time.Second

// countUndeclared has an entry for each namespace with a marked Service.
// It has none until both Services and backends are known.
func (c *Cache) countUndeclared(backends client.Reader) map[string]int {
	marked := c.markedServices()
	if len(marked) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), firstListWait)
	defer cancel()
	list := &v1alpha1.MCPBackendList{}
	if backends.List(ctx, list, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	named := map[types.NamespacedName]bool{}
	for i := range list.Items {
		if service, ok := mcpservice.NamedBy(string(list.Items[i].Spec.URL), c.clusterDomain); ok {
			named[service] = true
		}
	}
	counts := map[string]int{}
	for service := range marked {
		count := counts[service.Namespace]
		if !mcpservice.IsDeclared(service, named, marked) {
			count++
		}
		counts[service.Namespace] = count
	}
	return counts
}

// markedServices returns none on a standby replica, whose cache is never filled.
func (c *Cache) markedServices() map[types.NamespacedName]bool {
	marked := map[types.NamespacedName]bool{}
	for _, scope := range c.scopes {
		if !scope.services.HasSynced() {
			return nil
		}
		for _, object := range scope.services.GetStore().List() {
			if service, ok := object.(*compact[serviceFacts]); ok && service.facts.isMCPServer {
				marked[types.NamespacedName{Namespace: service.namespace, Name: service.name}] = true
			}
		}
	}
	return marked
}
