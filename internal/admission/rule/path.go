package rule

import (
	"maps"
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

func pathOf(steps ...string) *path { return (*path)(nil).child(steps...) }

func (p *path) child(steps ...string) *path {
	for _, step := range steps {
		p = &path{parent: p, step: step}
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

func sortedKeys(object map[string]any) []string {
	keys := slices.AppendSeq(make([]string, 0, len(object)), maps.Keys(object))
	slices.Sort(keys)
	return keys
}
