package client

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Reply is an HTTP response. It has a Result, an Error or, if it is not JSON-RPC, neither.
type Reply struct {
	Status int
	Header http.Header
	Result []byte
	Error  *RPCError

	// errorText is the start of an error, or of the body of a failure. It is searched, and never shown.
	errorText []byte
	// hasEndpoint holds for a stream that began as HTTP+SSE does,
	// and hasOtherID for a result that answers another request.
	hasEndpoint, hasOtherID bool
	// brokenAt is where a result stops being JSON, or zero.
	brokenAt int64
	onDecode DecodeHook
}

// RPCError is a JSON-RPC error.
type RPCError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// Code returns the JSON-RPC error code, or 0.
func (r *Reply) Code() int {
	if r.Error == nil {
		return 0
	}
	return r.Error.Code
}

// Succeeded reports whether the HTTP status is 2xx.
func (r *Reply) Succeeded() bool { return r.Status/100 == 2 }

func (r *Reply) isMerelyAccepted() bool {
	return r.Status == http.StatusAccepted && r.Result == nil && r.Error == nil
}

const maxRetryAfter = 5 * time.Minute

// RetryAfter returns the wait that the reply asks for, up to five minutes, or zero.
func (r *Reply) RetryAfter() time.Duration {
	value := r.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 16); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(at), 0), maxRetryAfter)
	}
	return 0
}

func mediaType(header http.Header) string {
	kind, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return kind
}

const (
	eventStream       = "text/event-stream"
	maxErrorBodyBytes = 64 << 10
)

// read takes the reply to id from a response's body. answer, if set, gets the other messages of an event stream.
func (r *Reply) read(
	response *http.Response, body io.Reader, id int64, answer func([]byte), position *streamPosition,
) error {
	if !r.Succeeded() {
		body = io.LimitReader(body, maxErrorBodyBytes)
	}
	kind := mediaType(response.Header)
	if kind == eventStream {
		// Some servers label bare JSON as a stream, and no event begins with a brace.
		buffered := bufio.NewReaderSize(body, 16)
		body = buffered
		first, err := buffered.Peek(1)
		if err != nil && !errors.Is(err, io.EOF) {
			return err // Peek reports it only once
		}
		if string(first) != "{" {
			events := newEventReader(body, wire.MaxListingBytes)
			events.position = position
			return r.await(events, id, answer)
		}
	}
	if kind == "text/html" {
		return nil
	}
	whole, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	if !r.Succeeded() {
		r.errorText = whole
	}
	_, err = r.accept(bytes.TrimPrefix(whole, byteOrderMark), id)
	return err
}

// await skips events until the reply to id comes.
func (r *Reply) await(events *eventReader, id int64, answer func([]byte)) error {
	for {
		next, err := events.next()
		switch {
		case errors.Is(err, io.EOF) && r.hasOtherID && events.position.lastID == "":
			return nil
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case next.name == "endpoint":
			r.hasEndpoint = true
			return nil
		}
		if accepted, err := r.accept(next.data, id); accepted || err != nil {
			return err
		}
		if answer != nil {
			answer(next.data)
		}
	}
}

// accept takes data as the reply if it answers id, or is an error that answers nothing in particular.
func (r *Reply) accept(data []byte, id int64) (bool, error) {
	done := r.onDecode.begin()
	defer done()
	if err := checkDepth(data); err != nil {
		return false, err
	}
	fields, ok := jsonscan.Members(data, "id", "result", "error")
	if !ok || syntaxErrorIn(data) != nil {
		r.brokenAt = offsetOfBreak(data)
		return r.brokenAt > 0, nil
	}
	// Servers give the ID back as a string, or as 2.0.
	number, err := strconv.ParseFloat(string(bytes.Trim(fields["id"], `"`)), 64)
	answersID := err == nil && number == float64(id)
	var rpcError RPCError
	isError := json.Unmarshal(fields["error"], &rpcError, canonical.Lenient...) == nil && rpcError.Code != 0
	switch {
	case isError:
		// Some servers make up an id for errors of the transport.
		if answersID || isNull(fields["id"]) || !r.Succeeded() {
			r.Error, r.errorText = &rpcError, fields["error"][:min(len(fields["error"]), maxErrorBodyBytes)]
		}
	case answersID:
		r.Result = fields["result"]
	case fields["result"] != nil:
		r.hasOtherID = true
	}
	return r.Error != nil || r.Result != nil, nil
}

// offsetOfBreak returns where a JSON-RPC result is invalid. It is zero for one that is only cut short.
func offsetOfBreak(data []byte) int64 {
	if !bytes.Contains(data, []byte(`"jsonrpc"`)) || !bytes.Contains(data, []byte(`"result"`)) {
		return 0
	}
	invalid := syntaxErrorIn(data)
	if invalid == nil || errors.Is(invalid, io.ErrUnexpectedEOF) {
		return 0
	}
	return invalid.ByteOffset
}
