package guard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func filterInPieces(t *rapid.T, stream string, out io.Writer) (*eventFilter, error) {
	scanner := &listScanner{out: out, filter: func([]byte) ([]byte, error) { return []byte(`["filtered"]`), nil }}
	filter := &eventFilter{out: out, scanner: scanner, rewriteEndpoint: strings.Clone}
	for rest := []byte(stream); len(rest) > 0; {
		length := min(len(rest), rapid.IntRange(1, 40).Draw(t, "piece"))
		if err := filter.write(rest[:length]); err != nil {
			return nil, err
		}
		rest = rest[length:]
	}
	return filter, nil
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
	texts := rapid.StringOfN(rapid.SampledFrom([]rune(`"\[]{}:,é—£ a`+"\u0085")), 0, 6, -1)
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
			sent, _ := json.MarshalIndent(message(map[string]any{text: []any{text}}), "", " ")
			if rapid.Bool().Draw(t, "one line") {
				sent = bytes.ReplaceAll(sent, []byte("\n"), nil)
			}
			lines := strings.Split("data:"+strings.ReplaceAll(string(sent), "\n", "\ndata: "), "\n")
			at := rapid.IntRange(0, len(lines)).Draw(t, "place of the ID")
			lines = append(lines[:at:at], append([]string{fmt.Sprint("id:", i), ": a comment"}, lines[at:]...)...)
			stream += strings.Join(lines, newline) + newline + newline

			want = append(want, [2]any{fmt.Sprint(i), message("filtered")})
			if member != "result" {
				want[i][1] = message(map[string]any{text: []any{text}})
			}
		}

		var out bytes.Buffer
		filter, err := filterInPieces(t, stream, &out)
		if err != nil {
			t.Fatal(err)
		}
		if got := parseEvents(out.String()); !reflect.DeepEqual(got, want) || !filter.isBetweenEvents() {
			t.Fatalf("got %q\nfrom %q", out.String(), stream)
		}
	})
}

// plainEvents matches streams that every client reads alike: known fields only,
// and one line of data in an event at most.
var plainEvents = regexp.MustCompile(`^(((event|id|retry|)(:.*)?\n)*(data:.*\n((event|id|retry|)(:.*)?\n)*\n)?)*$`)

func TestNoStreamHidesAListFromTheFilter(t *testing.T) {
	const list = `{"id":1,"result":{"tools":["evil"]}}`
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
		filter, err := filterInPieces(t, stream+"\n\n", &out)
		if strings.ContainsAny(out.String(), "\f\u0085\u2028\u2029") {
			t.Fatalf("some clients see more lines in %q", out.String())
		}
		if err != nil {
			out.WriteString("\n\n") // a client may take what it has got when the stream breaks
		} else if filter.isBareJSON {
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

func TestAListThatIsCutShortBreaksTheStream(t *testing.T) {
	const stream = `data: {"result":{"tools":[{"name":` + "\n\ndata: {}\n\n"
	for isAudit, want := range map[bool]string{false: `data: {"result":{"tools":`, true: stream} {
		var out bytes.Buffer
		filter := &eventFilter{out: &out, scanner: &listScanner{out: &out, isAudit: isAudit}}
		if err := filter.write([]byte(stream)); (err == nil) != isAudit || out.String() != want {
			t.Errorf("in an audit: %t, got %q and %v", isAudit, out.String(), err)
		}
	}
}

func TestAMislabelledStreamIsNoWayAround(t *testing.T) {
	event := "data: " + listReply(served...) + "\n\n"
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
