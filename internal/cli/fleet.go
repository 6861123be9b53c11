package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// fleetFlags are -A, -l and -o.
type fleetFlags struct {
	allNamespaces    bool
	selector, output string
	formats          []string
	// progress, if set, is told of each backend that has been read. It must be safe for concurrent use.
	progress func(done, total int)
}

// onFleet gives a command whose arguments are [BACKEND [TOOL]] the flags -A, -l and -o (text or json).
func onFleet(cmd *cobra.Command) *fleetFlags { return addFleetFlags(cmd, "backends", "text", "json") }

func addFleetFlags(cmd *cobra.Command, objects string, formats ...string) *fleetFlags {
	f := &fleetFlags{formats: formats}
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look at the "+objects+" of all namespaces")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "",
		"look only at the "+objects+" whose labels match this `selector`, such as team=shop")
	cmd.Flags().StringVarP(&f.output, "output", "o", formats[0], "the `format`: "+strings.Join(formats, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return f
}

// validate checks the flags against the command's arguments.
// Without arguments, a command is about all selected backends.
func (f *fleetFlags) validate(args []string) error {
	if !slices.Contains(f.formats, f.output) {
		return fmt.Errorf("the output format %q is unknown; use one of %s", f.output, strings.Join(f.formats, ", "))
	}
	if len(args) > 0 && (f.allNamespaces || f.selector != "") {
		return errors.New("a backend's name cannot be combined with -A or -l; use -n to give its namespace")
	}
	if _, err := labels.Parse(f.selector); err != nil {
		return fmt.Errorf("the selector %q is not valid: %w", f.selector, err)
	}
	return nil
}

func (f *fleetFlags) wantsJSON() bool { return f.output == "json" }

// namespaceOf returns the namespace that the flags select, where "" stands for all. The cluster must be connected.
func (f *fleetFlags) namespaceOf(c *cluster) string {
	if f.allNamespaces {
		return metav1.NamespaceAll
	}
	return c.namespace
}

// scope says where the command has looked, to end a sentence.
func (f *fleetFlags) scope(c *cluster) string {
	where := "in namespace " + c.namespace
	if f.allNamespaces {
		where = "in the cluster"
	}
	if f.selector != "" {
		where += " with the labels " + f.selector
	}
	return where
}

// fleetMember is one selected backend.
type fleetMember struct {
	backend *v1alpha1.MCPBackend
	// snapshot is nil if the backend has no catalog yet, or if err says why that could not be read.
	snapshot *snapshot
	err      error
}

// parallelReads hides the round trip to a distant API server.
const parallelReads = 32

// fleet returns the selected backends, sorted by namespace and name. It gets their ConfigMaps
// by name, so that it needs no right to list those, and a namespace that refuses hides no other.
func (c *cluster) fleet(ctx context.Context, flags *fleetFlags) ([]fleetMember, error) {
	if err := c.connect(); err != nil {
		return nil, err
	}
	backends, err := list[v1alpha1.MCPBackend](ctx, c, backendResource, flags.namespaceOf(c), flags.selector)
	if err != nil {
		return nil, err
	}
	members := make([]fleetMember, len(backends))
	var done atomic.Int64
	var readers errgroup.Group
	readers.SetLimit(parallelReads)
	for i, backend := range backends {
		readers.Go(func() error {
			members[i] = c.memberOf(ctx, backend)
			if flags.progress != nil {
				flags.progress(int(done.Add(1)), len(backends))
			}
			return nil
		})
	}
	_ = readers.Wait() // each member has its own error
	members = slices.DeleteFunc(members, func(m fleetMember) bool { return errors.Is(m.err, errNoBackend) })
	slices.SortFunc(members, func(a, b fleetMember) int {
		return cmp.Or(strings.Compare(a.backend.Namespace, b.backend.Namespace),
			strings.Compare(a.backend.Name, b.backend.Name))
	})
	return members, nil
}

func (c *cluster) memberOf(ctx context.Context, backend *v1alpha1.MCPBackend) fleetMember {
	s, err := c.snapshotOf(ctx, backend)
	switch {
	case errors.Is(err, errNoCatalog):
		return fleetMember{backend: backend}
	case err != nil:
		return fleetMember{backend: backend, err: err}
	}
	return fleetMember{backend: s.backend, snapshot: s}
}

// unreadable names the backends that could not be read. A command returns it after it has printed the rest.
func unreadable(members []fleetMember) error {
	var errs []error
	for _, m := range members {
		if m.err != nil {
			errs = append(errs, fmt.Errorf("%s/%s could not be read: %w", m.backend.Namespace, m.backend.Name, m.err))
		}
	}
	return errors.Join(errs...)
}

var errNotServed = errors.New("the cluster does not serve")

// list reads a resource page by page. The namespace "" stands for all.
func list[T any](
	ctx context.Context, c *cluster, resource schema.GroupVersionResource, namespace, selector string,
) ([]*T, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.client.Resource(resource).Namespace(namespace).List(ctx, options)
	})
	var objects []*T
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(item runtime.Object) error {
		content, _ := item.(runtime.Unstructured)
		typed := new(T)
		objects = append(objects, typed)
		return runtime.DefaultUnstructuredConverter.FromUnstructured(content.UnstructuredContent(), typed)
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%w %s; check that mcpadmit is installed", errNotServed, resource.GroupResource())
	case apierrors.IsForbidden(err) && namespace == metav1.NamespaceAll:
		return nil, fmt.Errorf("%w. To look at one namespace, use -n in place of -A", err)
	}
	return objects, err
}

// printJSON writes a value for programs. Invisible characters are spelled out, since it may also reach a terminal.
func printJSON(out io.Writer, value any) error {
	text, err := json.Marshal(value, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true),
		json.Deterministic(true))
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, safetext.EscapeJSON(string(text))+"\n")
	return err
}
