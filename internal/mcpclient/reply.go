package mcpclient

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// JSON-RPC and MCP error codes.
const (
	CodeParseError         = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternalError      = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// Reply is an HTTP response. It has a Result, an Error or, if it is not JSON-RPC, neither.
type Reply struct {
	Status int
	Header http.Header
	Result []byte
	Error  *RPCError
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

func readReply(response *http.Response, body io.Reader, id int64) (*Reply, error) {
	reply := &Reply{Status: response.StatusCode, Header: response.Header}
	if !reply.Succeeded() {
		body = io.LimitReader(body, maxErrorBodyBytes)
	}
	switch mediaType(response.Header) {
	case "text/html":
		return reply, nil
	case eventStream:
		return reply, reply.await(newEventReader(body, MaxListingBytes), id)
	}
	whole, err := io.ReadAll(body)
	if err == nil {
		_, err = reply.accept(bytes.TrimPrefix(whole, byteOrderMark), id)
	}
	return reply, err
}

// await skips events until the reply to id comes.
func (r *Reply) await(events *eventReader, id int64) error {
	for {
		next, err := events.next()
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
		if accepted, err := r.accept(next.data, id); accepted || err != nil {
			return err
		}
	}
}

// accept takes data as the reply if it answers id, or is an error that answers nothing in particular.
func (r *Reply) accept(data []byte, id int64) (bool, error) {
	if err := checkDepth(data); err != nil {
		return false, err
	}
	fields, ok := members(data, "id", "result", "error")
	if !ok {
		return false, nil
	}
	answersID := string(bytes.Trim(fields["id"], `"`)) == strconv.FormatInt(id, 10)
	var rpcError RPCError
	if json.Unmarshal(fields["error"], &rpcError, canonical.Lenient...) == nil && rpcError.Code != 0 {
		// Some servers make up an id for errors of the transport.
		if answersID || isNull(fields["id"]) || !r.Succeeded() {
			r.Error = &rpcError
		}
	} else if answersID {
		r.Result = fields["result"]
	}
	return r.Error != nil || r.Result != nil, nil
}
