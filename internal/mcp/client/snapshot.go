package client

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

const initializeMethod, listMethod = "initialize", "tools/list"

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
	var results []byte
	if l.Greeting != nil {
		results = fmt.Appendf(nil, "%q:%s,", method, l.Greeting)
	}
	results = fmt.Appendf(nil, `{%s%q:{"tools":[%s]}}`, results, listMethod, bytes.Join(l.Tools, []byte(",")))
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
	listing.snapshot = snapshot
	return listing, nil
}

// resultsIn returns those of a snapshot's results that make a listing.
func resultsIn(snapshot []byte) [][]byte {
	results, _ := jsonscan.Members(snapshot, discoverMethod, initializeMethod, listMethod)
	var versions []string
	_ = json.Unmarshal(member(results[discoverMethod], "supportedVersions"), &versions) // it may have failed
	if results[initializeMethod] == nil || slices.Contains(versions, wire.ModernVersion) {
		return [][]byte{results[listMethod]}
	}
	return [][]byte{fmt.Appendf(nil, `{"result":%s}`, results[initializeMethod]), results[listMethod]}
}
