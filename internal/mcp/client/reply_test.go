package client

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func FuzzReply(f *testing.F) {
	for _, seed := range []string{
		`{"id":1,"result":{"tools":[{"name":"a"},7],"nextCursor":""}}`,
		`{"id":null,"error":{"code":-32020,"message":"x"}}`,
		`{"id":"1","result":{"tools":null}}`,
		"event: message\r\ndata: {\"id\":1,\r\ndata: \"result\":{\"tools\":[]}}\r\n\r\n", ":\n\ndata\n\n", "data:0\r\n",
		`{"id":1,"result":{"tools":[`,
	} {
		f.Add([]byte(seed), true)
		f.Add([]byte(seed), false)
	}
	f.Fuzz(func(t *testing.T, body []byte, stream bool) {
		response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}}
		if stream {
			response.Header.Set("Content-Type", eventStream)
		}
		reply, dripped := &Reply{Status: http.StatusOK}, &Reply{Status: http.StatusOK}
		err := reply.read(response, bytes.NewReader(body), 1, nil, &streamPosition{})
		drippedErr := dripped.read(response, iotest.OneByteReader(bytes.NewReader(body)), 1, nil, &streamPosition{})
		if !reflect.DeepEqual(reply, dripped) || (err == nil) != (drippedErr == nil) {
			t.Fatalf("whole: %+v, %v; byte by byte: %+v, %v", reply, err, dripped, drippedErr)
		}
		if reply.Result != nil && reply.Error != nil {
			t.Fatal("both a result and an error")
		}
		tools, _, _ := splitPage(wire.Tool, reply.Result)
		for _, tool := range tools {
			if !jsontext.Value(tool).IsValid(canonical.Lenient...) {
				t.Fatalf("%q is no JSON value", tool)
			}
		}
	})
}

func TestReadSaved(t *testing.T) {
	const (
		list       = `{"jsonrpc":"2.0","id":2,"result":{"tools":[{"name":"a"}]}}`
		transcript = "Server running on stdio\n" +
			`{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}}` + "\n" +
			`{"jsonrpc":"2.0","method":"notifications/message","params":{}}` + "\n" + list + "\n" +
			`{"jsonrpc":"2.0","id":3,"result":{"prompts":[]}}` + "\n" +
			`{"jsonrpc":"2.0","id":4,"error":{"code":-32601}}` + "\n"
		dumpAdvice = "exclude_none=True, by_alias=True"
	)
	if listing, err := ReadSaved(strings.NewReader(transcript)); err != nil || listing.ProtocolVersion != "2025-06-18" {
		t.Errorf("the transcript's version: got %+v, %v", listing, err)
	}
	for _, file := range []string{
		transcript, strings.TrimPrefix(transcript, "Server running on stdio\n"),
		"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n" + list,
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/2 200 \r\ncontent-type: text/event-stream\r\n\r\nevent: message\r\ndata: " +
			list + "\r\n\r\n",
		"HTTP/1.1 202 Accepted\r\n\r\nHTTP/1.1 200 OK\r\n\r\n" + list,
		`[{"name":"a"}]`, ` {"tools":[{"name":"a"}],"nextCursor":""}`,
		`{"jsonrpc":"2.0","id":"x","result":{"tools":[{"name":"a"}]}}`,
		"{\"tools\":[],\"nextCursor\":\"2\"}\r\n{\"tools\":[{\"name\":\"a\"}]}\r\n",
		"data: {\"method\":\"ping\"}\n\nevent: message\ndata: {\"result\":{\"tools\":[{\"name\":\"a\"}]}}\n\n",
	} {
		if listing, err := ReadSaved(strings.NewReader(file)); err != nil ||
			fmt.Sprintf("%s", listing.Tools) != `[{"name":"a"}]` {
			t.Errorf("%q: got %+v, %v", file, listing, err)
		}
	}
	for file, want := range map[string]string{
		" \n": "empty", "name: a": "not JSON", "[\n{}\n}": "line 3", `{"name":"a"}`: `no "tools"`,
		`{"tools":[`:            "not valid JSON",
		`{"error":{"code":-1}}`: "an error", `{"tools":[],"nextCursor":"2"}`: "only part",
		"HTTP/1.1 401 Unauthorized\r\nContent-Type: text/plain\r\n\r\nno":                                         "HTTP 401",
		`{"meta":null,"nextCursor":null,"tools":[{"name":"a","title":null,"inputSchema":{},"annotations":null}]}`: dumpAdvice,
		`[{"name":"a","input_schema":{}},{"name":"b","input_schema":{}}]`:                                         dumpAdvice,
	} {
		if _, err := ReadSaved(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestListenToARealServer(t *testing.T) {
	sdk := mcptest.NewSDK("s")
	client, server := connect(t, sdk.Stateless())
	var heard []bool
	err := client.Listen(t.Context(), time.Minute, func(acknowledgement bool) {
		heard = append(heard, acknowledgement)
		if acknowledgement {
			sdk.Put(mcptest.Plain("new", ""))
		} else {
			server.CloseClientConnections()
		}
	})
	if err == nil || !reflect.DeepEqual(heard, []bool{true, false}) {
		t.Errorf("heard %v, then %v", heard, err)
	}
}

func TestListenGivesUp(t *testing.T) {
	const acknowledged = `data: {"method":"notifications/subscriptions/acknowledged",` +
		`"params":{"notifications":{"toolsListChanged":%t}}}` + "\n\n"
	for stream, want := range map[string]error{
		fmt.Sprintf(acknowledged, false): ErrNotOffered,
		fmt.Sprintf(acknowledged, true) +
			strings.Repeat(`data: {"method":"notifications/tools/list_changed"}`+"\n\n", 100_000): ErrFlood,
		fmt.Sprintf(acknowledged, true) + strings.Repeat(":\n", 1<<20): ErrFlood,
	} {
		client, _ := connect(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", eventStream)
			fmt.Fprint(w, stream)
		}))
		if err := client.Listen(t.Context(), time.Minute, func(bool) {}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
