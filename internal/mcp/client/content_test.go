package client

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var transports = map[string]func(*mcptest.SDK) http.Handler{
	"2026-07-28": (*mcptest.SDK).Stateless, "sessions": (*mcptest.SDK).Stateful, "HTTP+SSE": (*mcptest.SDK).HTTPSSE,
}

func listAll(t *testing.T, handler http.Handler, timeout time.Duration, unlisted ...string) *Listing {
	t.Helper()
	server := mcptest.Serve(handler)
	defer server.Stop()
	c := New(egress.New(egress.SystemNetwork(), server.Endpoint(), nil, egress.Identity{}))
	defer c.Close()
	listing, err := c.List(t.Context(), ListOptions{
		Content: wire.ContentKinds, Unlisted: unlisted, KeepsResults: true, Timeout: timeout,
	})
	if err != nil {
		t.Fatal(err)
	}
	return listing
}

func kindsIn(content Content) map[string]int {
	counts := map[string]int{}
	for _, definition := range content.Definitions {
		kind, _ := wire.ContentIn(definition)
		counts[kind.Name]++
	}
	return counts
}

func TestContentIsListedPageByPageAndSaved(t *testing.T) {
	for name, serve := range transports {
		server := mcptest.Saying("Words.").Server(mcptest.WithView)
		for i := range 2500 {
			server.PutPrompt(fmt.Sprint("p", i), "")
		}
		listing := listAll(t, serve(server), time.Hour)
		if got := fmt.Sprint(
			kindsIn(listing.Content),
			listing.Content.Failures,
		); got != "map[instructions:1 prompt:2501 skill:1 template:1 view:1] map[]" {
			t.Errorf("%s: got %s", name, got)
		}
		saved, err := ReadSaved(bytes.NewReader(listing.Snapshot(nil)))
		isSame := func(a, b []byte) bool {
			first, _ := canonical.Form(a)
			second, _ := canonical.Form(b)
			return first != nil && bytes.Equal(first, second)
		}
		if err != nil || !slices.EqualFunc(saved.Content.Definitions, listing.Content.Definitions, isSame) {
			t.Errorf("%s: the snapshot has other content: %v", name, err)
		}
	}
}

func TestAKindThatHangsCostsNoOther(t *testing.T) {
	for name, serve := range transports {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := mcptest.Saying("Words.").Server(mcptest.WithView)
			server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
				return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
					if method == "prompts/list" {
						select {
						case <-ctx.Done():
						case <-time.After(4 * time.Second):
						}
					}
					return next(ctx, method, request)
				}
			})
			listing := listAll(t, serve(server), 18*time.Second)
			if got := fmt.Sprint(
				len(listing.Tools),
				kindsIn(listing.Content),
			); got != "1 map[instructions:1 skill:1 template:1 view:1]" {
				t.Errorf("got %s, with %v", got, listing.Content.Failures)
			}
			saved, err := ReadSaved(bytes.NewReader(listing.Snapshot(nil)))
			if err != nil || saved.Content.Failures[wire.Prompt] == nil {
				t.Errorf("the snapshot does not tell of the failure: %v", err)
			}
		})
	}
}

func TestAServerWithoutToolsHasItsContentListed(t *testing.T) {
	server := &mcptest.SDK{Server: mcp.NewServer(&mcp.Implementation{Name: "s", Version: "1"}, nil)}
	server.PutPrompt("review", "")
	if got := fmt.Sprint(kindsIn(listAll(t, server.Stateless(), time.Hour).Content)); got != "map[prompt:1]" {
		t.Errorf("got %s", got)
	}
}

func TestUnlistedViewsAndSkillsAreReadByNameAndSaved(t *testing.T) {
	for name, serve := range transports {
		server := mcptest.Content{View: "Listed.", Skill: "Words."}.Server()
		server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "card", URITemplate: "ui://cards/{id}"},
			mcptest.Reading("text/html;profile=mcp-app", "Card."))
		server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
				if method == wire.Skill.ListMethod {
					return nil, &jsonrpc.Error{Code: wire.CodeMethodNotFound}
				}
				return next(ctx, method, request)
			}
		})
		unlisted := []string{"view/ui://cards/1", "view/" + mcptest.ViewURI, "skill/" + mcptest.SkillURI}
		listing := listAll(t, serve(server), time.Hour, unlisted...)
		saved, err := ReadSaved(bytes.NewReader(listing.Snapshot(nil)))
		if err != nil {
			t.Fatal(err)
		}
		for _, content := range []Content{listing.Content, saved.Content} {
			if got := fmt.Sprint(kindsIn(content), content.Failures); got != "map[skill:1 template:1 view:2] map[]" {
				t.Errorf("%s: got %s", name, got)
			}
		}

		unlisted = append(unlisted, "view/ui://typo", "skill/skill://typo")
		content := listAll(t, serve(server), time.Hour, unlisted...).Content
		failures := fmt.Sprint(content.Failures[wire.View], content.Failures[wire.Skill])
		if len(content.Definitions) != 4 || strings.Count(failures, `://typo"`) != 2 {
			t.Errorf("%s: got %v, and the failures %s", name, kindsIn(content), failures)
		}
	}
}

func TestACallThatRunsOutOfTimeIsCancelled(t *testing.T) {
	server, isCancelled := mcptest.Content{}.Server(), make(chan struct{})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == wire.Prompt.ListMethod {
				select {
				case <-ctx.Done():
					close(isCancelled)
				case <-t.Context().Done():
				}
			}
			return next(ctx, method, request)
		}
	})
	listAll(t, server.Stateful(), 6*time.Second)
	select {
	case <-isCancelled:
	case <-time.After(time.Minute):
		t.Error("the handler still runs, and keeps its session")
	}
}
