package rule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Limits of one tool.
const (
	MaxToolBytes    = 256 << 10
	MaxSchemaLevels = 64
	MaxSubschemas   = 10_000

	// These bound what is kept of a tool after its definition is gone.
	MaxNameBytes = 512
	MaxHeaders   = 100
	// The last two count the names of all a tool's headers, and the properties on their paths.
	maxHeaderPathSteps = 400
	maxHeaderTextBytes = 8 << 10

	maxFindingsPerRule = 100
)

// Tool is what the static rules learned from one definition. Content has no headers, and is otherwise the same.
type Tool struct {
	// Name is empty if a tool's definition has no usable name. That of content comes from ContentName.
	Name     string
	Digest   string
	Headers  []Header
	Findings []Finding
	// Call is set for tools that declare headers.
	Call *CallTraits
	// Likeness is not stored, and holds only within one process.
	Likeness Likeness

	outputIsNoObject bool
}

// Label names the tool for people, escaped and bounded.
func (t *Tool) Label() string {
	if t.Name == "" {
		return "(unnamed " + safetext.Bound(t.Digest, 18) + ")"
	}
	return Label(t.Name)
}

// IsContent reports whether this is anything but a tool.
func (t Tool) IsContent() bool { return IsContent(t.Name) }

// Noun is "tool" or "content", for a sentence about it.
func (t *Tool) Noun() string { return t.Item().Noun() }

// Has reports whether the rule fired, whatever its action.
func (t *Tool) Has(r *Rule) bool {
	return slices.ContainsFunc(t.Findings, func(f Finding) bool { return f.Rule == r.Name })
}

// IsUsualName reports whether a name is safe in every client, gateway and shell.
func IsUsualName(name string) bool {
	return name != "" && len(name) <= 128 && !strings.ContainsFunc(name, isUnusualInName)
}

func isUnusualInName(r rune) bool {
	isLetter := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
	isDigit := r >= '0' && r <= '9'
	return !isLetter && !isDigit && r != '_' && r != '.' && r != '-'
}

// Inspect runs the static rules on one element of a tools array. It also returns the
// canonical definition, without the secrets, unless the tool is too large or has none.
func Inspect(raw []byte, secrets *safetext.Redactor) (Tool, []byte) {
	if len(raw) > MaxToolBytes {
		compact := jsontext.Value(raw).Clone()
		if err := compact.Compact(canonical.Lenient...); err != nil || len(compact) > MaxToolBytes {
			tooLarge := ToolTooLarge.At("", "The definition has %d bytes; the limit is 256 KiB.", len(compact))
			return unparsed(compact, secrets, tooLarge), nil
		}
		raw = compact
	}

	in := &inspection{}
	document, syntaxErr := canonical.Borrow(raw)
	if syntaxErr != nil {
		document.Release()
		var err error
		if document, err = canonical.Borrow(raw, canonical.Lenient...); err != nil {
			document.Release()
			return unparsed(raw, secrets, notJSON(err, secrets)), nil
		}
		in.reportAmbiguity(syntaxErr, secrets)
	}
	defer document.Release()
	in.hasOddNumber = slices.ContainsFunc(document.Numbers, isOddNumber)
	in.levels = document.Levels
	value := document.Value
	if secrets != nil {
		value = in.redact(value, nil, secrets)
	}
	definition := canonical.Append(make([]byte, 0, len(raw)), value)
	in.tool.Digest = canonical.Digest(definition)
	in.mayHideText = mayHideText(definition)
	if syntaxErr != nil {
		// It must not pass for a copy of its well-formed twin.
		in.tool.Digest, definition = canonical.Digest(append(definition, 0)), nil
	}

	if object, ok := value.(map[string]any); ok {
		in.checkTool(object)
	} else {
		in.report(MalformedTool, nil, "The tool is %s, not an object.", describe(value))
	}
	Sort(in.tool.Findings)
	return in.tool, definition
}

// unparsed returns a tool that a finding excludes before it can be read.
func unparsed(raw []byte, secrets *safetext.Redactor, finding Finding) Tool {
	name := safetext.Bound(secrets.Redact(wire.NameOf(raw)), MaxNameBytes)
	if IsContent(name) {
		name = ""
	}
	return Tool{
		Name: name,
		// It is never admitted, so its digest need only be the same for keys in another order.
		Digest:   canonical.Digest(fmt.Appendf(nil, "%d\x00%s", len(raw), name)),
		Findings: []Finding{finding},
	}
}

// With returns a copy of the tool that has one more finding.
func (t *Tool) With(finding Finding) *Tool {
	with := *t
	with.Findings = append(slices.Clone(t.Findings), finding)
	Sort(with.Findings)
	return &with
}

// Compare orders tools by name, then digest.
func Compare(a, b *Tool) int {
	return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Digest, b.Digest))
}

// Collate sorts a listing by name, counts identical copies once and applies DuplicateToolName.
// It changes no tool in place.
func Collate(tools []*Tool) []*Tool {
	slices.SortFunc(tools, Compare)
	tools = slices.CompactFunc(tools, func(a, b *Tool) bool { return a.Digest == b.Digest })
	for start, end := 0, 0; start < len(tools); start = end {
		for end < len(tools) && tools[end].Name == tools[start].Name {
			end++
		}
		if end-start == 1 || tools[start].Name == "" {
			continue
		}
		for i := start; i < end; i++ {
			tools[i] = tools[i].With(DuplicateToolName.At("/name",
				"%d differing definitions have this name.", end-start))
		}
	}
	// Those of templates may be admitted, and an admitted name has one entry.
	return slices.CompactFunc(
		tools,
		func(a, b *Tool) bool { return a.Name == b.Name && KindOf(a.Name) == wire.Template },
	)
}

// inspection gathers what the checks of one tool find.
type inspection struct {
	tool       Tool
	fired      map[*Rule]int
	subschemas int
	// headerSteps and headerBytes are the size of tool.Headers.
	headerSteps, headerBytes int

	// These spare most tools a walk over all their values.
	mayHideText  bool
	hasOddNumber bool
	levels       int
}

func (in *inspection) report(r *Rule, at *path, format string, args ...any) {
	in.reportWithFix(r, at, "", format, args...)
}

func (in *inspection) reportWithFix(r *Rule, at *path, fix, format string, args ...any) {
	if in.fired == nil {
		in.fired = map[*Rule]int{}
	}
	in.fired[r]++
	if in.fired[r] <= maxFindingsPerRule {
		in.tool.Findings = append(in.tool.Findings, r.At(at.pointer(), format, args...).WithFix(fix))
	}
}

// placeOf returns where a parser has failed.
func placeOf(err error, secrets *safetext.Redactor) (at *path) {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		for token := range syntax.JSONPointer.Tokens() {
			at = at.child(secrets.Redact(token))
		}
	}
	return at
}

func notJSON(err error, secrets *safetext.Redactor) Finding {
	cause := cmp.Or(errors.Unwrap(err), err) // without the place
	finding := MalformedTool.At(
		placeOf(err, secrets).pointer(),
		"This is not valid JSON: %s.",
		secrets.Redact(cause.Error()),
	)
	return finding.WithFix("Write it with a JSON library. In Python, json.dumps also needs allow_nan=False.")
}

// reportAmbiguity takes the error of a strict parser on text that a lenient one accepts.
func (in *inspection) reportAmbiguity(err error, secrets *safetext.Redactor) {
	at := placeOf(err, secrets)
	if errors.Is(err, jsontext.ErrDuplicateName) {
		in.reportWithFix(MalformedTool, at, "Send each key once.",
			"This key occurs twice, so parsers disagree on its value.")
	} else {
		in.reportWithFix(MalformedTool, at, "Encode the text as UTF-8, without lone surrogates.",
			"This is not valid UTF-8 JSON.")
	}
}

func (in *inspection) checkTool(tool map[string]any) {
	in.checkShape(tool)
	in.tool.Likeness = likenessOf(tool)
	name, _ := tool["name"].(string)
	if IsContent(name) {
		in.reportWithFix(
			MalformedTool,
			pathOf("name"),
			"Rename the tool.",
			"The name begins with the noncharacter U+10FFFF.",
		)
		return
	}
	// Without the clone, the name would keep the whole text of the tool in memory.
	in.tool.Name = strings.Clone(safetext.Bound(name, MaxNameBytes))
	if len(name) > MaxNameBytes {
		in.reportWithFix(ToolTooLarge, pathOf("name"), "Shorten the name.",
			"The name has %d bytes; the limit is %d.", len(name), MaxNameBytes)
		return
	}
	if in.tool.Name != "" && !IsUsualName(in.tool.Name) {
		in.report(UnusualToolName, pathOf("name"),
			"The name %s does not match [A-Za-z0-9_.-]{1,128}.", safetext.Quote(in.tool.Name))
	}
	if in.mayHideText {
		in.checkVisibleText(tool, nil)
	}
	if in.hasOddNumber || in.levels > maxPythonLevels {
		in.checkParsers(tool)
	}
	in.checkModelFields(tool)
	in.checkAppResource(tool)
	if input, ok := tool["inputSchema"].(map[string]any); ok {
		w := in.checkSchema(input, pathOf("inputSchema"))
		in.checkHeaders(tool, w.found)
		if !w.overLimit() {
			in.checkModelSchema(w.found)
			in.checkDispatcher(tool, w.found)
		}
		w.release()
	}
	if output, ok := tool["outputSchema"].(map[string]any); ok {
		in.checkOutputType(output)
		w := in.checkSchema(output, pathOf("outputSchema"))
		if !w.overLimit() {
			w.checkAjv()
		}
		w.release()
	}
}

func (in *inspection) checkAppResource(tool map[string]any) {
	ui, _ := step(tool["_meta"], "ui").(map[string]any)
	declared, isDeclared := ui["resourceUri"]
	uri, _ := declared.(string)
	name, hasScheme := strings.CutPrefix(uri, "ui://")
	if isDeclared && (!hasScheme || name == "") {
		in.report(InvalidAppResource, pathOf("_meta", "ui", "resourceUri"),
			"The resource of the view is %s, which is not a ui:// URI.", show(declared))
	}
}
