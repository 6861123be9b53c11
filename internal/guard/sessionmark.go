package guard

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// A session must not be told of changes to a list that its server has not declared to it. Its stream may go through
// any guard pod, so only the session's ID can carry that. The guard adds this mark, and the topics as a number.
// The server never sees either.
const sessionMark = "~mcpadmit-lacks-"

// markSession takes any reply, and marks the session that it opens if that lacks tools, or content that others get.
func (x *exchange) markSession(response *http.Response) {
	if !x.request.has(methodInitialize) || response.StatusCode != http.StatusOK || x.guard.Audit {
		return
	}
	capabilities := peekCapabilities(response)
	if capabilities == nil {
		return
	}
	lacking := expectedTopics(x.guard.decisions.Load().catalog) &^ declaredTopics(withListChanged(capabilities))
	if lacking == 0 {
		return
	}
	id, _, _ := strings.Cut(response.Header.Get(wire.SessionHeader), sessionMark)
	marked := id + sessionMark + strconv.Itoa(int(lacking))
	if id == "" {
		marked += "-" + rand.Text() // gateways tell sessions apart by their IDs
	}
	response.Header.Set(wire.SessionHeader, marked)
}

// expectedTopics returns those under which a server is known to have something, admitted or not.
// To mark sessions for any other would change nearly all IDs, which then fail at a guard of an older release.
func expectedTopics(c *catalog.Catalog) topics {
	expected := topicsOf(wire.Tools) | changedTopics(nil, c)
	for _, excluded := range c.Index().Content.Excluded {
		if kind := wire.KindOf(excluded.Name); kind != nil {
			expected |= topicsOf(kind.Topic)
		}
	}
	return expected
}

// peekCapabilities returns those in the first message of a reply, or nil. It leaves the body as it was.
func peekCapabilities(response *http.Response) (capabilities []byte) {
	isDone := false
	finder := scanner{out: &output{send: sendToNobody}, endObject: func() { isDone = true }}
	finder.declare = func(found []byte) []byte {
		capabilities = bytes.ReplaceAll(found, []byte("\n"+dataField), nil) // an event may have several lines
		isDone = true
		return found
	}
	var read []byte
	buffer := make([]byte, 1<<10)
	for !isDone && len(read) < rule.MaxSpelledBytes(wire.Instructions) { // which may come first
		n, err := response.Body.Read(buffer)
		read = append(read, buffer[:n]...)
		finder.write(buffer[:n])
		isDone = isDone || err != nil // the next read meets the error again
	}
	response.Body = readCloser{io.MultiReader(bytes.NewReader(read), response.Body), response.Body}
	return capabilities
}

// lackingTopics returns those that the session of a request is marked for.
func lackingTopics(request http.Header) topics {
	_, mark, _ := strings.Cut(request.Get(wire.SessionHeader), sessionMark)
	number, _, _ := strings.Cut(mark, "-")
	lacking, _ := strconv.ParseUint(number, 10, 8) // without a mark, it is zero
	return topics(lacking)
}

// unmarkSession gives a request the ID that the server has made, which may be none.
func unmarkSession(request http.Header) {
	switch id, _, isMarked := strings.Cut(request.Get(wire.SessionHeader), sessionMark); {
	case isMarked && id == "":
		request.Del(wire.SessionHeader)
	case isMarked:
		request.Set(wire.SessionHeader, id)
	}
}

// keepSessionMark is for a server that repeats the ID in each reply, since clients take it from there.
func keepSessionMark(request, reply http.Header) {
	marked := request.Get(wire.SessionHeader)
	id, _, isMarked := strings.Cut(marked, sessionMark)
	if isMarked && id != "" && reply.Get(wire.SessionHeader) == id {
		reply.Set(wire.SessionHeader, marked)
	}
}
