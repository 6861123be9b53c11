//go:build interop

package interop

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"os/exec"
	"reflect"
	"slices"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/test/disguise"
)

// reading is what a parser made of one request.
type reading struct {
	Method, Name string
	Arguments    object
}

// TestGuardReadsAsTypeScriptDoes requires that each SDK either refuses what the guard accepts,
// or reads the same method, name and arguments.
func TestGuardReadsAsTypeScriptDoes(t *testing.T) {
	t.Parallel()
	const count = 6000
	var accepted [][]byte
	var lines []byte
	for _, body := range disguise.Bodies(count) {
		if _, _, err := inbound.ReadMessages(body); err == nil {
			accepted = append(accepted, body)
			lines = append(base64.StdEncoding.AppendEncode(lines, body), '\n')
		}
	}

	for _, version := range []string{"1", "2"} {
		t.Run("SDK "+version, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), "node", "typescript/dist/read.js", version)
			command.Stdin, command.Stderr = bytes.NewReader(lines), t.Output()
			output, err := command.Output()
			must(t, err)

			decoder, calls := json.NewDecoder(bytes.NewReader(output)), 0
			for _, body := range accepted {
				var readings []reading
				must(t, decoder.Decode(&readings))
				judged := guardReadings(t, body)
				for _, read := range readings {
					i := slices.IndexFunc(judged, read.equals)
					if i < 0 {
						t.Fatalf("the SDK reads %+v in %q, and the guard %+v", read, body, judged)
					}
					judged = slices.Delete(judged, i, i+1)
					if read.Method == "tools/call" {
						calls++
					}
				}
			}
			t.Logf("the guard accepts %d of %d bodies, and the SDK took %d calls from those",
				len(accepted), count, calls)
			if calls < count/10 {
				t.Errorf("only %d calls were compared", calls)
			}
		})
	}
}

func guardReadings(t *testing.T, body []byte) (readings []reading) {
	t.Helper()
	messages, _, err := inbound.ReadMessages(body)
	must(t, err)
	for _, m := range messages {
		read := reading{Method: m.Method}
		if m.Method == "tools/call" {
			read.Name = *m.Name
			if m.Arguments != nil {
				must(t, json.Unmarshal(m.Arguments, &read.Arguments))
				delete(read.Arguments, "__proto__") // both SDKs drop this one argument, and use nothing of its value
			}
		}
		readings = append(readings, read)
	}
	return readings
}

func (r reading) equals(other reading) bool { return reflect.DeepEqual(r, other) }
