package client

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// readViews returns those that a tool names or the server lists. With an error, it returns those that it could read.
func readViews(source contentSource, tools [][]byte, secrets *safetext.Redactor) (views [][]byte, _ error) {
	resources, listErr := source.list(wire.Resource)
	// A list past a limit would stay so. The guard then serves no entry's _meta.ui, so no view depends on it.
	if failure.Is(listErr, failure.ListingTooLarge, failure.TooManyPages, failure.TooManyTools, failure.CursorLoop) {
		listErr = nil
	}
	listedUI := map[string][]byte{}
	for _, tool := range tools {
		for _, uri := range wire.ViewsNamedBy(tool) {
			listedUI[uri] = nil
		}
	}
	for _, resource := range resources {
		if uri := wire.TextAt(resource, "uri"); wire.IsViewURI(uri) {
			listedUI[uri] = jsonscan.Member(resource, "_meta", "ui")
		}
	}
	if len(listedUI) > wire.View.MaxItems {
		return nil, tooManyItems(wire.View)
	}
	var firstErr error
	for _, uri := range slices.Sorted(maps.Keys(listedUI)) {
		contents, err := contentsOf(source, uri)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		// The HTML is let go at once, unless the rules must see a credential in it.
		if secrets == nil || secrets.Redact(string(contents)) == string(contents) {
			contents = wire.HashContents(contents)
		}
		view := wire.ViewOf(uri, contents, listedUI[uri])
		dependsOnList := !bytes.Equal(view, wire.ViewOf(uri, contents, []byte("{}")))
		if listErr != nil && dependsOnList {
			firstErr = cmp.Or(firstErr, listErr)
			continue
		}
		views = append(views, view)
	}
	return views, firstErr
}

func contentsOf(source contentSource, uri string) ([]byte, error) {
	result, err := source.read(uri)
	contents := jsonscan.Member(result, wire.View.GetMember)
	if err == nil && !bytes.HasPrefix(contents, []byte("[")) {
		err = failure.New(
			failure.NotMCP,
			`The server answered resources/read with a result that has no "contents" array.`,
		)
	}
	return contents, err
}
