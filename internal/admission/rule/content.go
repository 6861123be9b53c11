package rule

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// MaxContentNameBytes has room for the longest URI that is in common use.
const MaxContentNameBytes = 2 << 10

// Reinspect is Inspect for a definition that has been stored, and may be that of content.
func Reinspect(definition []byte) Tool {
	inspect := Inspect
	if kind, _ := wire.ContentIn(definition); kind != nil {
		inspect = InspectContent
	}
	inspected, _ := inspect(definition, nil)
	return inspected
}

// InspectContent is Inspect for what wire.Kind.Define has returned.
func InspectContent(raw []byte, secrets *safetext.Redactor) (Tool, []byte) {
	kind, listed := wire.ContentIn(raw)
	in := &inspection{}
	name := secrets.Redact(kind.NameOf(listed))
	in.tool.Name = ContentName(safetext.Bound(name, MaxContentNameBytes))
	at := pathOf(kind.Name)
	if kind == wire.View {
		raw = kind.Define(in.hashView(listed, secrets))
	}

	value, err := parseContent(kind, raw)
	var definition []byte
	if err == nil && secrets != nil {
		value = in.redact(value, nil, secrets)
	}
	if err == nil {
		definition = canonical.Append(nil, value)
	}
	switch {
	case errors.Is(err, errTooLarge), len(definition) > kind.MaxBytes:
		in.report(ContentTooLarge, at, "The definition is over the limit of %d KiB.", kind.MaxBytes>>10)
	case len(name) > MaxContentNameBytes:
		in.report(ContentTooLarge, at, "The name is over the limit of %d bytes.", MaxContentNameBytes)
	case err != nil:
		in.report(MalformedContent, placeOf(err, secrets), "This is not valid JSON in UTF-8, or has a key twice.")
	default:
		in.tool.Digest = canonical.Digest(definition)
		in.checkContent(kind, step(value, kind.Name), at, mayHideText(definition))
		Sort(in.tool.Findings)
		return in.tool, definition
	}
	// It is never admitted, so its digest need not cover it.
	in.tool.Digest = canonical.Digest([]byte(in.tool.Name))
	Sort(in.tool.Findings)
	return in.tool, nil
}

var errTooLarge = errors.New("too large")

// parseContent spares a definition that is far too large the memory of a tree.
func parseContent(kind *wire.Kind, raw []byte) (any, error) {
	if len(raw) > MaxSpelledBytes(kind) {
		return nil, errTooLarge
	}
	return canonical.Parse(raw)
}

// MaxSpelledBytes leaves room for white space and escapes in a definition of the largest size.
func MaxSpelledBytes(kind *wire.Kind) int { return 4 * kind.MaxBytes }

// hashView returns the view with digests in place of its HTML, which no person reads.
func (in *inspection) hashView(view []byte, secrets *safetext.Redactor) []byte {
	contents := jsonscan.Member(view, "contents")
	if secrets != nil && secrets.Redact(string(contents)) != string(contents) {
		in.report(
			CredentialEchoed,
			pathOf("view", "contents"),
			"The view holds a credential that was sent to the server.",
		)
	}
	return wire.ViewOf(wire.TextAt(view, "uri"), wire.HashContents(contents), jsonscan.Member(view, "_meta", "ui"))
}

// checkContent asks of the shape only what it takes to name the item, since clients differ in what else they need.
func (in *inspection) checkContent(kind *wire.Kind, value any, at *path, mayHideText bool) {
	members, isObject := value.(map[string]any)
	name, _ := members[kind.NameMember].(string)
	isLikeName := func(key string) bool { return key != kind.NameMember && strings.EqualFold(key, kind.NameMember) }
	switch {
	case kind.NameMember == "" && describe(value) != aString:
		in.report(MalformedContent, at, "This is %s, not a string.", describe(value))
	case kind.NameMember != "" && name == "":
		in.report(
			MalformedContent,
			at.child(kind.NameMember),
			"The %s is missing, empty or no string.",
			kind.NameMember,
		)
	case slices.ContainsFunc(sortedKeys(members), isLikeName):
		in.report(MalformedContent, at, "A key differs from %s only in letter case.", kind.NameMember)
	}
	switch {
	case mayHideText && isObject:
		in.checkVisibleText(members, at)
	case mayHideText:
		in.checkText(value, at)
	}
	if kind == wire.Skill && !hasFileDigests(members["resources"]) {
		in.report(UnverifiableSkill, at.child("resources"), "The skill does not give a digest for each of its files.")
	}
}

func hasFileDigests(resources any) bool {
	files, _ := resources.([]any)
	return len(files) > 0 && !slices.ContainsFunc(files, func(file any) bool {
		digest, _ := step(file, "digest").(string)
		return !canonical.IsDigest(digest)
	})
}
