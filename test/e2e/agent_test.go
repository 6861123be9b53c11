//go:build e2e

package e2e

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"k8s.io/client-go/rest"
)

// agent is a go-sdk client. It calls a URL in the cluster, through the API server's proxy.
type agent struct {
	*app
	path string
}

func (a agent) inSession(ctx context.Context, use func(*mcp.ClientSession) error) error {
	httpClient, err := rest.HTTPClientFor(restConfig)
	if err != nil {
		return err
	}
	transport := &mcp.StreamableClientTransport{
		Endpoint: restConfig.Host + a.path, HTTPClient: httpClient, DisableStandaloneSSE: true,
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()
	return use(session)
}

// list returns the tools as "name: description, name: description".
func (a agent) list(ctx context.Context) (string, error) {
	var tools []string
	err := a.inSession(ctx, func(session *mcp.ClientSession) error {
		for tool, err := range session.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			tools = append(tools, tool.Name+": "+tool.Description)
		}
		return nil
	})
	return strings.Join(tools, ", "), err
}

func (a agent) expectList(want string) {
	a.Helper()
	a.await(func() error {
		got, err := a.list(a.Context())
		return errors.Join(err, equal("the list at "+a.path, got, want))
	})
}

func (a agent) call(tool string) error {
	return a.inSession(a.Context(), func(session *mcp.ClientSession) error {
		_, err := session.CallTool(a.Context(), &mcp.CallToolParams{Name: tool, Arguments: struct{}{}})
		return err
	})
}

// expectOnlyAdmittedCallsRun calls two tools that the server has.
func (a agent) expectOnlyAdmittedCallsRun(admitted, refused string) {
	a.Helper()
	before := a.runs()
	err := a.call(refused)
	if err == nil {
		a.Fatalf("the call to %s was not refused", refused)
	}
	a.must(errors.Join(contains(err.Error(), "the tool is not admitted"),
		equal("runs after a refused call", a.runs(), before)))
	a.must(errors.Join(a.call(admitted), equal("runs after an admitted call", a.runs(), before+1)))
}

// poll lists again and again.
// The function that it returns stops that, and gives the different lists that were seen, sorted.
func (a agent) poll() (stop func() []string) {
	ctx, cancel := context.WithCancel(a.Context())
	seen, failures, done := map[string]int{}, map[string]int{}, make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			if list, err := a.list(ctx); err == nil {
				seen[list]++
			} else if ctx.Err() == nil {
				failures[err.Error()]++
			}
			time.Sleep(time.Second) // the node may share its processors with the test
		}
	}()
	return func() []string {
		cancel()
		<-done
		// A failure shows nothing to the client, and a session may end when a pod does.
		a.Logf("Polls of %s saw %v, and failed with %v.", a.path, seen, failures)
		return slices.Sorted(maps.Keys(seen))
	}
}
