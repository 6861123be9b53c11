package check

import (
	"bytes"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// repeatsNeeded is how many more listings on one connection must differ before a definition counts as unstable.
// A balancer may send each request to another replica, but two replicas cannot give three definitions.
func (input *Input) repeatsNeeded() int {
	if input.ReachesOnePod {
		return 1
	}
	return 2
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

// sighting is one text of the instructions, and when it was first listed.
type sighting struct {
	digest string
	since  time.Time
}

// unstableSightings is a first text and three changes, which releases hardly ever bring in three checks.
const unstableSightings = 4

// followInstructions warns of instructions that are new at each check. Those that hold the time of day are the same
// in a repeat, which comes within a second.
func (l *Listing) followInstructions(earlier []sighting, interval time.Duration, now time.Time) {
	i := slices.IndexFunc(l.Tools, func(item *rule.Tool) bool { return rule.KindOf(item.Name) == wire.Instructions })
	if i < 0 {
		return
	}
	item := l.Tools[i]
	l.Cache.instructions = withSighting(earlier, sighting{item.Digest, now}, interval)
	if len(l.Cache.instructions) == unstableSightings && !item.Has(rule.UnstableDefinition) {
		l.Tools[i] = item.With(rule.UnstableDefinition.At("/instructions", "This has been new at each recent check."))
	}
}

// withSighting returns the run of texts that have each lasted for only one check.
func withSighting(run []sighting, latest sighting, interval time.Duration) []sighting {
	if len(run) > 0 && latest.since.Sub(run[len(run)-1].since) < interval/2 {
		return run // it is the same check, or one that was asked for
	}
	if slices.ContainsFunc(run, func(s sighting) bool { return s.digest == latest.digest }) {
		return []sighting{latest}
	}
	return append(slices.Clone(run[max(len(run)+1-unstableSightings, 0):]), latest)
}
