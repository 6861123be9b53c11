// Package cli is the mcpadmit command.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/internal/version"
)

// exitStatus ends the command without a message, since its output has said it all.
type exitStatus int

const (
	exitFaults exitStatus = 1
	exitError  exitStatus = 2
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Main runs the command with the process's arguments, and returns its exit status.
func Main() int {
	root := &cobra.Command{
		Use: "mcpadmit", Short: "Admission control for MCP tools", Version: version.String(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.AddCommand(checkCommand(), whyCommand(), diffCommand(), approveCommand(), revokeCommand(), historyCommand(),
		reportCommand(), renderCommand(), discoverCommand(), rulesCommand(), versionCommand())
	switch strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") {
	case "kubectl-mcpadmit":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl mcpadmit"}
	case "kubectl_complete-mcpadmit": // how kubectl asks a plugin for completions
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}

	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		for line := range strings.Lines("error: " + err.Error()) {
			fmt.Fprintln(os.Stderr, safetext.Escape(strings.Trim(line, "\n\t")))
		}
		return int(exitError)
	}
	return 0
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), "mcpadmit version", version.String())
		},
	}
}

// clearLine lets a terminal show progress in one place.
const clearLine = "\r\x1b[K"

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func printerFor(cmd *cobra.Command) *report.Printer {
	out := cmd.OutOrStdout()
	p := &report.Printer{
		Out: out, Colour: isTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
	}
	if file, ok := out.(*os.File); ok {
		p.Width, _, _ = term.GetSize(int(file.Fd())) // zero off a terminal
	}
	return p
}

// Twice a listing's limit, for files in UTF-16.
const maxFileBytes = 64 << 20

// readText reads a file, or standard input for "-", without its byte order mark.
func readText(cmd *cobra.Command, name string) ([]byte, error) {
	input := cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name) //nolint:gosec // the user names it
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	limited := &io.LimitedReader{R: input, N: maxFileBytes + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if limited.N == 0 || len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of 32 MiB", displayName(name))
	}
	return text, err
}

func displayName(file string) string {
	if file == "-" {
		return "standard input"
	}
	return file
}
