package expression

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/cel-go/interpreter"
)

// callOf has a text and a list, each of which alone would take that many bytes in JSON.
func callOf(t *testing.T, bytes int) interpreter.Activation {
	t.Helper()
	input, err := interpreter.NewActivation(map[string]any{ArgumentsVariable: map[string]any{
		"text": "/" + strings.Repeat("a", bytes-1), "list": slices.Repeat([]any{1}, bytes/2),
	}})
	if err != nil {
		t.Fatal(err)
	}
	return input
}

func TestACallWhoseCostIsNotTrackedStaysWithinTheLimit(t *testing.T) {
	const text, list = "arguments.text", "arguments.list"
	untracked := 0
	for _, condition := range []string{
		`isUnder(` + text + `, "/")`,
		`cleanPath(cleanPath(` + text + `)) == ` + text,
		text + `.startsWith(` + text + `) && ` + text + ` >= ` + text,
		list + ` == ` + list + ` && !(2 in ` + list + `)`,
		// The cost of each of these grows faster than its input.
		text + `.contains(` + text + `)`,
		list + `.all(n, !(2 in ` + list + `))`,
		`sets.contains(` + list + `, ` + list + `)`,
	} {
		for _, times := range []int{1, 20} {
			program, err := CompileCall(strings.Join(slices.Repeat([]string{condition}, times), " && "))
			if err != nil {
				t.Fatalf("%s: %v", condition, err)
			}
			if program.safeBytes == 0 {
				continue
			}
			untracked++
			if _, err := program.Evaluate(callOf(t, program.safeBytes-1)); err != nil {
				t.Errorf("%s, %d times, on %d bytes: %v", condition, times, program.safeBytes-1, err)
			}
		}
	}
	if untracked == 0 {
		t.Error("the cost of every expression is tracked")
	}
}

func TestTheCostOfALargeCallIsTracked(t *testing.T) {
	program, err := CompileCall(`isUnder(arguments.text, "/")`)
	if err != nil {
		t.Fatal(err)
	}
	for bytes, want := range map[int]error{100: nil, 4 << 20: ErrTooCostly} {
		if err := program.EvaluateCall(callOf(t, bytes), bytes); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", bytes, err, want)
		}
	}
}
