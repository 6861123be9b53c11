package guard

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

var errUnreadableList = errors.New("the server's list cannot be read, so it cannot be filtered")

// modifyResponse filters every reply in which a client might look for a message. Clients match a
// list to its request by the ID alone, so a server could send it in reply to anything.
func (x *exchange) modifyResponse(response *http.Response) error {
	if location := response.Header.Get("Location"); location != "" {
		response.Header.Set("Location", x.guard.throughGuard(location))
	}
	r := x.request
	isStream := mentionsEventStream(response.Header["Content-Type"])
	expectsStream := r.Method == http.MethodGet && mentionsEventStream(r.Header["Accept"]) && response.StatusCode < http.StatusMultipleChoices
	if !isStream && !expectsStream && len(r.messages) == 0 {
		return nil
	}
	if err := decompress(response); err != nil {
		return x.guard.unlessAudit(err)
	}

	response.Header.Del("Content-Length")
	switch {
	case isStream:
		response.Header.Set("Content-Type", eventStreamType) // so that no client reads it as something else
		x.reply.filterEvents()
	case expectsStream: // some clients read it as a stream whatever its type
		x.reply.filter = x.newScanner(x.reply.ResponseWriter).writeAsOneLine
	case r.has(methodList):
		return x.filterWholeList(response)
	default:
		x.reply.filter = x.newScanner(x.reply.ResponseWriter).write
	}
	response.Body = watchedBody{response.Body, response.Request.Context(), x}
	return nil
}

// watchedBody reports a reply that the server breaks off, which the proxy only passes on as a broken connection.
type watchedBody struct {
	io.ReadCloser
	ctx      context.Context
	exchange *exchange
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && b.ctx.Err() == nil {
		b.exchange.reportUnusableReply(err)
	}
	return n, err
}

func mentionsEventStream(lines []string) bool {
	return strings.Contains(strings.ToLower(strings.Join(lines, ",")), eventStreamType)
}

// decompress is for a server that compresses without being asked.
func decompress(response *http.Response) error {
	switch strings.ToLower(strings.Join(response.Header["Content-Encoding"], ",")) {
	case "", "identity":
		return nil
	case "gzip":
		inflated, err := gzip.NewReader(response.Body)
		if err != nil {
			return errUnreadableList
		}
		response.Body = readCloser{inflated, response.Body}
		response.Header.Del("Content-Encoding")
		return nil
	}
	return errUnreadableList
}

func (x *exchange) newScanner(out io.Writer) *listScanner {
	if x.guard.Audit {
		return &listScanner{out: out, filter: x.filterTools, limit: math.MaxInt}
	}
	return &listScanner{out: out, filter: x.filterTools, limit: maxListBytes, shortensTTL: x.request.has(methodList)}
}

var byteOrderMark = []byte("\uFEFF")

// filterWholeList reads the whole reply first, so that a list that cannot be read gives a clear error.
func (x *exchange) filterWholeList(response *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxListBytes+1))
	if err != nil {
		return err
	}
	text := bytes.TrimPrefix(body, byteOrderMark)
	if len(body) > maxListBytes || !jsontext.Value(text).IsValid(canonical.Lenient...) {
		response.Body = readCloser{io.MultiReader(bytes.NewReader(body), response.Body), response.Body}
		// An HTTP+SSE server says "Accepted" here, and sends the list on its stream. An error may be a login page.
		if len(body) == 0 || response.StatusCode == http.StatusAccepted || response.StatusCode >= http.StatusMultipleChoices {
			x.reply.filter = x.newScanner(x.reply.ResponseWriter).write
			return nil
		}
		return x.guard.unlessAudit(errUnreadableList)
	}

	filtered := bytes.NewBuffer(make([]byte, 0, len(text)))
	if err := x.newScanner(filtered).write(text); err != nil {
		return err
	}
	response.Body, response.ContentLength = readCloser{filtered, response.Body}, int64(filtered.Len())
	response.Header.Set("Content-Length", strconv.Itoa(filtered.Len()))
	return nil
}

func (g *Guard) unlessAudit(err error) error {
	if g.Audit {
		g.Log.Warn("Would refuse a reply", "detail", err.Error())
		return nil
	}
	return err
}

// throughGuard takes the upstream's own origin off a URL, so that a caller who follows it does not go around the guard.
// The server may have taken the scheme from X-Forwarded-Proto.
func (g *Guard) throughGuard(location string) string {
	for _, scheme := range [...]string{"http://", "https://"} {
		path, isUpstream := strings.CutPrefix(location, scheme+g.Upstream.Host)
		if isUpstream && strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
			return path
		}
	}
	return location
}
