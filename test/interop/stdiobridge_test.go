//go:build interop

package interop

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"sync"
	"testing"
)

// stdioBridge serves a stdio server over Streamable HTTP without sessions, and changes none of its results.
type stdioBridge struct {
	mutex    sync.Mutex
	in       *json.Encoder
	out      *bufio.Scanner
	greeting json.RawMessage
}

type rpcMessage struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

func bridgeTo(t *testing.T, module string, args ...string) *stdioBridge {
	t.Helper()
	script := "typescript/node_modules/" + module + "/dist/index.js"
	command := exec.CommandContext(t.Context(), "node", append([]string{script}, args...)...)
	in, err := command.StdinPipe()
	must(t, err)
	out, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() })

	b := &stdioBridge{in: json.NewEncoder(in), out: bufio.NewScanner(out)}
	b.out.Buffer(nil, 1<<20)
	params := `{"protocolVersion":"` + legacyVersion + `","capabilities":{},"clientInfo":{"name":"bridge","version":"1"}}`
	reply, err := b.call(rpcMessage{JSONRPC: "2.0", ID: []byte("0"), Method: "initialize", Params: []byte(params)})
	must(t, err)
	b.greeting = reply.Result
	must(t, b.in.Encode(rpcMessage{JSONRPC: "2.0", Method: "notifications/initialized"}))
	return b
}

func (b *stdioBridge) call(request rpcMessage) (rpcMessage, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	err := b.in.Encode(request)
	for err == nil && b.out.Scan() {
		var reply rpcMessage
		if json.Unmarshal(b.out.Bytes(), &reply) == nil && reply.Method == "" {
			return reply, nil
		}
	}
	return rpcMessage{}, io.ErrUnexpectedEOF
}

func (b *stdioBridge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request rpcMessage
	if r.Method != http.MethodPost || json.NewDecoder(r.Body).Decode(&request) != nil {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	if request.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	reply := rpcMessage{JSONRPC: "2.0", ID: request.ID, Result: b.greeting}
	if request.Method != "initialize" {
		var err error
		if reply, err = b.call(request); err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
}
