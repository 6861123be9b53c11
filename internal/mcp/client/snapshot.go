package client

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

const initializeMethod = "initialize"

// Snapshot returns one JSON object with the listing's results by method, without the secrets.
// Each tool stays as faulty as it was listed, so that a check of the snapshot finds the same.
func (l *Listing) Snapshot(secrets safetext.Secrets) []byte {
	if l.snapshot != nil {
		return append(bytes.Clone(bytes.TrimSpace(l.snapshot)), '\n')
	}
	method := discoverMethod
	if slices.Contains(wire.LegacyVersions, l.ProtocolVersion) {
		method = initializeMethod
	}
	var members [][]byte
	if l.Greeting != nil {
		members = append(members, memberOf(method, l.Greeting))
	}
	members = append(members, memberOf(wire.Tool.ListMethod, listResult(wire.Tool, l.Tools)))
	results := objectOf(append(members, l.Content.results.members()...))
	snapshot := jsontext.Value(secrets.ForDefinitions().Redact(string(results)))
	options := append(slices.Clip(canonical.Lenient), jsontext.WithIndent("  "), jsontext.PreserveRawStrings(true))
	// Without indentation, it may still be within the limit. One that is not JSON stays as it is.
	if indented := snapshot.Clone(); indented.Indent(options...) == nil && len(indented) < wire.MaxListingBytes {
		snapshot = indented
	}
	return append(snapshot, '\n')
}

func readSnapshot(snapshot []byte) (*Listing, error) {
	listing, err := listingIn(resultsIn(snapshot))
	if err != nil {
		return nil, err
	}
	if listing.ProtocolVersion == "" {
		listing.Greeting = jsonscan.Member(snapshot, discoverMethod)
	}
	listing.snapshot, listing.Content = snapshot, listing.savedContent(snapshot)
	return listing, nil
}

// resultsIn returns those of a snapshot's results that make a listing.
func resultsIn(snapshot []byte) [][]byte {
	results, _ := jsonscan.Members(snapshot, discoverMethod, initializeMethod, wire.Tool.ListMethod)
	var versions []string
	_ = json.Unmarshal(jsonscan.Member(results[discoverMethod], "supportedVersions"), &versions) // it may have failed
	if results[initializeMethod] == nil || slices.Contains(versions, wire.ModernVersion) {
		return [][]byte{results[wire.Tool.ListMethod]}
	}
	return [][]byte{fmt.Appendf(nil, `{"result":%s}`, results[initializeMethod]), results[wire.Tool.ListMethod]}
}

// savedContent skips the kinds of which the file says nothing. snapshot may be nil.
func (l *Listing) savedContent(snapshot savedResults) Content {
	if l.Greeting == nil {
		return Content{Skipped: wire.ContentKinds}
	}
	return contentOf(l.Greeting, l.Tools, nil, func(kind *wire.Kind) contentSource {
		if kind != wire.Instructions && jsonscan.Member(snapshot, cmp.Or(kind.ListMethod, kind.GetMethod)) == nil {
			return nil
		}
		return snapshot
	})
}

// savedResults is the contentSource of a snapshot.
type savedResults []byte

func (s savedResults) list(kind *wire.Kind) ([][]byte, error) {
	result := jsonscan.Member(s, kind.ListMethod)
	var rpcError RPCError
	if json.Unmarshal(jsonscan.Member(result, "error"), &rpcError) == nil && rpcError.Code != wire.CodeMethodNotFound {
		return nil, failure.New(failure.RequestRejected,
			"The snapshot has an error for %s: %s", kind.ListMethod, safetext.Line(rpcError.Message, 300))
	}
	if result == nil || rpcError.Code != 0 {
		return nil, nil
	}
	items, _, err := splitPage(kind, result)
	return items, err
}

func (s savedResults) read(uri string) ([]byte, error) {
	if result := jsonscan.Member(s, wire.View.GetMethod, uri); result != nil {
		return result, nil
	}
	return nil, failure.New(failure.NotFound, "The snapshot lacks the view %s.", safetext.Quote(uri))
}

// results collects those of content for a snapshot. A nil *results keeps nothing.
type results struct {
	lists, reads [][]byte
	hasViews     bool
}

func (r *results) addList(kind *wire.Kind, items [][]byte, err error) {
	if r == nil {
		return
	}
	if kind == wire.Resource { // the others are data
		r.hasViews = true
		items = slices.DeleteFunc(slices.Clone(items), func(item []byte) bool {
			return !wire.IsViewURI(wire.TextAt(item, kind.NameMember))
		})
	}
	result := listResult(kind, items)
	if err != nil {
		failed, _ := json.Marshal(RPCError{Code: wire.CodeInternalError, Message: failure.From(err).Message})
		result = objectOf([][]byte{memberOf("error", failed)})
	}
	r.lists = append(r.lists, memberOf(kind.ListMethod, result))
}

func (r *results) addRead(uri string, result []byte) {
	if r != nil {
		r.reads = append(r.reads, memberOf(uri, result))
	}
}

func (r *results) members() [][]byte {
	switch {
	case r == nil:
		return nil
	case r.hasViews:
		return append(r.lists, memberOf(wire.View.GetMethod, objectOf(r.reads)))
	}
	return r.lists
}

// These join JSON as it is, so that a faulty item stays so.

func memberOf(key string, value []byte) []byte {
	quoted, _ := jsontext.AppendQuote(nil, key) // invalid UTF-8 is replaced
	return slices.Concat(quoted, []byte(":"), value)
}

func objectOf(members [][]byte) []byte {
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
}

func listResult(kind *wire.Kind, items [][]byte) []byte {
	return fmt.Appendf(nil, "{%q:[%s]}", kind.ListMember, bytes.Join(items, []byte(",")))
}
