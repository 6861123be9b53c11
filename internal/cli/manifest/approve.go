package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// CheckRoom returns an error if a tool has as many digests as it may.
func CheckRoom(tool string, approved int) error {
	if approved >= v1alpha1.MaxDigestsPerTool {
		return fmt.Errorf(
			"%s has %d approved digests, which is the limit; withdraw old ones with approve --prune or revoke first",
			rule.Quote(tool), approved)
	}
	return nil
}

// Approvals is what a manifest says that bears on approving.
type Approvals struct {
	Namespace string
	Required  bool
	// Digests has those of content too, by name.
	Digests map[string][]string
	// IsPartial is true if the object lacks spec.url, and so can only be a patch.
	IsPartial bool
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
			Approval struct {
				Required         bool
				Digests, Content map[string][]string
			}
		}
	}
	err = root.Decode(&object)
	approval := object.Spec.Approval
	return Approvals{
		Namespace: scalarAt(root, "metadata", "namespace"), Required: approval.Required,
		Digests: policy.Approvals(approval.Digests, approval.Content), IsPartial: object.Spec.URL.IsZero(),
	}, err
}

// Edit is a change of the digests in spec.approval. Both maps hold them by name.
type Edit struct {
	Added, Withdrawn map[string][]string
	// KeepsLists is for a patch. Otherwise a tool's list goes with its last digest.
	KeepsLists bool

	// path leads to the one field that a part of an edit is about.
	path []string
}

// Apply edits one MCPBackend. It changes only the lines concerned, so that order, line endings, other documents and
// comments stay, but for a comment on a line that is withdrawn.
func (e Edit) Apply(text []byte, namespace, name string) ([]byte, error) {
	tools := Edit{KeepsLists: e.KeepsLists, path: []string{"spec", "approval", "digests"}}
	content := Edit{KeepsLists: e.KeepsLists, path: []string{"spec", "approval", "content"}}
	tools.Added, content.Added = policy.SplitApprovals(e.Added)
	tools.Withdrawn, content.Withdrawn = policy.SplitApprovals(e.Withdrawn)
	text, err := tools.applyPart(text, namespace, name)
	if err != nil {
		return nil, err
	}
	return content.applyPart(text, namespace, name)
}

func (e Edit) applyPart(text []byte, namespace, name string) ([]byte, error) {
	if len(e.Added)+len(e.Withdrawn) == 0 {
		return text, nil
	}
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8; save it as UTF-8 first")
	}
	root, err := find(text, namespace, name)
	if err != nil {
		return nil, err
	}
	if root.Style&yaml.FlowStyle != 0 {
		return nil, errors.New(
			"it is JSON or flow-style YAML, which cannot be edited line by line; convert it to block-style YAML")
	}
	if e, err = e.pendingIn(root); err != nil || len(e.Added)+len(e.Withdrawn) == 0 {
		return text, err
	}

	editor := newEditor(text)
	editor.edit(root, e.path, e)
	edited := editor.text()
	if err := e.verify(text, edited, namespace, name); err != nil {
		return nil, fmt.Errorf("%w; edit %s by hand", err, strings.Join(e.path, "."))
	}
	return edited, nil
}

// nameOf takes a key of the field.
func (e Edit) nameOf(key string) string {
	if e.path[len(e.path)-1] == "content" {
		return rule.ContentName(key)
	}
	return key
}

// tools returns the names in order.
func (e Edit) tools() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(e.Added)), maps.Keys(e.Withdrawn))
	slices.Sort(names)
	return slices.Compact(names)
}

// pendingIn returns the part of the edit that an MCPBackend lacks.
func (e Edit) pendingIn(root *yaml.Node) (Edit, error) {
	pending := Edit{map[string][]string{}, map[string][]string{}, e.KeepsLists, e.path}
	for _, tool := range e.tools() {
		approved, err := digestsAt(root, append(slices.Clip(e.path), tool))
		if err != nil {
			return e, err
		}
		for _, digest := range e.Withdrawn[tool] {
			if slices.Contains(approved, digest) {
				pending.Withdrawn[tool] = append(pending.Withdrawn[tool], digest)
			}
		}
		approved = slices.DeleteFunc(approved,
			func(digest string) bool { return slices.Contains(e.Withdrawn[tool], digest) })
		for _, digest := range e.Added[tool] {
			if slices.Contains(approved, digest) {
				continue
			}
			if err := CheckRoom(e.nameOf(tool), len(approved)); err != nil {
				return e, err
			}
			approved, pending.Added[tool] = append(approved, digest), append(pending.Added[tool], digest)
		}
	}
	return pending, nil
}

var errLayout = errors.New("its layout cannot be edited without changing something else")

// verify makes sure that the new text means what the same edit of the tree means, changes no other object,
// and loses no comment.
func (e Edit) verify(text, edited []byte, namespace, name string) error {
	before, _ := parse(text)
	after, err := parse(edited)
	losesComment := len(e.Withdrawn) == 0 && bytes.Count(edited, []byte("#")) < bytes.Count(text, []byte("#"))
	if err != nil || len(after) != len(before) || losesComment {
		return errLayout
	}
	target, _ := pick(before, namespace, name)
	for i, object := range before {
		if object != target && !meanTheSame(object, after[i]) {
			return errors.New("the edit would change another object in the file too, " +
				"probably one that uses a YAML anchor of this MCPBackend")
		}
	}
	e.applyBelow(target, e.path)
	result := after[slices.Index(before, target)]
	isTemplate := result.Decode(new(any)) != nil
	rest, err := e.pendingIn(result)
	if isTemplate || !meanTheSame(target, result) || err != nil || len(rest.Added)+len(rest.Withdrawn) > 0 {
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
				"%s uses a YAML anchor in line %d, so an edit could apply elsewhere too; edit it by hand",
				strings.Join(path[:i+1], "."), node.Line)
		}
	}
	return digests, node.Decode(&digests)
}
