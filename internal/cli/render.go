package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "render BACKEND", Short: "Print the gateway objects for the current catalog, without writing them",
		Args: cobra.ExactArgs(1),
	}
	c := onCluster(cmd)
	file := cmd.Flags().
		StringP("filename", "f", "", "preview the gateways of this `manifest`, without the tools that it would exclude")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var planned *v1alpha1.MCPBackend
		if *file != "" {
			var err error
			if planned, err = readManifest(cmd, *file, c.overrides.Context.Namespace+"/"+args[0]); err != nil {
				return err
			}
			planned.Spec.Default()
			c.preferNamespace(planned.Namespace)
		}
		s, err := c.snapshot(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		entries, admitted := s.backend.Spec.Gateways, s.catalog.Verdict
		if planned != nil {
			entries, admitted = planned.Spec.Gateways, policy.Tighten(policy.FromSpec(&planned.Spec), admitted)
		}
		switch {
		case len(entries) == 0:
			return fmt.Errorf("%s has no spec.gateways; to try some, put them in a manifest and use -f", args[0])
		case s.backend.Status.FirstSuccessTime == nil:
			return fmt.Errorf("%s has not had a successful check yet. %s", args[0], readiness(s.backend))
		}

		for _, entry := range entries {
			export := gateway.Render(s.backend, entry, admitted.ExportableNames(), nil)
			if len(export.Denied) > 0 {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s denies %s, such as %s. %s\n",
					gateway.RefOf(s.backend, entry), report.Count(len(export.Denied), "admitted tool"),
					safetext.Quote(export.Denied[0]), export.Why)
			}
			document, err := yaml.Marshal(export.Object.Object)
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintf(cmd.OutOrStdout(), "---\n%s", document); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}
