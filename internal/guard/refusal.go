package guard

import (
	"io"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// reason is a kind of refusal. Its name is in logs and metrics.
type reason struct {
	name         string
	status, code int
}

var (
	// A server answers a call to an unknown tool with 200 too. Some clients end their session on anything else.
	notAdmitted    = &reason{"NotAdmitted", http.StatusOK, wire.CodeInvalidParams}
	noCatalog      = &reason{"NoCatalog", http.StatusOK, wire.CodeInvalidParams}
	failsRule      = &reason{"CallRule", http.StatusOK, wire.CodeInvalidParams}
	headerMismatch = &reason{"HeaderMismatch", http.StatusBadRequest, wire.CodeHeaderMismatch}
	unreadable     = &reason{"Unreadable", http.StatusBadRequest, wire.CodeInvalidRequest}
	unsupported    = &reason{"UnsupportedEncoding", http.StatusUnsupportedMediaType, wire.CodeInvalidRequest}
	tooLarge       = &reason{"TooLarge", http.StatusRequestEntityTooLarge, wire.CodeInvalidRequest}
	overloaded     = &reason{"Overloaded", http.StatusServiceUnavailable, wire.CodeInternalError}
	stalled        = &reason{"Stalled", http.StatusRequestTimeout, wire.CodeInvalidRequest}
	foreignHost    = &reason{"ForeignHost", http.StatusForbidden, wire.CodeInvalidRequest}
	loop           = &reason{"Loop", http.StatusLoopDetected, wire.CodeInternalError}

	reasons = []*reason{
		notAdmitted, noCatalog, failsRule, headerMismatch, unreadable, unsupported, tooLarge, overloaded, stalled,
		foreignHost, loop,
	}
)

// refusal says why a request does not go to the server. Its message never holds the value of an argument.
type refusal struct {
	*reason
	message string
	// rule is the ID of the call rule that has failed, if any.
	rule string
	// about is the message that was refused, or nil if the request could not be read that far.
	about *inbound.Message
}

type errorResponse struct {
	JSONRPC string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id,omitzero"`
	Error   struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

func newErrorResponse(id []byte, code int, message string) errorResponse {
	response := errorResponse{JSONRPC: "2.0"}
	if inbound.IsID(id) { // unlike JSON-RPC, MCP has no ID that is null
		response.ID = id
	}
	response.Error.Code, response.Error.Message = code, messagePrefix+message
	return response
}

const messagePrefix = "mcpadmit guard: "

// toolErrorResponse is a result, since clients show that to the model, which can then correct its call.
type toolErrorResponse struct {
	JSONRPC string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Result  struct {
		ResultType string        `json:"resultType"`
		Content    []textContent `json:"content"`
		IsError    bool          `json:"isError"`
	} `json:"result"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// response returns the one to the message that was refused.
func (r *refusal) response() any {
	if r.reason != failsRule {
		return newErrorResponse(r.about.ID, r.code, r.message)
	}
	response := toolErrorResponse{JSONRPC: "2.0", ID: r.about.ID}
	response.Result.ResultType, response.Result.IsError = "complete", true
	response.Result.Content = []textContent{{"text", messagePrefix + r.message}}
	return response
}

// encode returns one line of JSON.
func encode(value any) []byte {
	text, _ := json.Marshal(value, inbound.AllowLoneSurrogates) // an ID has been read with the same options
	return text
}

// answer returns the JSON-RPC reply. A batch is forwarded whole or not at all, so each of its requests gets an error.
func (r *refusal) answer(request *request) []byte {
	if r.about == nil {
		return encode(newErrorResponse(nil, r.code, r.message))
	}
	if !request.isBatch {
		return encode(r.response())
	}
	var responses []any
	for i := range request.messages {
		switch m := &request.messages[i]; {
		case m == r.about:
			responses = append(responses, r.response())
		case m.ID != nil && m.Method != "":
			responses = append(responses, newErrorResponse(m.ID, wire.CodeInvalidRequest,
				"another message of the batch was refused, so none was forwarded"))
		}
	}
	return encode(responses)
}

// refuse answers a request in the server's place.
func (g *Guard) refuse(w http.ResponseWriter, r *request, refused *refusal) {
	controller := http.NewResponseController(w)
	hasRest := !r.isWhole && refused.reason != stalled
	// A client of HTTP+SSE reads replies from its stream, where it knows them only by their IDs.
	if r.mayBeOverSSE && refused.about == nil {
		finder := newIDFinder()
		finder.write(r.body)
		r.dropBody()
		if hasRest {
			r.readRest(controller, finder)
		}
		finder.endRequest() // of a body that was cut short
		if len(finder.requests) > 0 {
			r.messages, r.isBatch = finder.requests, finder.isBatch
			refused.about = &r.messages[0]
		}
	}
	answer, status := refused.answer(r), refused.status
	isForStream := r.mayBeOverSSE && refused.about != nil
	// A caller that does not read must not keep its body's memory.
	refused.about = nil
	r.dropBody()
	g.allowOrigin(w.Header(), r)

	if isForStream && g.sendOnStream(r, answer) {
		w.WriteHeader(http.StatusAccepted) // some clients end their session on any other status
		return
	}
	isResult := refused.reason == failsRule && !r.mayBeOverSSE
	if status == http.StatusOK && !r.acceptsEventStream() && !isResult {
		status = http.StatusBadRequest // a client that waits on a stream reads only the status
	}
	if !r.isWhole {
		_ = controller.EnableFullDuplex()
		w.Header().Set("Connection", "close")
	}
	writeJSON(w, status, answer)
	if hasRest {
		_ = controller.Flush()
		r.readRest(controller, io.Discard)
	}
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", jsonType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // the caller may have gone
}

// idFinder is an io.Writer for a body that could not be read strictly.
type idFinder struct {
	scanner
	// requests have their IDs, and a method that only says that they are requests.
	requests []inbound.Message
}

func newIDFinder() *idFinder {
	f := &idFinder{scanner: scanner{out: &output{send: sendToNobody}}}
	f.endObject = f.endRequest
	return f
}

func (f *idFinder) Write(p []byte) (int, error) {
	f.write(p)
	return len(p), nil
}

func (f *idFinder) endRequest() {
	if f.hasMethod && inbound.IsID(f.id) && len(f.requests) < inbound.MaxBatch {
		f.requests = append(f.requests, inbound.Message{ID: f.id, Method: "unread"})
	}
	f.id, f.hasMethod = nil, false
}
