package guard

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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
	headerMismatch = &reason{"HeaderMismatch", http.StatusBadRequest, wire.CodeHeaderMismatch}
	unreadable     = &reason{"Unreadable", http.StatusBadRequest, wire.CodeInvalidRequest}
	unsupported    = &reason{"UnsupportedEncoding", http.StatusUnsupportedMediaType, wire.CodeInvalidRequest}
	tooLarge       = &reason{"TooLarge", http.StatusRequestEntityTooLarge, wire.CodeInvalidRequest}
	overloaded     = &reason{"Overloaded", http.StatusServiceUnavailable, wire.CodeInternalError}

	reasons = []*reason{notAdmitted, noCatalog, headerMismatch, unreadable, unsupported, tooLarge, overloaded}
)

// refusal says why a request does not go to the server. Its message never holds the value of an argument.
type refusal struct {
	*reason
	message string
	// about is the message that was refused, or nil if the request could not be read that far.
	about *Message
}

type errorResponse struct {
	JSONRPC string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Error   struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

func newErrorResponse(id []byte, code int, message string) errorResponse {
	response := errorResponse{JSONRPC: "2.0", ID: id}
	response.Error.Code, response.Error.Message = code, "mcpadmit guard: "+message
	return response
}

// encode returns one line of JSON.
func encode(value any) []byte {
	text, _ := json.Marshal(value, allowLoneSurrogates) // an ID has been read with the same options
	return text
}

// answer returns the JSON-RPC reply. A batch is forwarded whole or not at all, so each of its requests gets an error.
func (r *refusal) answer(request *request) []byte {
	if r.about == nil {
		return encode(newErrorResponse(nil, r.code, r.message))
	}
	if !request.isBatch {
		return encode(newErrorResponse(r.about.ID, r.code, r.message))
	}
	var responses []errorResponse
	for i := range request.messages {
		switch m := &request.messages[i]; {
		case m == r.about:
			responses = append(responses, newErrorResponse(m.ID, r.code, r.message))
		case m.ID != nil && m.Method != "":
			responses = append(responses, newErrorResponse(m.ID, wire.CodeInvalidRequest,
				"another message of the batch was refused, so none was forwarded"))
		}
	}
	return encode(responses)
}

// refuse answers a request in the server's place.
func (g *Guard) refuse(w http.ResponseWriter, r *request, refused *refusal) {
	// A caller that does not read must not keep its body's memory.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(bodyTimeout))
	answer, status := refused.answer(r), refused.status
	// A client of HTTP+SSE reads replies from its stream, and ignores the body of this response.
	stream := g.sessions.streamOf(r)
	isOnStream := refused.about != nil && stream != nil && stream.send(answer)
	if status == http.StatusOK && isOnStream {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	if status == http.StatusOK && !r.acceptsEventStream() {
		status = http.StatusBadRequest // its stream is on another replica, so only the status can reach it
	}
	writeJSON(w, status, answer)
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // the caller may have gone
}
