package cli

import (
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

func rulesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rules [RULE]", Short: "List the rules, or explain one", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				r := rule.Named(args[0])
				if r == nil {
					return fmt.Errorf("there is no rule %q; without a name, this command lists them", args[0])
				}
				_, err := fmt.Fprintf(cmd.OutOrStdout(),
					"%s (%s)\n\n%s\n\nFix: %s\n", r.Name, r.Standing(), r.Explanation, r.Fix)
				return err
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
			fmt.Fprintln(table, "RULE\tKIND\tDEFAULT")
			for _, r := range rule.All {
				fmt.Fprintf(table, "%s\t%s\t%s\n", r.Name, r.Kind, r.Standing())
			}
			return table.Flush()
		},
	}
	for _, r := range rule.All {
		cmd.ValidArgs = append(cmd.ValidArgs, r.Name)
	}
	return cmd
}
