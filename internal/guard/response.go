package guard

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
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
	r, contentType := x.request, strings.ToLower(strings.Join(response.Header["Content-Type"], ","))
	isStream := strings.Contains(contentType, eventStreamType)
	// Some clients read this reply as a stream whatever its type.
	mayBeStream := r.Method == http.MethodGet && r.acceptsEventStream() &&
		response.StatusCode < http.StatusMultipleChoices && !x.guard.Audit
	if !isStream && !mayBeStream && len(r.messages) == 0 && !strings.Contains(contentType, "json") {
		return nil
	}
	if err := x.decompress(response); err != nil {
		return x.guard.unlessAudit(err)
	}

	response.Header.Del("Content-Length")
	switch {
	case isStream:
		response.Header.Set("Content-Type", eventStreamType) // so that no client reads it as something else
		x.reply.filterEvents()
	case mayBeStream && (contentType == "" || strings.HasPrefix(contentType, "text/plain")):
		x.reply.filterEvents()
	case mayBeStream:
		x.reply.filter = newFlatFilter(x.newScanner(x.reply.ResponseWriter)).write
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

var (
	errCompressed = errors.New("the server compressed its reply without being asked, so it cannot be filtered")
	compressions  = regexp.MustCompile(`br|deflate|zstd|gzip|compress`)
)

// decompress leaves no Content-Encoding on the reply, so that a client reads the same bytes as the filter.
func (x *exchange) decompress(response *http.Response) error {
	encoding := strings.ToLower(strings.Join(response.Header["Content-Encoding"], ","))
	switch {
	case encoding == "":
		return nil
	// Such as identity, or a charset by mistake.
	case response.ContentLength == 0 || !compressions.MatchString(encoding):
	case encoding == "gzip":
		inflated, err := gzip.NewReader(response.Body)
		if err == nil {
			response.Body = readCloser{inflated, response.Body}
		} else if !errors.Is(err, io.EOF) {
			return errCompressed
		}
	case response.StatusCode >= http.StatusMultipleChoices && !x.guard.Audit:
		dropBody(response) // its status and headers, such as a challenge, say enough
	default:
		return errCompressed
	}
	response.Header.Del("Content-Encoding")
	return nil
}

func dropBody(response *http.Response) {
	response.Body, response.ContentLength = readCloser{http.NoBody, response.Body}, 0
}

func (x *exchange) newScanner(out io.Writer) *listScanner {
	return &listScanner{
		out: out, filter: x.filterTools, isAudit: x.guard.Audit, shortensTTL: !x.guard.Audit &&
			x.request.has(methodList),
	}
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
		switch {
		case len(body) == 0:
		// An HTTP+SSE server says "Accepted", and sends the list on its stream.
		case response.StatusCode == http.StatusAccepted:
			dropBody(response)
		case response.StatusCode >= http.StatusMultipleChoices: // such as a login page
			x.reply.filter = x.newScanner(x.reply.ResponseWriter).write
		default:
			return x.guard.unlessAudit(errUnreadableList)
		}
		return nil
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
