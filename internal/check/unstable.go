package check

import (
	"bytes"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// repeatsNeeded is how many more listings on one connection must differ before a definition counts as unstable.
// A balancer may send each request to another replica, but two replicas cannot give three definitions.
func (input *Input) repeatsNeeded() int {
	if input.ReachesOnePod {
		return 1
	}
	return 2
}

// contentPause lets a clock in the instructions move on. The CLI always repeats, and so does without.
func (input *Input) contentPause() time.Duration {
	if input.alwaysRepeats {
		return 0
	}
	return min(time.Second, input.Spec.Timeout.Duration/10)
}

// shouldRepeat asks for another listing while each one has differed from the one before it.
// The operator's first listing of a backend has nothing before it, and costs a single request.
func (input *Input) shouldRepeat(listed [][]byte, repeats [][][]byte) bool {
	switch len(repeats) {
	case 0:
		isNew := func(raw []byte) bool { return !input.Cache.has(raw) }
		return input.alwaysRepeats || len(input.Cache.tools) > 0 && slices.ContainsFunc(listed, isNew)
	case input.repeatsNeeded():
		return false
	}
	return !slices.EqualFunc(listed, repeats[0], bytes.Equal)
}

// markUnstable gives a warning to each tool whose definition was another one in every listing.
func (l *Listing) markUnstable(in *inspector, rules staticRules, repeats [][][]byte, needed int) {
	if len(repeats) < needed {
		return
	}
	definitions := map[string][][]byte{}
	for _, repeat := range repeats {
		for _, raw := range repeat {
			if in.ctx.Err() == nil && !in.next.has(raw) {
				tool, definition := inspectInTurn(raw, rules, in.secrets)
				definitions[tool.Name] = append(definitions[tool.Name], definition)
			}
		}
	}
	for i, tool := range l.Tools {
		others := definitions[tool.Name]
		if len(others) != needed || tool.Has(rule.DuplicateToolName) {
			continue
		}
		if pointer, differ := allDiffer(append(others, in.definition(tool))); differ {
			l.Tools[i] = tool.With(rule.UnstableDefinition.At(pointer,
				"This differs in each listing on one connection."))
		}
	}
}

// allDiffer reports whether no two definitions are the same, and gives a place at which two of them differ.
func allDiffer(definitions [][]byte) (pointer string, differ bool) {
	for i, a := range definitions {
		for _, b := range definitions[:i] {
			pointer, differ = rule.FirstDifference(a, b)
			if !differ {
				return "", false
			}
		}
	}
	return pointer, differ
}
