package inbound

import (
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Apparent returns the methods and names that a lenient reader finds in a body that ReadMessages refuses.
// They are for a log, and nothing may be judged by them.
func Apparent(body []byte) (messages []Message) {
	texts, _ := jsonscan.Elements(body, MaxBatch)
	if texts == nil {
		texts = [][]byte{body}
	}
	for _, text := range texts {
		if method := wire.TextAt(text, "method"); method != "" {
			messages = append(messages, Message{Method: method, Name: new(wire.TextAt(text, "params", "name"))})
		}
	}
	return messages
}
