package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/mcpservice"
)

func discoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "discover", Short: "List the Services that are marked as MCP servers and have no MCPBackend",
		Args: cobra.NoArgs,
		Long: "List the Services that are marked as MCP servers and have no MCPBackend, " +
			"or print manifests for them with -o yaml.\nNo request is sent to the Services.",
	}
	c := onCluster(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	flags := addFleetFlags(cmd, "Services", "text", "json", "yaml")
	clusterDomain := cmd.Flags().String("cluster-domain", "cluster.local", "the DNS `suffix` of Services")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.validate(args); err != nil {
			return err
		}
		if err := c.connect(); err != nil {
			return err
		}
		warnings := &report.Printer{Out: cmd.ErrOrStderr()}
		marked, err := c.markedServices(cmd.Context(), flags)
		if err != nil {
			return err
		}
		backends, err := c.visibleBackends(cmd.Context(), flags, warnings)
		if err != nil {
			return err
		}
		toolHives, err := c.toolHiveServers(cmd.Context(), flags, marked)
		if err != nil {
			return err
		}
		found := undeclared(marked, toolHives, backends, strings.ToLower(strings.Trim(*clusterDomain, ".")))
		for _, service := range found {
			if service.Problem != "" {
				warnings.Line(report.Plain, "warning: Service %s/%s gets no URL and no manifest, since %s.",
					service.Namespace, service.Name, service.Problem)
			}
		}
		switch flags.output {
		case "json":
			return printJSON(cmd.OutOrStdout(), discovered{Services: found})
		case "yaml":
			return printManifests(cmd.OutOrStdout(), found)
		}
		p := printerFor(cmd)
		p.Line(report.Bold, "MCP servers without an MCPBackend %s: %d of %s", flags.scope(c), len(found),
			report.Count(len(marked), "marked Service"))
		services := newTable("NAMESPACE", "SERVICE", "MARKED BY", "URL")
		for _, service := range found {
			services.add(service.Namespace, service.Name, service.MarkedBy, service.URL)
		}
		services.print(p, "")
		return p.Err()
	}
	return cmd
}

// serviceObject spares the CLI the types of the whole core API.
type serviceObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Ports []mcpservice.Port `json:"ports"`
	} `json:"spec"`
}

func (c *cluster) services(ctx context.Context, namespace, selector string) ([]*mcpservice.Service, error) {
	objects, err := list[serviceObject](ctx, c, schema.GroupVersionResource{Version: "v1", Resource: "services"},
		namespace, selector)
	if err != nil {
		return nil, err
	}
	services := make([]*mcpservice.Service, len(objects))
	for i, object := range objects {
		services[i] = &mcpservice.Service{
			NamespacedName: types.NamespacedName{Namespace: object.Metadata.Namespace, Name: object.Metadata.Name},
			Labels:         object.Metadata.Labels, Annotations: object.Metadata.Annotations, Ports: object.Spec.Ports,
		}
	}
	return services, nil
}

// markedServices returns them sorted by namespace and name.
func (c *cluster) markedServices(ctx context.Context, flags *fleetFlags) ([]*mcpservice.Service, error) {
	services, err := c.services(ctx, flags.namespaceOf(c), flags.selector)
	if err != nil {
		return nil, err
	}
	marked := slices.DeleteFunc(services, func(s *mcpservice.Service) bool { return s.MarkedBy() == "" })
	slices.SortFunc(marked, func(a, b *mcpservice.Service) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return marked, nil
}

// toolHiveServers has a list of its own, since the user's selector may match a proxy and not the Service behind it.
func (c *cluster) toolHiveServers(
	ctx context.Context, flags *fleetFlags, marked []*mcpservice.Service,
) (map[types.NamespacedName]*mcpservice.Service, error) {
	servers := map[types.NamespacedName]*mcpservice.Service{}
	if !slices.ContainsFunc(marked, (*mcpservice.Service).IsToolHiveProxy) {
		return servers, nil
	}
	services, err := c.services(ctx, flags.namespaceOf(c), mcpservice.ToolHiveSelector)
	for _, service := range services {
		servers[service.NamespacedName] = service
	}
	return servers, err
}

// visibleBackends looks in all namespaces if it may, since a backend can name a Service of another.
func (c *cluster) visibleBackends(
	ctx context.Context, flags *fleetFlags, warnings *report.Printer,
) ([]*v1alpha1.MCPBackend, error) {
	backends, err := list[v1alpha1.MCPBackend](ctx, c, backendResource, metav1.NamespaceAll, "")
	if apierrors.IsForbidden(err) && !flags.allNamespaces {
		warnings.Line(report.Plain,
			"warning: You may not list MCPBackends in all namespaces, so only those in %s are considered.", c.namespace)
		backends, err = list[v1alpha1.MCPBackend](ctx, c, backendResource, c.namespace, "")
	}
	if errors.Is(err, errNotServed) {
		warnings.Line(report.Plain,
			"warning: The cluster does not serve MCPBackends. Install mcpadmit before you apply any.")
		return nil, nil
	}
	return backends, err
}

// discovered is the output of discover -o json.
type discovered struct {
	Services []undeclaredService `json:"services"`
}

// undeclaredService has either a URL and the name for its backend, or a problem.
type undeclaredService struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	MarkedBy  string `json:"markedBy"`
	URL       string `json:"url,omitempty"`
	Backend   string `json:"backend,omitempty"`
	Problem   string `json:"problem,omitempty"`
}

func undeclared(
	marked []*mcpservice.Service, toolHives map[types.NamespacedName]*mcpservice.Service,
	backends []*v1alpha1.MCPBackend, clusterDomain string,
) []undeclaredService {
	named, taken := map[types.NamespacedName]bool{}, map[types.NamespacedName]bool{}
	for _, backend := range backends {
		taken[types.NamespacedName{Namespace: backend.Namespace, Name: backend.Name}] = true
		if service, ok := mcpservice.NamedBy(string(backend.Spec.URL), clusterDomain); ok {
			named[service] = true
		}
	}
	isMarked := map[types.NamespacedName]bool{}
	for _, service := range marked {
		isMarked[service.NamespacedName] = true
	}
	var found []undeclaredService
	for _, service := range marked {
		if mcpservice.IsDeclared(service.NamespacedName, named, isMarked) {
			continue
		}
		server := service.Server(toolHives)
		entry := undeclaredService{Namespace: server.Namespace, Name: server.Name, MarkedBy: service.MarkedBy()}
		if url, err := server.URL(); err != nil {
			entry.Problem = err.Error()
		} else {
			entry.URL, entry.Backend = url, takeName(server.NamespacedName, taken)
		}
		found = append(found, entry)
	}
	return found
}

// takeName finds a name that no backend has, since applying a manifest would point that backend at another server.
func takeName(service types.NamespacedName, taken map[types.NamespacedName]bool) string {
	backend := service
	for n := 2; taken[backend]; n++ {
		backend.Name = fmt.Sprintf("%s-%d", service.Name, n)
	}
	taken[backend] = true
	return backend.Name
}

func printManifests(out io.Writer, services []undeclaredService) error {
	for _, service := range services {
		if service.Problem != "" {
			continue
		}
		document, err := yaml.Marshal(v1alpha1.MCPBackend{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind},
			ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Backend},
			Spec:       v1alpha1.MCPBackendSpec{URL: v1alpha1.URL(service.URL)},
		})
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s", document); err != nil {
			return err
		}
	}
	return nil
}
