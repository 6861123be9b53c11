package change

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

var pairs = flag.Int("pairs", 1000, "how many pairs of schemas to compare with the validator")

// refusedCall searches for a call with only declared arguments that was valid, and no longer is.
func (g generator) refusedCall(before, after *jsonschema.Schema, tries int) (call any, isFound bool) {
	for range tries {
		*g.tries = 300
		if call, ok := g.value([]*jsonschema.Schema{before}, 0); ok && after.Validate(call) != nil {
			return call, true
		}
	}
	return nil, false
}

func TestTheClassesAgreeWithAValidator(t *testing.T) {
	t.Parallel()
	counts := map[Class]int{}
	for seed := range uint64(*pairs) {
		g := generator{rand.New(rand.NewPCG(seed, 20)), seed%2 == 0, new(int)}
		tool := g.tool()
		before := encode(tool)
		g.edit(tool)
		after := encode(tool)
		earlier, beforeErr := compile(before)
		later, afterErr := compile(after)
		if beforeErr != nil || afterErr != nil {
			continue // a draft-07 tuple has lost its dialect
		}

		changes := Compare(before, after)
		claimsCall := slices.ContainsFunc(changes, func(c Change) bool {
			return c.Class == Breaking && !c.isLoss
		})
		switch {
		case claimsCall:
			counts[Breaking]++
			if _, isFound := g.refusedCall(earlier, later, 5000); !isFound {
				t.Errorf("seed %d: no call shows %s\n%s\n%s", seed, describe(changes), before, after)
			}
		case len(changes) > 0 && (changes[0].Class == Breaking || changes[0].Class == Unknown):
			counts[changes[0].Class]++
		default:
			counts[Compatible]++
			if call, isFound := g.refusedCall(earlier, later, 20); isFound {
				t.Errorf("seed %d: %s is refused after %s\n%s\n%s", seed, encode(call), describe(changes), before,
					after)
			}
		}
	}
	t.Log(counts)
	if total := *pairs; counts[Breaking] < total/10 || counts[Compatible] < total/4 || counts[Unknown] > total/10 {
		t.Errorf("of %d pairs, the classes are %v", total, counts)
	}
}

func describe(changes []Change) string {
	var lines []string
	for _, c := range changes {
		line := string(c.Class) + " " + c.Pointer + ": " + c.Message
		if c.EndsPin {
			line += " Ends the pin."
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
