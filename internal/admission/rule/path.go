package rule

import (
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// path is a place in a tool; nil is its root. Steps are linked, so that
// a huge key is not copied once for everything below it.
type path struct {
	parent *path
	step   string
}

func pathOf(steps ...string) *path { return (*path)(nil).below(steps...) }

// child has no loop, so that a path that is only there to be reported stays on the stack.
func (p *path) child(step string) *path { return &path{parent: p, step: step} }

func (p *path) below(steps ...string) *path {
	for _, step := range steps {
		p = p.child(step)
	}
	return p
}

func (p *path) steps() []string {
	var steps []string
	for ; p != nil; p = p.parent {
		steps = append(steps, p.step)
	}
	slices.Reverse(steps)
	return steps
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func (p *path) pointer() string {
	var out strings.Builder
	for _, step := range p.steps() {
		if out.Len() > MaxMessageBytes {
			break
		}
		out.WriteString("/" + pointerEscaper.Replace(safetext.Bound(step, MaxMessageBytes)))
	}
	return out.String()
}

// sortedKeys is small enough to be inlined, which leaves the keys of most objects on the caller's stack.
func sortedKeys(object map[string]any) []string {
	return appendSortedKeys(make([]string, 0, 16), object)
}

func appendSortedKeys(keys []string, object map[string]any) []string {
	if len(object) == 0 {
		return keys
	}
	keys = slices.Grow(keys, len(object))
	for key := range object {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}
