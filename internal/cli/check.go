package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

type checkOptions struct {
	connectOptions
	manifest, name, hidden, live, output, save string
	timeout                                    time.Duration
	noProbes                                   bool
	failOn, calls                              string
	lockFiles, policyFiles                     []string

	// These are set by check.
	snapshot []byte
	lock     lockCheck
	// reviewArgs are the arguments with which diff and approve work on the same tools.
	reviewArgs string
}

var (
	outputs       = []string{"text", "json", "sarif"}
	failOnChoices = []string{"faults", "held"}
)

func checkCommand() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check [URL | FILE | - | -- COMMAND...]",
		Short: "Check a server, or a saved tools/list, as the operator would",
		Long: `Check a server, or a saved tools/list, as the operator would.

With a URL, the command lists the server's tools and content, checks their definitions and probes the headers.
A file, or - for standard input, must contain a snapshot, a tools/list reply, its result or an array of tools.
A command after -- is started as a stdio server. With a file or a command, no probes are sent.

Exit status:
  0  The check passed. It may have printed warnings.
  1  A tool or content is excluded for a fault, or fails a validation of --policy, or the manifest
     and its lock file disagree. With --fail-on held, one that is not approved also gives 1.
     So does a call of --calls that has another outcome than its line expects.
  2  The check could not be made.`,
		Example: `  mcpadmit check http://localhost:8080/mcp
  mcpadmit check https://mcp.example.com/mcp --token-env MCP_TOKEN
  mcpadmit check tools.json --output sarif
  mcpadmit check --save orders-1.4.json -- python server.py
  mcpadmit check -f backend.yaml http://localhost:8080/mcp
  mcpadmit check -f backend.yaml tools.json --calls calls.jsonl`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch dash := cmd.ArgsLenAtDash(); {
			case dash > 0, dash == 0 && len(args) == 0:
				return errors.New("put the server's command, and nothing else, after --")
			case dash < 0 && len(args) > 1:
				return errors.New("name one URL or file; for a stdio server, put -- before its command")
			}
			return nil
		},
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.manifest, "filename", "f", "",
		"use the filters, rules, approvals, guard and default URL of the MCPBackend in this `manifest`")
	flags.StringVar(&o.name, "name", "",
		"the MCPBackend as `[NAMESPACE/]NAME`, if the manifest has several, or if an MCPPolicy depends on the name")
	flags.StringArrayVar(&o.policyFiles, "policy", nil,
		"apply the MCPPolicies in this `file`, whatever their selectors; may be repeated")
	flags.StringArrayVar(&o.lockFiles, "lock", nil,
		"compare the manifest with this lock `file` (default NAME.lock beside it, "+
			"if there is one); for a kustomize overlay, give the base's lock file and then the overlay's")
	flags.StringVar(&o.failOn, "fail-on", failOnChoices[0],
		"which tools give exit status 1: `faults` means tools with a fault, "+
			"and held adds tools that are not approved, even if the manifest does not require approval")
	flags.StringVar(&o.calls, "calls", "",
		"judge the calls in this `file`, one JSON-RPC request a line, by the call rules; none is sent")
	o.addFlags(cmd)
	flags.StringVar(&o.hidden, "hidden", "", "also probe the tools in this `file` that the server does not list")
	flags.StringVar(&o.live, "live", "",
		"test this `tool` with real calls whose headers are wrong; this MAY RUN IT once, with placeholder arguments")
	flags.StringVar(&o.save, "save", "", "write a snapshot of what the server lists to this `file`, for diff --base")
	flags.BoolVar(&o.noProbes, "no-probes", false, "send no tools/call; declared headers are then unverified")
	flags.DurationVar(&o.timeout, "timeout", 0, "the time limit for listing the tools (default 30s, or the manifest's)")
	flags.StringVarP(&o.output, "output", "o", outputs[0], "text, json or sarif")
	cmd.MarkFlagsMutuallyExclusive("live", "no-probes")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(outputs, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("fail-on",
		cobra.FixedCompletions(failOnChoices, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (o *checkOptions) run(cmd *cobra.Command, args []string) error {
	switch {
	case !slices.Contains(outputs, o.output):
		return fmt.Errorf("--output is %q, and must be text, json or sarif", o.output)
	case !slices.Contains(failOnChoices, o.failOn):
		return fmt.Errorf("--fail-on is %q, and must be faults or held", o.failOn)
	case o.calls != "" && o.output == "sarif":
		return errors.New("--calls is for the output formats text and json")
	case o.calls != "" && o.manifest == "":
		return errors.New("--calls needs -f with the backend's manifest")
	case o.save == "-":
		return errors.New("--save needs a file, since the report goes to standard output")
	case o.manifest == "" && (o.failOn == "held" || len(o.lockFiles) > 0):
		return errors.New("--fail-on held and --lock need -f with the manifest that has the approvals")
	}
	var checked report.Check
	if err := o.check(cmd, args, &checked); err != nil {
		checked.Failure = failure.From(err)
	}
	if o.snapshot != nil {
		if err := replaceFile(o.save, o.snapshot); err != nil {
			return fmt.Errorf("saving the snapshot %s: %w", o.save, err)
		}
	}
	adviseOnHeld(checked.Verdict,
		fmt.Sprintf("Review it with %[1]s diff %[2]s, then add its digest with %[1]s approve %[2]s",
			cmd.Root().DisplayName(), o.reviewArgs))

	var err error
	switch {
	case o.output == "json":
		err = checked.WriteJSON(cmd.OutOrStdout())
	case o.output == "sarif":
		err = checked.WriteSARIF(cmd.OutOrStdout())
	case checked.Failure == nil:
		err = printerFor(cmd).Check(&checked)
	case checked.Failure.Reason == failure.InvalidInput:
		err = checked.Failure
	default:
		err = fmt.Errorf("%s: %w", checked.Failure.Reason, checked.Failure)
	}
	problems := o.reviewProblems(checked.Verdict)
	for _, problem := range problems {
		fmt.Fprintln(cmd.ErrOrStderr(), "error:", safetext.Escape(problem))
	}
	switch {
	case err != nil:
		return err
	case checked.Failure != nil:
		return exitError
	case checked.HasFaults(), checked.HasViolations(), checked.HasUnexpectedCalls(), len(problems) > 0:
		return exitFaults
	}
	return nil
}

// reviewProblems returns what fails the check although no tool has a fault.
func (o *checkOptions) reviewProblems(verdict policy.Verdict) []string {
	o.lock.requireDefinitions(verdict)
	var held []string
	for _, tool := range verdict.Tools {
		if tool.Held() {
			held = append(held, tool.Label())
		}
	}
	if o.failOn != "held" {
		return o.lock.problems
	}
	problems := slices.Concat(o.lock.problems, gapsIn(verdict))
	if len(held) == 0 {
		return problems
	}
	return append(problems,
		fmt.Sprintf("Approval is missing for %s. Fix: Run approve with -f and --from.", report.CountItems(held)))
}

// adviseOnHeld replaces the rule's own fix, whose commands need a cluster.
func adviseOnHeld(verdict policy.Verdict, advice string) {
	for _, tool := range verdict.Tools {
		for i, finding := range tool.Findings {
			if finding.Rule == rule.NotApproved.Name {
				tool.Findings[i].Advice = advice
			}
		}
	}
}

func (o *checkOptions) check(cmd *cobra.Command, args []string, checked *report.Check) error {
	var command []string
	if cmd.ArgsLenAtDash() == 0 {
		command, args = args, nil
	}
	files := slices.Concat([]string{o.manifest, o.hidden, o.calls}, o.lockFiles, o.policyFiles, args)
	if fromStdin := slices.DeleteFunc(files, func(name string) bool { return name != "-" }); len(fromStdin) > 1 {
		return errors.New("only one input can come from standard input")
	}
	input, err := o.input(cmd, args)
	if err != nil {
		return err
	}
	source := string(input.Spec.URL)
	if len(args) == 1 {
		source = args[0]
	}
	if source == "" && command == nil {
		return errors.New("name a URL, a file, - for standard input, a command after --, or a manifest with -f")
	}
	backend := shellWord(input.Backend.Name, "BACKEND")
	if strings.Contains(o.name, "/") {
		backend += " -n " + shellWord(input.Backend.Namespace, "NAMESPACE")
	}
	from := shellWord(source, "SOURCE")
	if command != nil {
		from = "SOURCE"
	}
	o.reviewArgs = backend + " -f " + shellWord(o.manifest, "FILE") + " --from " + from
	if o.save != "" {
		input.OnListed = func(listed *mcpclient.Listing, secrets safetext.Secrets) { o.snapshot = listed.Snapshot(secrets) }
	}
	if o.hidden != "" {
		saved, _, err := readTools(cmd, o.hidden)
		if err != nil {
			return err
		}
		input.Hidden = saved.Tools
	}

	var calls []savedCall
	if o.calls != "" {
		if calls, err = readCalls(cmd, o.calls); err != nil {
			return err
		}
	}
	result, err := o.checkSource(cmd, source, command, input, checked)
	if result != nil {
		checked.Verdict, checked.Calls = result.Verdict, judgeCalls(calls, result.Verdict, result.Definition)
		checked.ToolsWithUnreadViews = result.ToolsWithUnreadViews
	}
	return err
}

// checkSource takes a URL or a file, or else the command of a stdio server.
func (o *checkOptions) checkSource(
	cmd *cobra.Command, source string, command []string, input check.Input, checked *report.Check,
) (*check.Result, error) {
	if command == nil && isURL(source) {
		return o.checkServer(cmd, source, input, check.Options{Live: o.live}, checked)
	}
	if o.live != "" {
		return nil, errors.New("--live needs a URL, not a file or a command")
	}
	if command != nil {
		return checkCommandLine(cmd, command, input, checked)
	}
	listed, text, err := readTools(cmd, source)
	if err != nil {
		return nil, err
	}
	checked.Source, checked.IsStatic = displayName(source), true
	checked.Lines = report.LinesOf(text, listed.Tools)
	if o.output == "sarif" {
		report.AddLinesOfContent(checked.Lines, text, listed.Content.Definitions)
	}
	return check.Static(input, listed), nil
}

func checkCommandLine(
	cmd *cobra.Command, command []string, input check.Input, checked *report.Check,
) (*check.Result, error) {
	timeout := input.Spec.Timeout.Duration
	checked.Source = filepath.Base(command[0]) // its arguments may hold a key
	client := mcpclient.NewStdio(command)
	defer client.Close()
	// So that the server is ended.
	interruptible, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(interruptible, timeout)
	defer cancel()
	listed, err := client.List(ctx, mcpclient.ListOptions{
		Timeout: timeout, Content: input.ContentToList(), Unlisted: input.Spec.Content.Unlisted,
		KeepsResults: input.OnListed != nil,
	})
	if interruptible.Err() != nil {
		return nil, errors.New("interrupted")
	}
	if err != nil {
		return nil, err
	}
	checked.Server, checked.IsStatic = &listed.Server, true
	return check.Static(input, listed), nil
}

// input returns what the manifest, the policies and the flags ask for.
func (o *checkOptions) input(cmd *cobra.Command, args []string) (_ check.Input, err error) {
	backend := &v1alpha1.MCPBackend{}
	if o.manifest != "" {
		if backend, err = readManifest(cmd, o.manifest, o.name); err != nil {
			return check.Input{}, err
		}
		if o.lock, err = checkLocks(cmd, o.lockFiles, o.manifest, backend); err != nil {
			return check.Input{}, err
		}
	}
	spec := &backend.Spec
	if o.timeout < 0 {
		return check.Input{}, errors.New("--timeout must be positive")
	}
	if o.timeout > 0 {
		spec.Timeout = &metav1.Duration{Duration: o.timeout}
	}
	if o.noProbes {
		spec.Probes.Enabled = new(false)
	}
	if o.failOn == "held" {
		spec.Approval.Required = true // an MCPPolicy in the cluster may be what requires it
	}
	spec.Default()

	input := check.Input{Spec: spec, Backend: identify(backend, o.name), EveryFinding: true}
	if len(args) == 1 && isURL(args[0]) {
		input.Backend.URL = cmp.Or(input.Backend.URL, args[0])
	}
	input.Policies, err = readPolicies(cmd, o.policyFiles, input.Backend)
	return input, err
}

func readManifest(cmd *cobra.Command, file, name string) (*v1alpha1.MCPBackend, error) {
	text, err := readText(cmd, file)
	if err != nil {
		return nil, err
	}
	backend, err := manifest.Read(text, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", displayName(file), err)
	}
	return backend, nil
}

func readTools(cmd *cobra.Command, name string) (tools *mcpclient.Listing, text []byte, err error) {
	text, err = readText(cmd, name)
	if errors.Is(err, os.ErrNotExist) && strings.Contains(name, ":") {
		return nil, nil, fmt.Errorf("%w; a URL must begin with http:// or https://", err)
	}
	if err != nil {
		return nil, nil, err
	}
	if tools, err = mcpclient.ReadSaved(bytes.NewReader(text)); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", displayName(name), err)
	}
	return tools, text, nil
}
