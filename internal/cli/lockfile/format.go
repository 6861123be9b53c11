package lockfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// The file is JSON that is laid out for Git's line diff:
//
//   - A tool's newest definition is indented and is replaced in place, so that only what changed differs.
//   - Each earlier one takes one line. Were it indented too, Git would match the old text with it,
//     and show the new one as wholly new.
//   - A member of $defs that several tools have stands once. Only a file with such members, or with
//     content, has format 2.
//   - A string goes on in the next line after each sentence or line break, which a backslash marks.
const (
	format, formatWithoutSharing = 2, 1
	header                       = "# Written by mcpadmit approve. Do not edit it: mcpadmit check -f compares it with the manifest.\n"
)

type storedLock struct {
	Format    int    `json:"format"`
	Manifest  string `json:"manifest"`
	Namespace string `json:"namespace,omitempty"`
	// Shared is by the place in a tool.
	Shared  map[string]jsontext.Value `json:"shared,omitempty"`
	Tools   map[string]storedTool     `json:"tools"`
	Content map[string]storedTool     `json:"content,omitempty"`
}

type storedTool struct {
	WithoutDefinition []string        `json:"approvedWithoutDefinition,omitempty"`
	Earlier           []storedVersion `json:"approvedEarlier,omitempty"`
	Digest            string          `json:"digest,omitempty"`
	// Shares names the shared members that Definition leaves out.
	Shares     []string       `json:"shares,omitempty"`
	Definition jsontext.Value `json:"definition,omitzero"`
}

type storedVersion struct {
	Digest     string         `json:"digest"`
	Definition jsontext.Value `json:"definition"`
}

var (
	// escapeOrBreak matches whole escapes, so that the n of \\n is not taken for a line break.
	escapeOrBreak = regexp.MustCompile(`(?:\\n|[.!?] |。)(?:\\n| )*"?|\\.`)
	continuation  = regexp.MustCompile(`\\\n *`)
)

// Encode returns the file. Invisible characters are spelled out.
func (l *Lock) Encode() ([]byte, error) {
	stored := storedLock{
		Format:    formatWithoutSharing,
		Manifest:  l.Manifest,
		Namespace: l.Namespace,
		Tools:     map[string]storedTool{},
	}
	for name, versions := range l.Tools {
		var tool storedTool
		for _, version := range versions {
			if version.Definition == nil {
				tool.WithoutDefinition = append(tool.WithoutDefinition, version.Digest)
				continue
			}
			if tool.Definition != nil {
				tool.Earlier = append(tool.Earlier, storedVersion{tool.Digest, tool.Definition})
			}
			tool.Digest, tool.Definition = version.Digest, version.Definition
		}
		stored.Tools[name] = tool
	}
	stored.share()
	stored.Tools, stored.Content = policy.SplitApprovals(stored.Tools)
	if len(stored.Content) > 0 {
		stored.Format = format
	}
	text, err := json.Marshal(stored, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return nil, err
	}
	return []byte(header + layOut(safetext.EscapeJSON(string(text))+"\n")), nil
}

// sharesList matches a tool's shares. Joining lines changes no value, whatever else it may match.
var sharesList = regexp.MustCompile(`"digest": "sha256:\w+",\n {6}"shares": \[\n( {8}.*\n)* {6}\]`)

// layOut joins the lines of each earlier version and of each tool's shares, and breaks the strings of all other lines.
func layOut(indented string) string {
	const toolField, earlierItem = "      ", "        "
	indented = sharesList.ReplaceAllStringFunc(indented, func(list string) string {
		return strings.NewReplacer("[\n"+earlierItem, "[", "\n"+earlierItem, " ", "\n"+toolField+"]", "]").Replace(list)
	})
	var out strings.Builder
	inEarlier, inTools := false, false
	for line := range strings.Lines(indented) {
		content := strings.TrimLeft(line, " ")
		indent := line[:len(line)-len(content)]
		inTools = inTools || strings.HasPrefix(line, `  "tools": `)
		if indent == toolField && inTools {
			inEarlier = strings.HasPrefix(content, `"approvedEarlier"`)
		}
		switch {
		case !inEarlier || indent == toolField:
			out.WriteString(breakStrings(line, indent+"    "))
		case indent == earlierItem && content[0] == '{':
			out.WriteString(strings.TrimSuffix(line, "\n"))
		case indent == earlierItem:
			out.WriteString(content)
		default:
			out.WriteString(strings.TrimSuffix(content, "\n"))
		}
	}
	return out.String()
}

func breakStrings(line, indent string) string {
	return escapeOrBreak.ReplaceAllStringFunc(line, func(match string) string {
		isOtherEscape := match[0] == '\\' && match[1] != 'n'
		if isOtherEscape || strings.HasSuffix(match, `"`) {
			return match
		}
		return match + "\\\n" + indent
	})
}

// Decode reads a file, and computes each digest again from its definition.
func Decode(text []byte) (*Lock, error) {
	body := strings.ReplaceAll(string(text), "\r\n", "\n")
	if safetext.EscapeJSON(body) != body {
		return nil, errors.New("it contains an unescaped invisible character, which a reviewer would miss")
	}
	if strings.HasPrefix(body, "#") {
		_, body, _ = strings.Cut(body, "\n")
	}
	var stored storedLock
	err := json.UnmarshalRead(bytes.NewBufferString(continuation.ReplaceAllString(body, "")), &stored,
		json.RejectUnknownMembers(true))
	if stored.Format > format {
		return nil, fmt.Errorf("it has format %d, and this release knows format %d", stored.Format, format)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not a lock file of mcpadmit: %w", err)
	}

	stored.Tools = policy.Approvals(stored.Tools, stored.Content)
	if err := stored.unshare(); err != nil {
		return nil, fmt.Errorf("%w, so the file was edited by hand", err)
	}
	l := &Lock{Manifest: stored.Manifest, Namespace: stored.Namespace}
	for _, name := range slices.Sorted(maps.Keys(stored.Tools)) {
		tool := stored.Tools[name]
		for _, digest := range tool.WithoutDefinition {
			l.Put(name, Version{Digest: digest})
		}
		versions := tool.Earlier
		if tool.Digest != "" || tool.Definition != nil {
			versions = append(versions, storedVersion{tool.Digest, tool.Definition})
		}
		for _, version := range versions {
			definition, err := canonical.Form(version.Definition)
			if err != nil || canonical.Digest(definition) != version.Digest || rule.NameIn(definition) != name {
				return nil,
					fmt.Errorf("its definition of %s does not match the digest %s, so the file was edited by hand",
						rule.Quote(name), version.Digest)
			}
			l.Put(name, Version{version.Digest, definition})
		}
	}
	return l, nil
}
