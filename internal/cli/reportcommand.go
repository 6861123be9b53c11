package cli

import (
	"bufio"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/version"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report", Short: "Write a report on the backends, their tools and what awaits review",
		Long: `Write a report on the backends, their tools and what awaits review.

The HTML is one file that loads nothing, and can be searched, filtered and printed.
If some backend cannot be read, the report says so, and the exit status is 2.`,
		Example: `  kubectl mcpadmit report -A > report.html
  kubectl mcpadmit report -n shop -o markdown`,
		Args: cobra.NoArgs,
	}
	c, flags := onCluster(cmd), addFleetFlags(cmd, "backends", "html", "markdown")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.validate(args); err != nil {
			return err
		}
		if flags.output == "html" && isTerminal(cmd.OutOrStdout()) {
			return errors.New("the report is HTML; add > report.html to save it, or use -o markdown")
		}
		fleet, members, err := gatherReport(cmd, c, flags)
		if err != nil {
			return err
		}
		write, out := fleet.WriteHTML, bufio.NewWriter(cmd.OutOrStdout())
		if flags.output == "markdown" {
			write = fleet.WriteMarkdown
		}
		return errors.Join(write(out), out.Flush(), unreadable(members))
	}
	return cmd
}

func gatherReport(cmd *cobra.Command, c *cluster, flags *fleetFlags) (*report.Fleet, []fleetMember, error) {
	if stderr := cmd.ErrOrStderr(); isTerminal(stderr) {
		fmt.Fprint(stderr, "Listing the backends...")
		defer fmt.Fprint(stderr, clearLine)
		flags.progress = func(done, total int) {
			fmt.Fprintf(stderr, "%sReading backend %d of %d...", clearLine, done, total)
		}
	}
	members, err := c.fleet(cmd.Context(), flags)
	if err != nil {
		return nil, nil, err
	}
	fleet := &report.Fleet{
		Scope: flags.scope(c), Time: time.Now().UTC(), Version: version.String(),
		Backends: make([]report.Backend, len(members)),
	}
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, m := range members {
		workers.Go(func() error {
			fleet.Backends[i] = describeBackend(m)
			return nil
		})
	}
	return fleet, members, workers.Wait()
}
