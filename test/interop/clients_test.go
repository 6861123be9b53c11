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
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/probe"
	"github.com/mcpadmit/mcpadmit/internal/store"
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
}

func TestClients(t *testing.T) {
	t.Parallel()
	listed := slices.Concat(definitions(t, "testdata/faulty.json"), definitions(t, "testdata/valid.json"))
	var valid []string
	for _, tool := range readJSON[[]struct{ Name string }](t, "testdata/valid.json") {
		valid = append(valid, tool.Name)
	}
	slices.Sort(valid)

	judged, published := publish(listed)
	if admitted := judged.AdmittedNames(); !slices.Equal(admitted, valid) {
		t.Fatalf("admitted %v, want the valid tools %v", admitted, valid)
	}
	unfiltered := toolsList(listed...)

	results := newTable(t, "clients", len(clients), "client", "protocol", "the backend's own list", "`tools.json`")
	for i, client := range clients {
		label := client.label(t)
		t.Run(label+" on "+client.version, func(t *testing.T) {
			names, err := client.list(t, client.version, published)
			must(t, err)
			if !slices.Equal(names, valid) {
				t.Errorf("the client saw %v, want %v", names, valid)
			}
			// The control shows that this client does judge what it is served.
			control := "refused whole"
			if seen, err := client.list(t, client.version, unfiltered); err == nil {
				control = fmt.Sprintf("%d of %d tools", len(seen), len(listed))
			}
			results.rows[i] = []string{label, client.version, control, fmt.Sprintf("%d of %d tools", len(names), len(valid))}
		})
	}
}

// TestUnportableTools keeps the page's account of tools that cost some client the whole list.
func TestUnportableTools(t *testing.T) {
	t.Parallel()
	const file = "testdata/unportable.json"
	tools := readJSON[[]struct{ Description string }](t, file)
	results := newTable(t, "unportable", len(tools), "a tool with", "default verdict", "clients that refuse a list with it")
	for i, definition := range definitions(t, file) {
		t.Run(tools[i].Description, func(t *testing.T) {
			var refusers []string
			for _, client := range clients {
				if _, err := client.list(t, client.version, toolsList(definition)); err != nil {
					refusers = append(refusers, client.label(t)+" on "+client.version)
				}
			}
			if len(refusers) == 0 {
				t.Errorf("every client takes it, so it belongs in valid.json")
			}
			judged, _ := publish([][]byte{definition})
			outcome := "excluded"
			if judged.Tools[0].Admitted {
				outcome = "admitted"
			}
			for _, f := range judged.Tools[0].Findings {
				outcome += ", `" + f.Rule + "`"
			}
			results.rows[i] = []string{tools[i].Description, outcome, strings.Join(refusers, ", ")}
		})
	}
}

func definitions(t *testing.T, file string) (raw [][]byte) {
	t.Helper()
	for _, definition := range readJSON[[]json.RawMessage](t, file) {
		raw = append(raw, definition)
	}
	return raw
}

// publish returns the static verdict under default settings, and its tools.json.
func publish(listed [][]byte) (policy.Verdict, string) {
	var spec v1alpha1.MCPBackendSpec
	spec.Default()
	checked := check.Static(&spec, listed, nil)
	encoded := store.Encode(catalog.Backend{Namespace: "shop", Name: "orders"}, checked.Verdict, probe.Memory{}, checked.Definition, nil)
	return checked.Verdict, encoded.Payload().Data[catalog.DefinitionsKey]
}

func toolsList(listed ...[]byte) string {
	return fmt.Sprintf(`{"cacheScope":"private","resultType":"complete","ttlMs":0,"tools":[%s]}`, bytes.Join(listed, []byte(",")))
}

// list returns the names that the SDK's client takes from a tools/list result.
func (s sdk) list(t *testing.T, version, result string) ([]string, error) {
	t.Helper()
	backend := httptest.NewServer(verbatim(version, result))
	defer backend.Close()
	var stderr bytes.Buffer
	command := s.command(t, "list", backend.URL)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, &stderr)
	}
	var listing struct {
		ProtocolVersion string
		Names           []string
	}
	must(t, json.Unmarshal(output, &listing))
	if listing.ProtocolVersion != version {
		t.Fatalf("the client spoke protocol %q, want %s", listing.ProtocolVersion, version)
	}
	return listing.Names, nil
}
