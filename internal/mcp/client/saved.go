package client

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

const expected = "expected a tools/list reply, its result, an array of tools, or a snapshot"

// ReadSaved reads a saved tools/list reply, result or array. It may be what curl prints, with or without -i,
// a transcript of a whole session, or a snapshot. The listing has a protocol version only if the transcript shows one.
func ReadSaved(file io.Reader) (*Listing, error) {
	data, err := io.ReadAll((&allowance{limit: wire.MaxListingBytes}).meter(file))
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty")
	}
	if err := checkDepth(data); err != nil {
		return nil, err
	}
	documents, err := splitDocuments(data)
	if err != nil {
		if documents, err = capturedMessages(data, err); err != nil {
			return nil, err
		}
	}
	if len(documents) == 1 && jsonscan.Member(documents[0], wire.Tool.ListMethod) != nil {
		return readSnapshot(documents[0])
	}
	listing, err := listingIn(documents)
	if err == nil {
		listing.Content = listing.savedContent(nil)
	}
	return listing, err
}

// splitDocuments takes JSON objects and arrays that follow one another.
func splitDocuments(data []byte) (documents [][]byte, _ error) {
	for rest := data; len(bytes.TrimSpace(rest)) > 0; {
		document, after, _ := jsonscan.CutValue(rest)
		switch invalid := syntaxErrorIn(rest); {
		case len(documents) == 0 && !bytes.ContainsAny(bytes.TrimSpace(data)[:1], "{["):
			return nil, errors.New("it is not JSON; " + expected)
		case invalid != nil:
			line := 1 + bytes.Count(data[:len(data)-len(rest)+int(invalid.ByteOffset)], []byte("\n"))
			return nil, fmt.Errorf("it is not valid JSON at line %d: %s", line, safetext.Line(invalid.Err.Error(), 200))
		}
		documents = append(documents, document)
		rest = after
	}
	return documents, nil
}

// responseHead matches what curl -i prints before a body. The body before it may lack a last line break.
var responseHead = regexp.MustCompile(`HTTP/[\d.]+ (\d{3})[^\r\n]*\r*\n(?:[!-9;-~]+:[^\r\n]*\r*\n)*\r*(?:\n|$)`)

// capturedMessages finds the JSON in HTTP responses, in an event stream, or among a server's log lines.
// Otherwise it returns notJSON.
func capturedMessages(data []byte, notJSON error) (documents [][]byte, _ error) {
	heads := responseHead.FindAllSubmatchIndex(data, -1)
	if len(heads) == 0 || len(bytes.TrimSpace(data[:heads[0][0]])) > 0 {
		return messagesInText(data, notJSON)
	}
	for i, head := range heads {
		end, status := len(data), data[head[2]:head[3]]
		if i+1 < len(heads) {
			end = heads[i+1][0]
		}
		body := data[head[1]:end]
		found, err := splitDocuments(body)
		if err != nil {
			found, err = messagesInText(body, err)
		}
		isLast, isGood := end == len(data), status[0] == '2'
		switch {
		case isLast && !isGood && len(documents) == 0 && jsonscan.Member(body, "error", "code") == nil:
			return nil,
				fmt.Errorf("it is an HTTP %s response, not a list; check the URL and the credentials of the "+
					"request that you saved", status)
		case isGood && err != nil:
			return nil, fmt.Errorf("in the body of the response, %w", err)
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

func messagesInText(text []byte, notJSON error) (messages [][]byte, _ error) {
	events := newEventReader(bytes.NewReader(text), wire.MaxListingBytes)
	for next, err := events.next(); err == nil; next, err = events.next() {
		if next.name != "endpoint" {
			messages = append(messages, next.data)
		}
	}
	if messages == nil {
		for line := range bytes.Lines(text) {
			if bytes.HasPrefix(line, []byte("{")) && bytes.Contains(line, []byte(`"jsonrpc"`)) {
				messages = append(messages, line)
			}
		}
	}
	// A message that is cut short may be a page of the list.
	isBroken := func(message []byte) bool {
		_, ok := jsonscan.Members(message)
		return !ok || syntaxErrorIn(message) != nil
	}
	if messages == nil || slices.ContainsFunc(messages, isBroken) {
		return nil, notJSON
	}
	return messages, nil
}

// listingIn joins the pages among the documents, and skips the other messages of a session.
func listingIn(documents [][]byte) (*Listing, error) {
	listing, hasPage := &Listing{}, false
	var next *string
	noList := errors.New(`it has no "tools" array; ` + expected)
	for _, document := range documents {
		fields, _ := jsonscan.Members(document, "jsonrpc", "method", "result", "error")
		result := fields["result"]
		if result == nil {
			result = document
		}
		var page [][]byte
		var err error
		switch {
		case document[0] == '[':
			page, err = splitItems(wire.Tool, document)
			next = nil
		case jsonscan.Member(result, "tools") != nil:
			page, next, err = splitPage(wire.Tool, result)
		case !isNull(fields["error"]):
			noList = fmt.Errorf("it holds an error, not a list: %s", safetext.Line(string(fields["error"]), 200))
			continue
		case len(fields) > 0:
			listing.noteGreeting(result)
			continue
		default:
			return nil, noList
		}
		if failure.Is(err, failure.NotMCP) && page == nil {
			return nil, noList
		}
		if fields["jsonrpc"] == nil && isPythonDump(page) {
			return nil,
				errors.New("it looks like a Python model_dump(), with nulls or Python's own field names, " +
					"which is not what the server sends. " +
					"Save it with model_dump(mode=\"json\", exclude_none=True, by_alias=True)")
		}
		listing.Tools, hasPage = append(listing.Tools, page...), true
		if err == nil && len(listing.Tools) > wire.MaxTools {
			err = tooManyItems(wire.Tool)
		}
		if err != nil {
			return nil, err
		}
	}
	switch {
	case !hasPage:
		return nil, noList
	case next != nil && *next != "":
		return nil,
			errors.New("it ends with a nextCursor, so it is only part of the list; append the other pages, " +
				"or check the server's URL instead")
	}
	return listing, nil
}

// noteGreeting takes the version from a result of initialize.
func (l *Listing) noteGreeting(result []byte) {
	if jsonscan.Member(result, "supportedVersions") != nil && l.ProtocolVersion == "" {
		l.Greeting = result
	}
	var version string
	if json.Unmarshal(jsonscan.Member(result, "protocolVersion"), &version) == nil &&
		slices.Contains(wire.LegacyVersions, version) {
		l.ProtocolVersion, l.Greeting = version, result
	}
}

// isPythonDump reports tools that all have Python's names for fields, or null for several optional ones.
func isPythonDump(tools [][]byte) bool {
	return len(tools) > 0 && !slices.ContainsFunc(tools, func(tool []byte) bool {
		fields, _ := jsonscan.Members(tool, "input_schema", "meta", "_meta", "title", "description", "outputSchema",
			"annotations", "icons", "execution")
		nulls := 0
		for _, value := range fields {
			if isNull(value) {
				nulls++
			}
		}
		return fields["input_schema"] == nil && string(fields["meta"]) != "null" && nulls < 2
	})
}
