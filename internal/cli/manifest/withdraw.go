package manifest

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Withdraw removes a digest as Approve adds one. A comment on the digest's own line goes with it.
// The tool's list goes with its last digest, unless keepsList is true.
func Withdraw(text []byte, namespace, name, tool, digest string, keepsList bool) ([]byte, error) {
	path := []string{"spec", "approval", "digests", tool}
	for {
		root, approved, err := findEditable(text, namespace, name, path)
		if err != nil || !slices.Contains(approved, digest) {
			return text, err
		}
		r := removal{path, slices.Index(approved, digest), len(approved) == 1 && !keepsList}
		edited := newEditor(text).remove(root, r)
		if err := verify(text, edited, namespace, name, r.applyTo); err != nil {
			return nil, fmt.Errorf("%w; remove %s from spec.approval.digests by hand", err, digest)
		}
		text = edited // a list may have a digest twice
	}
}

// removal is that of one element of the list at a path, or of the whole list.
type removal struct {
	path    []string
	index   int
	isWhole bool
}

// entriesOn returns the key and the value of each step.
func (r removal) entriesOn(node *yaml.Node) (keys, values []*yaml.Node) {
	for _, step := range r.path {
		var key *yaml.Node
		key, node = entry(node, step)
		keys, values = append(keys, key), append(values, node)
	}
	return keys, values
}

func (r removal) applyTo(root *yaml.Node) {
	keys, values := r.entriesOn(root)
	last := len(r.path) - 1
	if r.isWhole {
		i := slices.Index(values[last-1].Content, keys[last])
		values[last-1].Content = slices.Delete(values[last-1].Content, i, i+2)
	} else {
		values[last].Content = slices.Delete(values[last].Content, r.index, r.index+1)
	}
}

func (e *editor) remove(root *yaml.Node, r removal) []byte {
	keys, values := r.entriesOn(root)
	holder := len(r.path) - 1
	from, to := values[holder].Content[r.index].Line-1, values[holder].Content[r.index].Line
	if r.isWhole {
		from, to = keys[holder].Line-1, e.end(keys[holder])
		holder--
	}
	r.applyTo(root)
	// An empty digests stays, so that a server-side apply still reverts other approvals.
	if len(values[holder].Content) == 0 {
		values[holder].Style = yaml.FlowStyle
		values[holder].LineComment, keys[holder].LineComment = cmp.Or(
			keys[holder].LineComment,
			values[holder].LineComment,
		), ""
	}
	if i := slices.IndexFunc(
		values[:holder+1],
		func(value *yaml.Node) bool { return value.Style&yaml.FlowStyle != 0 },
	); i >= 0 {
		return e.rewrite(keys[i], values[i])
	}
	return e.replaceLines(from, to)
}
