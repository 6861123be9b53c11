package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

type connectOptions struct {
	headers          []string
	tokenEnv, caFile string
}

func (o *connectOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.headers, "header", "H", nil,
		"send this `'Name: value'` with every request to the MCP server; may be repeated")
	flags.StringVar(&o.tokenEnv, "token-env", "", "send the MCP server the bearer token in this environment `variable`")
	flags.StringVar(&o.caFile, "ca-file", "",
		"for the MCP server, trust the PEM certificates in this `file`, in place of the system's")
}

func (o *connectOptions) newClient(
	cmd *cobra.Command, source string, spec *v1alpha1.MCPBackendSpec,
) (*mcpclient.Client, error) {
	target, err := egress.ParseURL(source)
	if err != nil {
		return nil, err
	}
	header, err := o.header()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := o.tls(cmd, spec)
	if err != nil {
		return nil, err
	}
	if spec.Auth != nil && len(header) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(),
			"note: the Secrets in spec.auth are not read here; give credentials with --token-env or --header")
	}
	return mcpclient.New(egress.New(egress.SystemNetwork(), target, tlsConfig, egress.Identity{Header: header})), nil
}

func (o *connectOptions) checkServer(
	cmd *cobra.Command, source string, input check.Input, options check.Options, checked *report.Check,
) (*check.Result, error) {
	target, err := egress.ParseURL(source)
	if err != nil {
		return nil, err
	}
	checked.Source = target.Scheme + "://" + target.Host + target.EscapedPath() // the query may hold a key
	if input.Client, err = o.newClient(cmd, source, input.Spec); err != nil {
		return nil, err
	}
	defer input.Client.Close()
	stderr := cmd.ErrOrStderr()
	if input.Spec.HiddenTools.ReferenceAuth != nil && input.Hidden == nil {
		fmt.Fprintln(stderr,
			"note: hiddenTools.referenceAuth is not used here; give that identity's list with --hidden")
	}
	if isTerminal(stderr) {
		fmt.Fprint(stderr, "Listing tools...")
		defer fmt.Fprint(stderr, clearLine)
		options.Progress = func(done, total int) {
			fmt.Fprintf(stderr, "%sProbing tool %d of %d...", clearLine, done+1, total)
		}
	}

	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt) // so that a session is closed
	defer stop()
	result, err := check.Run(ctx, input, options)
	if ctx.Err() != nil {
		return nil, errors.New("interrupted")
	}
	if err != nil {
		return nil, err
	}
	checked.Server, checked.SuspectedRuns = &result.Server, result.SuspectedRuns
	return result, nil
}

// header never quotes a value in its errors.
func (o *connectOptions) header() (http.Header, error) {
	header := http.Header{}
	for i, line := range o.headers {
		name, value, found := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("--header number %d is not one line of the form 'Name: value'", i+1)
		}
		if lower := strings.ToLower(name); strings.HasPrefix(lower, "mcp-") || strings.HasPrefix(lower, "content-") ||
			slices.Contains([]string{"host", "accept", "accept-encoding", "connection", "transfer-encoding"}, lower) {
			return nil, fmt.Errorf("--header %s belongs to HTTP or MCP and cannot be set", name)
		}
		header.Add(name, value)
	}
	if o.tokenEnv == "" {
		return header, nil
	}
	token := strings.TrimPrefix(strings.TrimSpace(os.Getenv(o.tokenEnv)), "Bearer ")
	switch {
	case token == "":
		return nil, errors.New("--token-env names a variable that is empty or not set; give its name, without $")
	case !httpguts.ValidHeaderFieldValue(token):
		return nil, errors.New("--token-env names a variable with several lines or control characters")
	case header.Get("Authorization") != "":
		return nil, errors.New("use --token-env or an Authorization header, not both")
	}
	header.Set("Authorization", "Bearer "+token)
	return header, nil
}

func (o *connectOptions) tls(cmd *cobra.Command, spec *v1alpha1.MCPBackendSpec) (*tls.Config, error) {
	config := &tls.Config{}
	if spec.TLS != nil {
		config.ServerName = string(spec.TLS.ServerName)
	}
	if o.caFile == "" {
		return config, nil
	}
	bundle, err := readText(cmd, o.caFile)
	if err != nil {
		return nil, err
	}
	config.RootCAs, err = egress.Roots(o.caFile, bundle)
	return config, err
}
