package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
	"github.com/mcpadmit/mcpadmit/internal/format/guardobjects"
	"github.com/mcpadmit/mcpadmit/internal/mcpservice"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

type renderOptions struct {
	*cluster
	file, guardImage, guardSettings string
}

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "render BACKEND", Short: "Print the objects of a backend's guard and gateways, without writing them",
		Args: cobra.ExactArgs(1),
	}
	o := &renderOptions{cluster: onCluster(cmd)}
	cmd.Flags().StringVarP(&o.file, "filename", "f", "",
		"preview the guard and the gateways of this `manifest`, without the tools that it would exclude")
	cmd.Flags().StringVar(&o.guardImage, "guard-image", "mcpadmit",
		"the guard's `image`, as the operator's flag gives it")
	cmd.Flags().StringVar(&o.guardSettings, "guard-settings", "",
		"the guard's resources and scheduling, as `JSON` like the operator's flag (default the chart's defaults)")
	cmd.RunE = o.run
	return cmd
}

func (o *renderOptions) run(cmd *cobra.Command, args []string) (err error) {
	var planned *v1alpha1.MCPBackend
	if o.file != "" {
		if planned, err = readManifest(cmd, o.file, o.overrides.Context.Namespace+"/"+args[0]); err != nil {
			return err
		}
		planned.Spec.Default()
		o.preferNamespace(planned.Namespace)
	}
	s, err := o.snapshot(cmd.Context(), args[0])
	if err != nil {
		return err
	}
	spec, admitted := &s.backend.Spec, s.catalog.Verdict
	if planned != nil {
		spec = &planned.Spec
		admitted = policy.Tighten(policy.FromSpec(spec), admitted)
	}
	switch {
	case len(spec.Gateways) == 0 && !spec.Guard.IsManaged():
		return fmt.Errorf("%s has no spec.gateways and no managed spec.guard; "+
			"to try them, put them in a manifest and use -f", args[0])
	case s.backend.Status.FirstSuccessTime == nil:
		return fmt.Errorf("%s has not had a successful check yet. %s", args[0], readiness(s.backend))
	}

	objects, err := o.guardObjects(cmd.Context(), s.backend, spec)
	if err != nil {
		return err
	}
	if len(objects) > 0 && !cmd.Flags().Changed("guard-image") {
		fmt.Fprintln(cmd.ErrOrStderr(), "note: The guard's image is a placeholder, and its resources are the "+
			"defaults. Give the operator's with --guard-image and --guard-settings.")
	}
	for _, entry := range spec.Gateways {
		export := gateway.Render(s.backend, entry, admitted.ExportableNames(), nil)
		if len(export.Denied) > 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s denies %s, such as %s. %s\n",
				gateway.RefOf(s.backend, entry), report.Count(len(export.Denied), "admitted tool"),
				safetext.Quote(export.Denied[0]), export.Why)
		}
		objects = append(objects, export.Object)
	}
	return printObjects(cmd.OutOrStdout(), objects)
}

// guardObjects returns those that a spec asks for. It reads the server's Service for its selector.
func (o *renderOptions) guardObjects(
	ctx context.Context, backend *v1alpha1.MCPBackend, spec *v1alpha1.MCPBackendSpec,
) ([]guardobjects.Object, error) {
	if !spec.Guard.IsManaged() {
		return nil, nil
	}
	if spec.TLS != nil && spec.TLS.ClientCertificate != nil {
		return nil, errors.New("the operator runs no guard for a backend with spec.tls.clientCertificate")
	}
	settings, err := guardobjects.ParseSettings(o.guardSettings)
	if err != nil {
		return nil, fmt.Errorf("--guard-settings: %w", err)
	}
	settings.Image = o.guardImage
	guard := guardobjects.Guard{
		Backend: types.NamespacedName{Namespace: backend.Namespace, Name: backend.Name}, Spec: *spec.Guard,
		Upstream: v1alpha1.GuardUpstream{URL: string(spec.URL), TLS: spec.TLS},
	}
	for _, applied := range backend.Status.Policies {
		guard.Spec.Audit = guard.Spec.Audit && applied.Mode == v1alpha1.Audit
	}
	known := cmp.Or(backend.Status.Guard, &v1alpha1.GuardStatus{}).Upstream
	name, isService := mcpservice.NamedBy(string(spec.URL), "cluster.local")
	switch {
	case known != nil && known.URL == guard.Upstream.URL:
		guard.Upstream.PodSelector = known.PodSelector
	case isService && name.Namespace == backend.Namespace:
		services := o.client.Resource(corev1.SchemeGroupVersion.WithResource("services")).Namespace(name.Namespace)
		service, err := get[corev1.Service](ctx, services, name.Name)
		if err != nil {
			return nil, fmt.Errorf("reading the server's Service: %w", err)
		}
		guard.Upstream.PodSelector = mcpservice.Unpinned(service.Spec.Selector)
	}
	return guard.Objects(settings), nil
}

func printObjects(out io.Writer, objects []guardobjects.Object) error {
	for _, object := range objects {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return err
		}
		delete(content, "status")
		document, err := yaml.Marshal(content)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s", document); err != nil {
			return err
		}
	}
	return nil
}
