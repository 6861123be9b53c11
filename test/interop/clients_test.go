//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

var clients = []struct {
	sdk
	version string
}{
	{goSDK18, modernVersion},
	{goSDK, modernVersion},
	{goSDK, legacyVersion},
	{mcpGo, modernVersion},
	{mcpGo, legacyVersion},
	{tsClient2, modernVersion},
	{tsClient2, legacyVersion},
	{typeScript1, legacyVersion},
	{python, legacyVersion},
}

func TestClients(t *testing.T) {
	t.Parallel()
	listed := slices.Concat(definitions(t, "testdata/faulty.json"), definitions(t, "testdata/valid.json"))
	var valid []string
	for _, tool := range readJSON[[]struct{ Name string }](t, "testdata/valid.json") {
		valid = append(valid, tool.Name)
	}
	slices.Sort(valid)

	judged, published := publish(modernVersion, listed)
	if admitted := judged.ExportableNames(); !slices.Equal(admitted, valid) {
		t.Fatalf("admitted %v, want the valid tools %v", admitted, valid)
	}
	unfiltered := toolsList(listed...)

	results := newTable(t, "clients", len(clients), "client", "protocol", "the backend's own list", "`tools.json`")
	for i, client := range clients {
		label := client.label(t)
		t.Run(label+" on "+client.version, func(t *testing.T) {
			seen := client.list(t, client.version, published, unfiltered)
			names := seen[0].Names
			if !slices.Equal(names, valid) {
				t.Errorf("the client saw %v, want %v: %s", names, valid, seen[0].Error)
			}
			// The control shows that this client does judge what it is served.
			control := "refused whole"
			if seen[1].Error == "" {
				control = fmt.Sprintf("%d of %d tools", len(seen[1].Names), len(listed))
			}
			results.rows[i] = []string{
				label, client.version, control, fmt.Sprintf("%d of %d tools", len(names), len(valid)),
			}
		})
	}
}

// TestOneBadToolCostsOnlyItself serves each tool that costs some client its whole list,
// alone and in the default catalog.
// The server is an older one, since the modern protocol allows an outputSchema that is not an object.
func TestOneBadToolCostsOnlyItself(t *testing.T) {
	t.Parallel()
	const file = "testdata/unportable.json"
	const healthy = `{"name":"healthy","inputSchema":{"type":"object"}}`
	tools := readJSON[[]struct{ Description string }](t, file)
	breakers := definitions(t, file)
	_, published := publish(legacyVersion, append([][]byte{[]byte(healthy)}, breakers...))
	lists := []string{published}
	for _, breaker := range breakers {
		lists = append(lists, toolsList(breaker))
	}

	refusers := make([][]string, len(breakers))
	for _, client := range clients {
		label := client.label(t)
		seen := client.list(t, client.version, lists...)
		if !slices.Contains(seen[0].Names, "healthy") {
			t.Errorf("%s on %s refuses the default catalog: %s", label, client.version, seen[0].Error)
		}
		for i, alone := range seen[1:] {
			if alone.Error != "" && !slices.Contains(refusers[i], label) {
				refusers[i] = append(refusers[i], label)
			}
		}
	}

	results := newTable(t, "unportable", len(tools), "a tool with", "default verdict",
		"clients that refuse a list with it")
	for i, breaker := range breakers {
		if len(refusers[i]) == 0 {
			t.Errorf("every client takes a tool with %s, so it belongs in valid.json", tools[i].Description)
		}
		judged, _ := publish(legacyVersion, [][]byte{breaker})
		if judged.Tools[0].Admitted {
			t.Errorf("a tool with %s is admitted, though %v refuse it", tools[i].Description, refusers[i])
			continue
		}
		results.rows[i] = []string{
			tools[i].Description, "excluded, `" + judged.Tools[0].Cause().Rule + "`", strings.Join(refusers[i], ", "),
		}
	}
}

func definitions(t *testing.T, file string) (raw [][]byte) {
	t.Helper()
	for _, definition := range readJSON[[]json.RawMessage](t, file) {
		raw = append(raw, definition)
	}
	return raw
}

// publish returns the static verdict under default settings on a server of that protocol, and its tools.json.
func publish(version string, listed [][]byte) (policy.Verdict, string) {
	var spec v1alpha1.MCPBackendSpec
	spec.Default()
	checked := check.Static(check.Input{Spec: &spec}, &mcpclient.Listing{
		Server: wire.Server{ProtocolVersion: version}, Tools: listed,
	})
	_, payload := store.Encode(catalog.Backend{Namespace: "shop", Name: "orders"}, checked.Verdict, evidence.Memory{},
		checked.Definition)
	return checked.Verdict, payload.Data[catalog.DefinitionsKey]
}

func toolsList(listed ...[]byte) string {
	return fmt.Sprintf(`{"cacheScope":"private","resultType":"complete","ttlMs":0,"tools":[%s]}`,
		bytes.Join(listed, []byte(",")))
}

// listing is what a client made of one tools/list result.
type listing struct {
	ProtocolVersion string
	Names           []string
	Error           string
}

// list serves each tools/list result to one process of the SDK's client.
func (s sdk) list(t *testing.T, version string, results ...string) []listing {
	t.Helper()
	args := []string{"list"}
	for _, result := range results {
		backend := httptest.NewServer(verbatim(version, result))
		t.Cleanup(backend.Close)
		args = append(args, backend.URL)
	}
	var stderr bytes.Buffer
	command := s.command(t, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	listings := make([]listing, len(results))
	decoder := json.NewDecoder(bytes.NewReader(output))
	for i := range listings {
		must(t, decoder.Decode(&listings[i]))
		if listings[i].Error == "" && listings[i].ProtocolVersion != version {
			t.Fatalf("the client spoke protocol %q, want %s", listings[i].ProtocolVersion, version)
		}
	}
	return listings
}
