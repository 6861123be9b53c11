package guard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// inPieces is a body that comes in pieces of random sizes.
type inPieces struct {
	t    *rapid.T
	rest string
}

func (b *inPieces) Read(p []byte) (int, error) {
	if b.rest == "" {
		return 0, io.EOF
	}
	n := copy(p, b.rest[:min(len(b.rest), rapid.IntRange(1, 40).Draw(b.t, "piece"))])
	b.rest = b.rest[n:]
	return n, nil
}

// relayInPieces writes what the caller gets of a reply to some message.
func (g *Guard) relayInPieces(t *rapid.T, f framing, text string, out *bytes.Buffer) (*relay, error) {
	recorder := httptest.NewRecorder()
	recorder.Body = out
	x := &exchange{
		guard: g,
		request: &request{
			Request:  httptest.NewRequest(http.MethodGet, "/mcp", nil),
			messages: []inbound.Message{{}},
		},
		writer:     recorder,
		controller: http.NewResponseController(recorder),
	}
	body := io.NopCloser(&inPieces{t, text})
	r := x.newRelay(&http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1, Body: body}, f)
	return r, r.run()
}

// parseEvents reads a stream as the HTML standard does, and returns each event's ID and data.
func parseEvents(stream string) (events [][2]any) {
	var id, data string
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(stream), "\n") {
		switch field, value, _ := strings.Cut(line, ":"); {
		case field == "data":
			data += value + "\n"
		case field == "id":
			id = value
		case line == "" && data != "":
			var parsed any
			if err := json.Unmarshal([]byte(data), &parsed); err != nil {
				parsed = data
			}
			events, data = append(events, [2]any{id, parsed}), ""
		}
	}
	return events
}

func TestEventsMeanTheSameHoweverTheyAreCut(t *testing.T) {
	texts := rapid.StringOfN(rapid.SampledFrom([]rune(`"\[]{}:,é—£ a`+"\u0085")), 0, 30, -1)
	g := newGuarded(t, careless, nil, admittedEdit)
	var edit any
	g.must(json.Unmarshal([]byte(admittedEdit), &edit))
	rapid.Check(t, func(t *rapid.T) {
		newline := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "newline")
		var stream string
		var want [][2]any
		for i := range rapid.IntRange(1, 3).Draw(t, "events") {
			text := texts.Draw(t, "text")
			member := rapid.SampledFrom([]string{"result", "params"}).Draw(t, "member")
			message := func(tools ...any) map[string]any {
				return map[string]any{
					text: text, member: map[string]any{
						"a": map[string]any{"tools": []any{text}}, "tools": tools, "z": text,
					},
				}
			}
			listed := []any{text, map[string]any{text: []any{text}}, map[string]any{"name": "edit", "x": text}}
			sent, _ := json.MarshalIndent(message(listed...), "", " ")
			if rapid.Bool().Draw(t, "one line") {
				sent = bytes.ReplaceAll(sent, []byte("\n"), nil)
			}
			lines := strings.Split("data:"+strings.ReplaceAll(string(sent), "\n", "\ndata: "), "\n")
			at := rapid.IntRange(0, len(lines)).Draw(t, "place of the ID")
			lines = append(lines[:at:at], append([]string{fmt.Sprint("id:", i), ": a comment"}, lines[at:]...)...)
			stream += strings.Join(lines, newline) + newline + newline

			want = append(want, [2]any{fmt.Sprint(i), message(edit)})
			if member != "result" {
				want[i][1] = message(listed...)
			}
		}

		var out bytes.Buffer
		r, err := g.relayInPieces(t, eventStream, stream, &out)
		if err != nil {
			t.Fatal(err)
		}
		if got := parseEvents(out.String()); !reflect.DeepEqual(got, want) || !r.events.isBetweenEvents() {
			t.Fatalf("got %q\nfrom %q", out.String(), stream)
		}
	})
}

// plainEvents matches streams that every client reads alike: known fields only,
// and one line of data in an event at most.
var plainEvents = regexp.MustCompile(`^(((event|id|retry|)(:.*)?\n)*(data:.*\n((event|id|retry|)(:.*)?\n)*\n)?)*$`)

func TestNoStreamHidesAListFromTheFilter(t *testing.T) {
	const list = `{"id":1,"result":{"tools":["evil"]}}`
	g := newGuarded(t, careless, nil)
	lines := rapid.SampledFrom([]string{
		"", "", "data: " + list, "data: " + list, "data:" + list, " data: " + list, "data : {{{", "data: {{{",
		`data: "`, "data", list, "{", "\uFEFF",
		`data: {"id":1,"result":{`, `data: "tools":`, `data: ["evil"]}}`, "event: endpoint", "event: message", "event",
		"id: 1", ": x", "Data: {",
		": x\fdata: " + list, "id: \u2028data: " + list, "data: \"\u0085\u2029data: " + list,
	})
	rapid.Check(t, func(t *rapid.T) {
		var stream string
		for _, line := range rapid.SliceOfN(lines, 1, 8).Draw(t, "lines") {
			stream += line + rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "newline")
		}
		var out bytes.Buffer
		r, err := g.relayInPieces(t, eventStream, stream+"\n\n", &out)
		if strings.ContainsAny(out.String(), "\f\u0085\u2028\u2029") {
			t.Fatalf("some clients see more lines in %q", out.String())
		}
		if err != nil {
			out.WriteString("\n\n") // a client may take what it has got when the stream breaks
		} else if r.events.isBareJSON {
			if strings.ContainsAny(out.String(), "\r\n") {
				t.Fatalf("bare JSON may hold an event: %q", out.String())
			}
			return
		}
		for _, event := range parseEvents(out.String()) {
			if message, ok := event[1].(map[string]any); ok &&
				strings.Contains(fmt.Sprint(message["result"]), "map[tools:[evil]]") {
				t.Fatalf("the list got through: %q", out.String())
			}
		}
		isSingleData := !regexp.MustCompile(`(?m)^data:.*\n(.+\n)*data:`).Match(out.Bytes())
		if err == nil && !plainEvents.Match(out.Bytes()) || !isSingleData || strings.Contains(out.String(), "\r") {
			t.Fatalf("clients may differ on %q", out.String())
		}
	})
}

func TestAnUnusableListOnAStreamBecomesAnError(t *testing.T) {
	long := `{"result":{"tools":[{"name":"` + strings.Repeat("x", wire.MaxListingBytes) +
		`"}]},"jsonrpc":"2.0","id":"a"}`
	for name, c := range map[string]struct{ line, request, data, want string }{
		"cut short": {"POST /mcp", listRequest, `{"result":{"tools":[{"name":`, `"id":1,"error":{"code":-32603,` +
			`"message":"mcpadmit guard: ` + errUnreadableList.Error()},
		"too long, with its ID last": {"GET /sse", "", long, `"id":"a","error":{"code":-32603,` +
			`"message":"mcpadmit guard: the server's list is over the limit of 32 MiB, so it cannot be filtered`},
	} {
		t.Run(name, func(t *testing.T) {
			const next = "\n\ndata: {}\n\n"
			upstream := answering(200, "data: "+c.data+next, asStream)
			got := newGuarded(t, upstream, nil).send(c.line, c.request)
			if want := "200 event: message\n" + `data: {"jsonrpc":"2.0",` + c.want + `"}}` + next; got != want {
				t.Errorf("got  %.300q\nwant %q", got, want)
			}
			audit := newGuarded(t, upstream, func(o *Options) { o.Audit = true })
			if got := audit.send(c.line, c.request); got != "200 data: "+c.data+next {
				t.Errorf("an audit gave %.300q", got)
			}
			audit.expectIn(audit.logged(), "Would refuse a reply")
		})
	}
}

func TestAMislabelledStreamIsNoWayAround(t *testing.T) {
	event := "data: " + listReply(listedTools...) + "\n\n"
	g := newGuarded(t, answering(200, "{\n\n"+event, "Content-Type: text/html"), nil, ping)
	if got := g.send("GET /mcp", "", "Accept: "+eventStreamType); strings.Contains(got, "\n") {
		t.Errorf("a client may find an event in %q", got)
	}
	g.expectIn(g.send("GET /page", "", "Accept: text/plain"), event)

	g.server.Set(answering(200, event, `Content-Type: application/json; x="text/event-stream"`))
	response := g.open("POST /mcp", strings.NewReader(listRequest)) //nolint:bodyclose // open does
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != eventStreamType {
		t.Errorf("got %d and %v", response.StatusCode, response.Header)
	}
}
