package client

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// response is our answer to a request of the server.
type response struct {
	JSONRPC string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Result  jsontext.Value `json:"result,omitzero"`
	Error   *RPCError      `json:"error,omitzero"`
}

const (
	// maxAnswers bounds the requests that a server can make a client answer.
	maxAnswers = 100
	maxIDBytes = 256
	// codeDeclined is the code that the specification suggests for a sampling request that is refused.
	codeDeclined = -1
)

// responseTo returns nil unless data is a request. It answers as a client with no roots and no user would.
func (c *Client) responseTo(data []byte) *response {
	fields, _ := jsonscan.Members(data, "id", "method")
	id := jsontext.Value(fields["id"])
	var method string
	if isNull(id) || len(id) > maxIDBytes || !id.IsValid() || json.Unmarshal(fields["method"], &method) != nil ||
		c.answers.Add(1) > maxAnswers {
		return nil
	}
	answer := &response{JSONRPC: "2.0", ID: id}
	switch method {
	case "ping":
		answer.Result = jsontext.Value(`{}`)
	case "roots/list":
		answer.Result = jsontext.Value(`{"roots":[]}`)
	case "elicitation/create":
		answer.Result = jsontext.Value(`{"action":"decline"}`)
	case "sampling/createMessage":
		answer.Error = &RPCError{Code: codeDeclined, Message: "mcpadmit only lists tools, and has no model"}
	default:
		answer.Error = &RPCError{Code: wire.CodeMethodNotFound, Message: "Method not found"}
	}
	return answer
}

// answerRequest posts the answer if data is a request. The listing shows whether a failure of that mattered.
func (c *Client) answerRequest(ctx context.Context, endpoint string, header http.Header, data []byte) {
	if answer := c.responseTo(data); answer != nil {
		_, _ = c.deliver(ctx, endpoint, answer, header, &allowance{limit: maxProbeReplyBytes, isProbe: true})
	}
}
