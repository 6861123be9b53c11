//go:build interop

package interop

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"testing"
)

// definitionsOn returns what a server lists on a protocol version.
func (s server) definitionsOn(t *testing.T, version string) (definitions []string) {
	t.Helper()
	var listed struct{ Tools []json.RawMessage }
	reply := s.open(t, version, false)(http.Header{"Mcp-Method": {"tools/list"}}, "tools/list", object{})
	must(t, json.Unmarshal(reply.Result, &listed))
	for _, definition := range listed.Tools {
		definitions = append(definitions, string(definition))
	}
	return definitions
}

func TestGuardServesAnArrayOutputToOlderCallers(t *testing.T) {
	t.Parallel()
	s := tsServer2.serveWith(t, "arrays", guardedFile)
	admitted := s.definitionsOn(t, modernVersion)
	if slices.Equal(admitted, s.definitionsOn(t, legacyVersion)) {
		t.Fatal("the server lists the same to older callers, so this shows nothing")
	}
	guard := s.behindGuard(t, admitted)
	for _, client := range guardClients {
		running := client.startClient(t)
		for _, version := range client.versions {
			j := job{Version: version, Calls: []jobCall{{"changed", object{}}}}
			direct, guarded := running.use(t, s, j), running.use(t, guard, j)
			if direct.runs != 1 || !reflect.DeepEqual(guarded, direct) {
				t.Errorf("%s on %s got %+v, and directly %+v", client.label(t), version, guarded, direct)
			}
		}
	}
}

// These clients check a result against the output schema that they listed, after the tool has run.
func TestGuardServesNoStaleOutputSchema(t *testing.T) {
	t.Parallel()
	s := typeScript1.serveWith(t, "streamable", guardedFile)
	guard := s.behindGuard(t, []string{
		`{"name":"mirrored","inputSchema":{"type":"object"},"outputSchema":{"type":"object","required":["total"]}}`,
	})
	for _, client := range []sdk{typeScript1, tsClient2, python} {
		got := client.startClient(t).use(t, guard,
			job{Version: legacyVersion, Calls: []jobCall{{"mirrored", object{}}}})
		if len(got.Results) != 1 || got.Results[0].Text != "ran" {
			t.Errorf("%s got %+v", client.label(t), got)
		}
	}
}
