package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mcpadmit/mcpadmit/internal/guard"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

type settings struct {
	guard guard.Options

	listen, adminListen, pprofListen string
	catalogDir, backend              string
	shutdownDelay, shutdownTimeout   time.Duration
	logsCalls, printVersion          bool
}

func parseFlags() (*settings, error) {
	s := &settings{}
	upstream := flag.String("upstream", "",
		"The server's `URL`, such as http://127.0.0.1:8080. Requests keep their own paths.")
	flag.StringVar(&s.listen, "listen", "", "The `address` on which to serve callers, such as :8000.")
	flag.StringVar(&s.catalogDir, "catalog", "", "The `folder` at which the catalog ConfigMap is mounted.")
	flag.StringVar(&s.backend, "backend", "", "Watch the catalog of this MCPBackend, as `[NAMESPACE/]NAME`.")
	flag.StringVar(&s.adminListen, "admin-listen", "",
		"The `address` on which to serve /healthz, /readyz and /metrics; by default none.")
	flag.StringVar(&s.pprofListen, "pprof-listen", "",
		"The `address` on which to serve profiles, without authentication; by default none.")
	flag.BoolVar(&s.guard.RequireHeaders, "require-headers", false,
		"Ask callers of older protocols, too, for the headers that a tool declares.")
	flag.BoolVar(&s.guard.Audit, "audit", false, "Log and count what would be refused, and refuse nothing.")
	flag.BoolVar(&s.logsCalls, "log-calls", true, "Write one line of JSON for each call to standard output.")
	flag.StringVar(&s.guard.CallerHeader, "caller-header", "",
		"The `header` in which your gateway says who is calling, for the call log.")
	flag.BoolVar(&s.guard.PreserveHost, "preserve-host", false,
		"Send the caller's Host header, in place of the upstream's host.")
	allowedHosts := flag.String("allowed-hosts", "",
		"The public `names` of the guard, with commas, whose own pages may call it.")
	flag.Int64Var(&s.guard.MaxBodyBytes, "max-body-bytes", guard.DefaultMaxBodyBytes, "The largest request body.")
	oauthPaths := flag.String("oauth-paths", "/authorize,/register,/token,/revoke",
		"The `paths`, with commas, that also take the forms and JSON of OAuth.")
	caFile := flag.String("upstream-ca-file", "",
		"Trust the PEM certificates in this `file` for an https upstream, in place of the system's.")
	serverName := flag.String("upstream-server-name", "",
		"The `name` to expect in the upstream's certificate, in place of its host.")
	checksAddresses := flag.Bool("check-addresses", false,
		"Reach the upstream only at public addresses, and at those in --allow-cidr.")
	allowedRanges := flag.String("allow-cidr", "", "The private `ranges`, with commas, that --check-addresses allows.")
	flag.DurationVar(&s.shutdownDelay, "shutdown-delay", 0,
		"How long to go on serving after SIGTERM, while endpoints are updated.")
	flag.DurationVar(&s.shutdownTimeout, "shutdown-timeout", 20*time.Second,
		"How long to wait after that for the calls that are under way.")
	flag.BoolVar(&s.printVersion, "version", false, "Print the version and exit.")
	flag.Parse()

	switch {
	case s.printVersion:
		return s, nil
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; write --flag=value", flag.Arg(0))
	case s.listen == "" || *upstream == "":
		return nil, errors.New("--upstream and --listen are required")
	case (s.catalogDir == "") == (s.backend == ""):
		return nil, errors.New("give either --catalog or --backend")
	case s.guard.MaxBodyBytes < 1 || s.guard.MaxBodyBytes > 1<<30:
		return nil, fmt.Errorf("--max-body-bytes is %d, and must be from 1 to 1073741824", s.guard.MaxBodyBytes)
	case s.guard.CallerHeader != "" && !httpguts.ValidHeaderFieldName(s.guard.CallerHeader):
		return nil, fmt.Errorf("--caller-header is %q, and must be the name of a header", s.guard.CallerHeader)
	case wire.IsCredentialHeader(s.guard.CallerHeader),
		strings.HasPrefix(strings.ToLower(s.guard.CallerHeader), "mcp-"):
		return nil, errors.New(
			"--caller-header must not be a header that holds a credential, a session or an argument, since it is logged",
		)
	case s.shutdownDelay < 0 || s.shutdownTimeout < 0:
		return nil, errors.New("--shutdown-delay and --shutdown-timeout must not be negative")
	}
	s.guard.MemoryBytes = guard.MemoryFor(s.guard.MaxBodyBytes)
	s.guard.AllowedHosts = splitList(strings.ToLower(*allowedHosts))
	for _, host := range s.guard.AllowedHosts {
		if len(validation.IsDNS1123Subdomain(host)) > 0 {
			return nil, fmt.Errorf("--allowed-hosts has %q, and each must be a name without a scheme or a port", host)
		}
	}
	s.guard.OAuthPaths = splitList(*oauthPaths)
	for _, path := range s.guard.OAuthPaths {
		if !strings.HasPrefix(path, "/") {
			return nil, fmt.Errorf("--oauth-paths has %q, and each path must start with /", path)
		}
	}
	var err error
	if s.guard.Upstream, err = parseUpstream(*upstream); err != nil {
		return nil, err
	}
	if s.guard.Upstream.Scheme != "https" && *caFile+*serverName != "" {
		return nil, errors.New("--upstream-ca-file and --upstream-server-name need an https upstream")
	}
	if s.guard.Network, err = networkOf(*checksAddresses, splitList(*allowedRanges)); err != nil {
		return nil, err
	}
	s.guard.TLS, err = upstreamTLS(*caFile, *serverName, s.guard.Upstream)
	return s, err
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

// parseUpstream does not quote the URL, which may hold a password.
func parseUpstream(text string) (*url.URL, error) {
	upstream, err := url.Parse(text)
	switch {
	case err != nil || upstream.Scheme != "http" && upstream.Scheme != "https" || upstream.Hostname() == "":
		return nil, errors.New("--upstream must be an http:// or https:// URL with a host")
	case upstream.User != nil || upstream.RawQuery != "":
		return nil, errors.New(
			"--upstream must have no user and no query. The guard forwards each caller's own credentials and query")
	}
	if _, err := strconv.ParseUint(cmp.Or(upstream.Port(), "80"), 10, 16); err != nil {
		return nil, errors.New("--upstream has a port that is over 65535")
	}
	return upstream, nil
}
