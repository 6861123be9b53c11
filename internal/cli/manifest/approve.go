package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// CheckRoom returns an error if a tool has as many digests as it may.
func CheckRoom(tool string, approved int) error {
	if approved >= v1alpha1.MaxDigestsPerTool {
		return fmt.Errorf(
			"%s has %d approved digests, which is the limit; withdraw old ones with approve --prune or revoke first",
			safetext.Quote(tool), approved)
	}
	return nil
}

// Approvals is what a manifest says that bears on approving.
type Approvals struct {
	Namespace string
	Required  bool
	Digests   map[string][]string
	// IsPartial is true if the object lacks spec.url, and so can only be a patch.
	IsPartial bool `yaml:"-"`
}

// ReadApprovals reads them from a manifest that may be incomplete, as a patch is. namespace may be empty.
func ReadApprovals(text []byte, namespace, name string) (Approvals, error) {
	root, err := find(text, namespace, name)
	if err != nil {
		return Approvals{}, err
	}
	dropDirectives(root)
	var object struct {
		Spec struct {
			URL      yaml.Node
			Approval Approvals
		}
	}
	err = root.Decode(&object)
	object.Spec.Approval.Namespace = scalarAt(root, "metadata", "namespace")
	object.Spec.Approval.IsPartial = object.Spec.URL.IsZero()
	return object.Spec.Approval, err
}

// Approve adds a digest to spec.approval.digests of one MCPBackend. It edits only the
// lines concerned, so that comments, order, line endings and other documents stay.
func Approve(text []byte, namespace, name, tool, digest string) ([]byte, error) {
	path := []string{"spec", "approval", "digests", tool}
	root, approved, err := findEditable(text, namespace, name, path)
	if err != nil || slices.Contains(approved, digest) {
		return text, err
	}
	if err := CheckRoom(tool, len(approved)); err != nil {
		return nil, err
	}

	edited := newEditor(text).add(root, path[0], path[1:], digest)
	err = verify(text, edited, namespace, name, func(target *yaml.Node) { insert(target, path, digest) })
	_, approved, _ = findEditable(edited, namespace, name, path)
	if err == nil &&
		(!slices.Contains(approved, digest) || bytes.Count(edited, []byte("#")) < bytes.Count(text, []byte("#"))) {
		err = errLayout // which includes the loss of a comment
	}
	if err != nil {
		return nil, fmt.Errorf("%w; add %s under spec.approval.digests by hand", err, digest)
	}
	return edited, nil
}

// findEditable returns an MCPBackend, and the digests at a path in it.
func findEditable(text []byte, namespace, name string, path []string) (root *yaml.Node, digests []string, err error) {
	if !utf8.Valid(text) {
		return nil, nil, errors.New("it is not UTF-8; save it as UTF-8 first")
	}
	if root, err = find(text, namespace, name); err != nil {
		return nil, nil, err
	}
	if root.Style&yaml.FlowStyle != 0 {
		return nil, nil, errors.New(
			"it is JSON or flow-style YAML, which cannot be edited line by line; convert it to block-style YAML")
	}
	digests, err = digestsAt(root, path)
	return root, digests, err
}

var errLayout = errors.New("its layout cannot be edited without changing something else")

// verify makes sure that the edit means what the same change to the tree means, and changes no other object.
func verify(text, edited []byte, namespace, name string, change func(target *yaml.Node)) error {
	before, _ := parse(text)
	after, err := parse(edited)
	if err != nil || len(after) != len(before) {
		return errLayout
	}
	target, _ := pick(before, namespace, name)
	for i, object := range before {
		if object != target && !meanTheSame(object, after[i]) {
			return errors.New("the edit would change another object in the file too, " +
				"probably one that uses a YAML anchor of this MCPBackend")
		}
	}
	change(target)
	result := after[slices.Index(before, target)]
	isTemplate := result.Decode(new(any)) != nil
	if isTemplate || !meanTheSame(target, result) {
		return errLayout
	}
	return nil
}

// meanTheSame compares values, with aliases and merge keys resolved.
// Of nodes that are no values, such as templates, it compares the text.
func meanTheSame(a, b *yaml.Node) bool {
	var first, second any
	if a.Decode(&first) == nil && b.Decode(&second) == nil {
		return reflect.DeepEqual(first, second)
	}
	firstText, err := yaml.Marshal(a)
	secondText, _ := yaml.Marshal(b)
	return err == nil && bytes.Equal(firstText, secondText)
}

func digestsAt(node *yaml.Node, path []string) (digests []string, err error) {
	for i, key := range path {
		if merge, _ := entry(node, "<<"); merge != nil && merge.Tag == "!!merge" {
			return nil,
				fmt.Errorf("%s has a YAML merge key in line %d, so an edit could hide other approvals; edit it by hand",
					cmp.Or(strings.Join(path[:i], "."), "the MCPBackend"), merge.Line)
		}
		_, node = entry(node, key)
		if node == nil {
			return nil, nil
		}
		if node.Kind == yaml.AliasNode || node.Anchor != "" {
			return nil, fmt.Errorf(
				"%s uses a YAML anchor in line %d, so an edit could approve the tool elsewhere too; edit it by hand",
				strings.Join(path[:i+1], "."), node.Line)
		}
	}
	return digests, node.Decode(&digests)
}

type editor struct {
	lines   []string
	newline string
	// addedNewline is true if the file had none at its end, where one would become part of a block scalar.
	addedNewline bool
}

var (
	// Lines end wherever the YAML parser says that they do.
	yamlLine = regexp.MustCompile(`[^\r\n\x{85}\x{2028}\x{2029}]*(\r\n|[\r\n\x{85}\x{2028}\x{2029}])`)
	newline  = regexp.MustCompile(`\r\n?|\n`)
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

// add descends through block mappings, and changes the least that it can.
func (e *editor) add(mapping *yaml.Node, step string, rest []string, digest string) []byte {
	key, value := entry(mapping, step)
	switch isBlock := value != nil && value.Style&yaml.FlowStyle == 0; {
	case key == nil:
		last := mapping.Content[len(mapping.Content)-2]
		addition := &yaml.Node{Kind: yaml.MappingNode}
		insert(addition, append([]string{step}, rest...), digest)
		return e.replace(e.end(last), e.end(last), last.Column-1, addition)
	case isBlock && value.Kind == yaml.MappingNode && len(rest) > 0:
		return e.add(value, rest[0], rest[1:], digest)
	case isBlock && value.Kind == yaml.SequenceNode && len(rest) == 0:
		addition := &yaml.Node{}
		insert(addition, nil, digest)
		return e.replace(e.end(key), e.end(key), value.Column-1, addition)
	}
	insert(value, rest, digest)
	return e.rewrite(key, value)
}

// rewrite writes a flow or empty value anew. The comments around its lines stay where they are.
func (e *editor) rewrite(key, value *yaml.Node) []byte {
	key.HeadComment, key.FootComment, value.FootComment = "", "", ""
	if value.Style&yaml.FlowStyle == 0 && value.LineComment != "" {
		key.LineComment, value.LineComment = value.LineComment, ""
	}
	return e.replace(key.Line-1, e.end(key), key.Column-1, &yaml.Node{
		Kind: yaml.MappingNode, Content: []*yaml.Node{key, value},
	})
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

func (e *editor) replace(from, to, indent int, node *yaml.Node) []byte {
	var encoded strings.Builder
	encoder := yaml.NewEncoder(&encoded)
	encoder.SetIndent(2)
	_ = encoder.Encode(node) // Approve checks the result
	var lines []string
	for line := range strings.Lines(encoded.String()) {
		lines = append(lines, strings.Repeat(" ", indent)+strings.TrimSuffix(line, "\n")+e.newline)
	}
	return e.replaceLines(from, to, lines...)
}

func (e *editor) replaceLines(from, to int, lines ...string) []byte {
	text := strings.Join(slices.Replace(e.lines, from, to, lines...), "")
	if e.addedNewline {
		text = strings.TrimSuffix(text, e.newline)
	}
	return []byte(text)
}

// insert adds a digest below node, and makes the mappings on the way.
func insert(node *yaml.Node, path []string, digest string) {
	kind := yaml.MappingNode
	if len(path) == 0 {
		kind = yaml.SequenceNode
	}
	if node.Kind == 0 || node.Tag == "!!null" {
		node.Kind, node.Tag, node.Value = kind, "", ""
	}
	if len(node.Content) == 0 {
		node.Style = 0 // {} and [] grow better as blocks
	}
	if len(path) == 0 {
		node.Content = append(node.Content, &yaml.Node{
			Kind: yaml.ScalarNode, Value: digest, Style: yaml.DoubleQuotedStyle,
		})
		return
	}
	_, value := entry(node, path[0])
	if value == nil {
		value = &yaml.Node{}
		node.Content = append(node.Content, keyNode(path[0]), value)
	}
	insert(value, path[1:], digest)
}

var plainKey = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// keyNode quotes a name such as "on" or "1", which Kubernetes' YAML would not read as text.
func keyNode(name string) *yaml.Node {
	key := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name}
	if !plainKey.MatchString(name) ||
		slices.Contains([]string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}, strings.ToLower(name)) {
		key.Style = yaml.DoubleQuotedStyle
	}
	return key
}
