package mcpclient

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// ReadSaved reads the tools of a saved tools/list reply, result or array. A reply may be an
// event stream, as curl saves it, and several pages may follow one another.
func ReadSaved(file io.Reader) ([][]byte, error) {
	data, err := io.ReadAll((&allowance{limit: MaxListingBytes}).meter(file))
	if err != nil {
		return nil, err
	}
	data = bytes.TrimSpace(data)
	if len(data) == 0 {
		return nil, errors.New("it is empty")
	}
	if data[0] != '{' && data[0] != '[' {
		data = savedEvents(data)
		if data == nil {
			return nil, errors.New("it is not JSON; expected a tools/list reply, its result, or an array of tools")
		}
	}
	if err := checkDepth(data); err != nil {
		return nil, err
	}

	var tools [][]byte
	var next *string
	for decoder := newDecoder(data); ; {
		document, err := nextValue(decoder, data)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, syntaxError(data, err)
		}
		var page [][]byte
		if page, next, err = savedPage(document); err != nil {
			return nil, err
		}
		tools = append(tools, page...)
		if len(tools) > MaxTools {
			return nil, tooManyTools()
		}
	}
	if next != nil && *next != "" {
		return nil, errors.New("it ends with a nextCursor, so it is only part of the list; append the other pages, or check the server's URL instead")
	}
	return tools, nil
}

// savedEvents joins the replies in an event stream.
func savedEvents(stream []byte) (replies []byte) {
	events := newEventReader(bytes.NewReader(stream), MaxListingBytes)
	for next, err := events.next(); err == nil; next, err = events.next() {
		if fields, _ := members(next.data, "method"); fields["method"] == nil {
			replies = append(append(replies, next.data...), '\n')
		}
	}
	return replies
}

func savedPage(document []byte) ([][]byte, *string, error) {
	if document[0] == '[' {
		tools, err := splitTools(document)
		return tools, nil, err
	}
	fields, _ := members(document, "result", "error")
	if !isNull(fields["error"]) {
		return nil, nil, fmt.Errorf("it holds an error, not a list: %s", safetext.Line(string(fields["error"]), 200))
	}
	if fields["result"] != nil {
		document = fields["result"]
	}
	tools, next, err := splitPage(document)
	if errors.Is(err, errNoToolsArray) {
		err = errors.New(`it has no "tools" array; expected a tools/list reply, its result, or an array of tools`)
	}
	return tools, next, err
}

func syntaxError(data []byte, err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	line := 1 + bytes.Count(data[:min(int(syntax.ByteOffset), len(data))], []byte("\n"))
	return fmt.Errorf("it is not valid JSON at line %d: %s", line, safetext.Line(syntax.Err.Error(), 200))
}
