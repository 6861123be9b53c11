package manifest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// splice replaces a range of the original lines.
type splice struct {
	from, to int
	lines    []string
}

type editor struct {
	lines   []string
	newline string
	// addedNewline is true if the file had none at its end, where one would become part of a block scalar.
	addedNewline bool
	splices      []splice
}

var (
	// Lines end wherever the YAML parser says that they do.
	yamlLine = regexp.MustCompile(`[^\r\n\x{85}\x{2028}\x{2029}]*(\r\n|[\r\n\x{85}\x{2028}\x{2029}])`)
	newline  = regexp.MustCompile(`\r\n?|\n`)
	// The parser drops a comment that follows the opening bracket of a flow.
	commentAfterBracket = regexp.MustCompile(`^[^#]*[\[{][ \t]+(#[^\r\n]*)`)
)

func newEditor(text []byte) *editor {
	e := &editor{newline: cmp.Or(string(newline.Find(text)), "\n")}
	whole := string(text)
	if !strings.HasSuffix(whole, "\n") && !strings.HasSuffix(whole, "\r") {
		whole += e.newline
		e.addedNewline = true
	}
	e.lines = yamlLine.FindAllString(whole, -1)
	return e
}

func isBlock(node *yaml.Node, kind yaml.Kind) bool {
	return node.Kind == kind && node.Style&yaml.FlowStyle == 0
}

// edit descends through block mappings, and changes the least that it can.
func (e *editor) edit(mapping *yaml.Node, path []string, change Edit) {
	key, value := entry(mapping, path[0])
	switch {
	case key == nil:
		addition := &yaml.Node{}
		change.applyBelow(addition, path)
		e.appendTo(mapping, addition)
	case isBlock(value, yaml.MappingNode) && len(path) > 1:
		e.edit(value, path[1:], change)
	case isBlock(value, yaml.MappingNode):
		e.editLists(key, value, change)
	default:
		change.applyBelow(value, path[1:])
		e.rewrite(key, value)
	}
}

// editLists takes the entry digests, as a block mapping.
func (e *editor) editLists(digestsKey, digests *yaml.Node, change Edit) {
	addition, left := &yaml.Node{}, len(digests.Content)/2
	for _, tool := range change.tools() {
		key, list := entry(digests, tool)
		if key == nil {
			change.applyToList(childOf(addition, tool), tool)
			continue
		}
		listed := slices.Clone(list.Content)
		change.applyToList(list, tool)
		switch {
		case change.dropsList(list):
			e.remove(key.Line-1, e.end(key))
			left--
		case len(listed) == 0, len(list.Content) == 0, !isBlock(list, yaml.SequenceNode):
			e.rewrite(key, list)
		default:
			e.editItems(key, list, listed)
		}
	}
	switch {
	case len(addition.Content) > 0:
		e.appendTo(digests, addition)
	case left == 0: // an empty digests stays, so that a server-side apply still reverts other approvals
		e.splices, digests.Content = nil, nil
		e.rewrite(digestsKey, digests)
	}
}

// editItems takes a block sequence that has been edited, and the items that it had.
func (e *editor) editItems(key, list *yaml.Node, listed []*yaml.Node) {
	added := &yaml.Node{Kind: yaml.SequenceNode, Content: list.Content}
	for _, item := range listed {
		if slices.Contains(list.Content, item) {
			added.Content = added.Content[1:]
		} else {
			e.remove(e.dashOf(item), item.Line)
		}
	}
	if len(added.Content) > 0 {
		e.replace(e.end(key), e.end(key), list.Column-1, added)
	}
}

// dashOf returns the index of the line in which an item of a block sequence starts.
func (e *editor) dashOf(item *yaml.Node) int {
	i := item.Line - 1
	for i > 0 && !strings.HasPrefix(strings.TrimSpace(e.lines[i]), "-") {
		i--
	}
	return i
}

// remove keeps the lines that are comments.
func (e *editor) remove(from, to int) {
	comments := slices.DeleteFunc(slices.Clone(e.lines[from:to]), func(line string) bool {
		return !strings.HasPrefix(strings.TrimSpace(line), "#")
	})
	e.splices = append(e.splices, splice{from, to, comments})
}

func (e *editor) appendTo(mapping, addition *yaml.Node) {
	last := mapping.Content[len(mapping.Content)-2]
	e.replace(e.end(last), e.end(last), last.Column-1, addition)
}

// rewrite writes a flow or empty value anew. The comments around its lines stay where they are.
func (e *editor) rewrite(key, value *yaml.Node) {
	key.HeadComment, key.FootComment, value.FootComment = "", "", ""
	end := e.end(key)
	if len(value.Content) == 0 {
		value.Style = yaml.FlowStyle
		e.remove(key.Line, end)
		end = key.Line
	}
	// The encoder wants the comment on the key of a block, and on a flow itself.
	comment := cmp.Or(value.LineComment, key.LineComment)
	if dropped := commentAfterBracket.FindStringSubmatch(e.lines[key.Line-1]); dropped != nil {
		comment = strings.TrimSpace(dropped[1] + " " + comment)
	}
	key.LineComment, value.LineComment = comment, ""
	if value.Style&yaml.FlowStyle != 0 {
		key.LineComment, value.LineComment = "", comment
	}
	e.replace(key.Line-1, end, key.Column-1, &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, value}})
}

// end returns the index of the line after the last one of a mapping's entry.
func (e *editor) end(key *yaml.Node) int {
	end := key.Line
	for i := key.Line; i < len(e.lines); i++ {
		content := strings.TrimLeft(e.lines[i], " ")
		indent := len(e.lines[i]) - len(content)
		content = strings.TrimSpace(content)
		switch {
		case content == "", content[0] == '#':
		case indent >= key.Column, indent == key.Column-1 &&
			(content == "-" || strings.HasPrefix(content, "- ") || content[0] == ']' || content[0] == '}'):
			end = i + 1
		default:
			return end
		}
	}
	return end
}

func (e *editor) replace(from, to, indent int, node *yaml.Node) {
	var encoded strings.Builder
	encoder := yaml.NewEncoder(&encoded)
	encoder.SetIndent(2)
	_ = encoder.Encode(node) // the result is verified
	var lines []string
	for line := range strings.Lines(encoded.String()) {
		lines = append(lines, strings.Repeat(" ", indent)+strings.TrimSuffix(line, "\n")+e.newline)
	}
	e.splices = append(e.splices, splice{from, to, lines})
}

// text returns the edited file.
func (e *editor) text() []byte {
	slices.SortStableFunc(e.splices, func(a, b splice) int { return cmp.Or(a.from-b.from, a.to-b.to) })
	var lines []string
	copied := 0
	for _, s := range e.splices {
		lines = append(append(lines, e.lines[copied:max(copied, s.from)]...), s.lines...)
		copied = max(copied, s.to)
	}
	text := strings.Join(append(lines, e.lines[copied:]...), "")
	if e.addedNewline {
		text = strings.TrimSuffix(text, e.newline)
	}
	return []byte(text)
}
