package manifest

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// applyBelow edits the tree of the mapping at a path, and makes the mappings on the way.
func (e Edit) applyBelow(node *yaml.Node, path []string) {
	for _, step := range path {
		node = childOf(node, step)
	}
	for _, tool := range e.tools() {
		list := childOf(node, tool)
		e.applyToList(list, tool)
		if e.dropsList(list) {
			i := slices.Index(node.Content, list)
			node.Content = slices.Delete(node.Content, i-1, i+1)
		}
	}
}

func (e Edit) applyToList(list *yaml.Node, tool string) {
	prepare(list, yaml.SequenceNode)
	list.Content = slices.DeleteFunc(list.Content, func(item *yaml.Node) bool { return e.withdraws(tool, item) })
	for _, digest := range e.Added[tool] {
		list.Content = append(list.Content,
			&yaml.Node{Kind: yaml.ScalarNode, Value: digest, Style: yaml.DoubleQuotedStyle})
	}
}

func (e Edit) withdraws(tool string, item *yaml.Node) bool {
	return slices.Contains(e.Withdrawn[tool], item.Value)
}

func (e Edit) dropsList(list *yaml.Node) bool { return len(list.Content) == 0 && !e.KeepsLists }

// prepare makes a collection of an empty value.
func prepare(node *yaml.Node, kind yaml.Kind) {
	if node.Kind == 0 || node.Tag == "!!null" {
		node.Kind, node.Tag, node.Value = kind, "", ""
	}
	if len(node.Content) == 0 {
		node.Style = 0 // {} and [] grow better as blocks
	}
}

// childOf returns the value of a key, which it adds if need be.
func childOf(mapping *yaml.Node, key string) *yaml.Node {
	prepare(mapping, yaml.MappingNode)
	_, value := entry(mapping, key)
	if value == nil {
		value = &yaml.Node{}
		mapping.Content = append(mapping.Content, keyNode(key), value)
	}
	return value
}

var plainKey = regexp.MustCompile(`^[A-Za-z_][\w./-]*$`)

// keyNode quotes a name such as "on" or "1", which Kubernetes' YAML would not read as text.
func keyNode(name string) *yaml.Node {
	key := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name}
	if !plainKey.MatchString(name) ||
		slices.Contains([]string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}, strings.ToLower(name)) {
		key.Style = yaml.DoubleQuotedStyle
	}
	return key
}
