package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as in kubectl
	"k8s.io/client-go/tools/clientcmd"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// cluster holds kubectl's usual flags.
type cluster struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides

	// Set by connect.
	namespace                        string
	client                           dynamic.Interface
	backends, configMaps, namespaces dynamic.ResourceInterface
}

var (
	backendResource   = v1alpha1.GroupVersion.WithResource("mcpbackends")
	configMapResource = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
)

// onCluster gives a command whose arguments are BACKEND [TOOL...] its flags and completion.
func onCluster(cmd *cobra.Command) *cluster {
	c := &cluster{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	cmd.Flags().StringVar(&c.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
	clientcmd.BindOverrideFlags(&c.overrides, cmd.Flags(), clientcmd.RecommendedConfigOverrideFlags(""))
	cmd.ValidArgsFunction = c.complete
	_ = cmd.RegisterFlagCompletionFunc(clientcmd.FlagContext,
		func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			if config, err := c.rules.Load(); err == nil {
				for name := range config.Contexts {
					names = append(names, name)
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		})
	_ = cmd.RegisterFlagCompletionFunc(clientcmd.FlagNamespace,
		func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			if c.connect() != nil {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return listNames(cmd.Context(), c.namespaces), cobra.ShellCompDirectiveNoFileComp
		})
	return c
}

// preferNamespace takes a manifest's namespace, unless the command line names one.
func (c *cluster) preferNamespace(namespace string) {
	c.overrides.Context.Namespace = cmp.Or(c.overrides.Context.Namespace, namespace)
}

func listNames(ctx context.Context, resource dynamic.ResourceInterface) (names []string) {
	if list, err := resource.List(ctx, metav1.ListOptions{}); err == nil {
		for _, object := range list.Items {
			names = append(names, object.GetName())
		}
	}
	return names
}

func (c *cluster) connect() error {
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.rules, &c.overrides)
	config, err := loaded.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster is configured; set KUBECONFIG or --kubeconfig")
	}
	if err != nil {
		return err
	}
	if c.namespace, _, err = loaded.Namespace(); err != nil {
		return err
	}
	config.QPS = -1 // the API server's own flow control is enough, and the default allows five requests a second
	if c.client, err = dynamic.NewForConfig(config); err != nil {
		return err
	}
	c.backends = c.client.Resource(backendResource).Namespace(c.namespace)
	c.namespaces = c.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
	c.configMaps = c.client.Resource(configMapResource).Namespace(c.namespace)
	return nil
}

func get[T any](ctx context.Context, resource dynamic.ResourceInterface, name string) (*T, error) {
	object, err := resource.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
}

type configMap struct {
	Metadata   metav1.ObjectMeta `json:"metadata"`
	Data       map[string]string `json:"data"`
	BinaryData map[string][]byte `json:"binaryData"`
}

// payload returns an empty payload for a ConfigMap that is missing, or is not the backend's.
func (c *cluster) payload(ctx context.Context, backend *v1alpha1.MCPBackend, name string) (store.Payload, error) {
	found, err := get[configMap](ctx, c.client.Resource(configMapResource).Namespace(backend.Namespace), name)
	if apierrors.IsNotFound(err) || err == nil && !store.BelongsTo(&found.Metadata, backend) {
		return store.Payload{}, nil
	}
	if err != nil {
		return store.Payload{}, err
	}
	return store.Payload{Data: found.Data, BinaryData: found.BinaryData}, nil
}

// snapshot is what the operator has published about one backend.
type snapshot struct {
	backend *v1alpha1.MCPBackend
	catalog *store.Catalog
	review  review.Record
	// approved holds the digests in the spec, by name.
	approved map[string][]string
	// definitions are those of the admitted tools.
	definitions store.Definitions
}

func (c *cluster) snapshot(ctx context.Context, name string) (*snapshot, error) {
	if err := c.connect(); err != nil {
		return nil, err
	}
	backend, err := c.readBackend(ctx, c.namespace, name)
	if err != nil {
		return nil, err
	}
	return c.snapshotOf(ctx, backend)
}

func (c *cluster) readBackend(ctx context.Context, namespace, name string) (*v1alpha1.MCPBackend, error) {
	backend, err := get[v1alpha1.MCPBackend](ctx, c.client.Resource(backendResource).Namespace(namespace), name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is %w %q in namespace %s", errNoBackend, name, namespace)
	}
	return backend, err
}

var (
	errNoBackend = errors.New("no MCPBackend")
	errNoCatalog = errors.New("the operator has not published a catalog")
)

// snapshotOf reads the backend again if its status does not match the catalog,
// since the operator may write between the reads.
func (c *cluster) snapshotOf(ctx context.Context, backend *v1alpha1.MCPBackend) (*snapshot, error) {
	const attempts = 3
	name := backend.Name
	for attempt := 1; ; attempt++ {
		payload, err := c.payload(ctx, backend, catalog.ConfigMapName(name))
		switch {
		case err != nil:
			return nil, err
		case payload.MatchesStatus(backend.Status.Catalog), backend.Status.Catalog == nil && payload.IsIntact():
			return c.decode(ctx, backend, payload)
		case backend.Status.Catalog == nil:
			return nil, fmt.Errorf("%w for %s, so gateways keep the tools that they already allow. %s", errNoCatalog,
				name, readiness(backend))
		case attempt == attempts:
			return nil,
				fmt.Errorf("ConfigMap %s is missing, or is not what the operator wrote. "+
					"The operator repairs it; check that it is running", catalog.ConfigMapName(name))
		}
		time.Sleep(200 * time.Millisecond)
		if backend, err = c.readBackend(ctx, backend.Namespace, name); err != nil {
			return nil, err
		}
	}
}

func (c *cluster) decode(
	ctx context.Context, backend *v1alpha1.MCPBackend, payload store.Payload,
) (_ *snapshot, err error) {
	s := &snapshot{backend: backend, approved: approvalsIn(backend)}
	if s.catalog, err = store.Decode(payload); err != nil {
		return nil, err
	}
	s.definitions = payload.Definitions()
	if payload, err = c.payload(ctx, backend, review.ConfigMapName(backend.Name)); err == nil &&
		payload.BinaryData != nil {
		s.review, err = review.Decode(payload)
	}
	return s, err
}

// unconfirmedNote is shown while the status lacks the catalog's digest.
const unconfirmedNote = "The operator has not confirmed this catalog yet, as happens after a restore from backup. " +
	"Gateways already use it."

func (s *snapshot) isConfirmed() bool { return s.backend.Status.Catalog != nil }

func readiness(backend *v1alpha1.MCPBackend) string {
	ready := meta.FindStatusCondition(backend.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil {
		return "It has not been checked."
	}
	return fmt.Sprintf("Ready is %s (%s): %s", ready.Status, ready.Reason, ready.Message)
}

// named returns the tools with this name or, if there are none, those whose printed label it is.
func named(tools []policy.Tool, name string) []policy.Tool {
	exact := slices.DeleteFunc(slices.Clone(tools), func(tool policy.Tool) bool { return tool.Name != name })
	if len(exact) > 0 {
		return exact
	}
	return slices.DeleteFunc(slices.Clone(tools), func(tool policy.Tool) bool { return !isLabelOf(tool.Label(), name) })
}

// isLabelOf reports whether a person has typed a name as it is printed.
func isLabelOf(label, name string) bool { return rule.ParseName(label) == name }

func (s *snapshot) notListed(tool string) error {
	return fmt.Errorf("%s lists no %s %s%s",
		s.backend.Name, rule.ItemNamed(tool).Noun(), rule.Quote(tool), contentHint(s.catalog.Verdict.Tools, tool))
}

// contentHint ends the error for a name that only lacks its kind, such as review for prompt/review.
func contentHint(items []policy.Tool, name string) string {
	for _, item := range items {
		if _, rest, _ := strings.Cut(item.Label(), "/"); item.IsContent() && rest == name {
			return "; did you mean " + item.Label() + "?"
		}
	}
	return ""
}

func (c *cluster) complete(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		if s, err := c.snapshot(cmd.Context(), args[0]); err == nil && cmd.ValidateArgs(append(args, "")) == nil {
			for _, tool := range s.catalog.Verdict.Tools {
				// Shells expand what completion scripts are given.
				if word := shellSafe(tool.Name); word != "" {
					names = append(names, word)
				}
			}
		}
	} else if c.connect() == nil {
		names = listNames(cmd.Context(), c.backends)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
