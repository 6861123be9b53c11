package export

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestSettling(t *testing.T) {
	const settle = 10 * time.Second
	start, state := time.Now(), &settler{}
	step := func(second int, admitted string) string {
		names, due := state.next(strings.Fields(admitted), start.Add(time.Duration(second)*time.Second), settle)
		state.wrote(names, due.IsZero())
		return strings.Join(names, " ")
	}
	for _, c := range []struct {
		second             int
		admitted, exported string
	}{
		{0, "a b", "a b"},   // the first list goes at once
		{1, "a b c", "a b"}, // an addition waits
		{5, "a c d", "a"},   // an exclusion does not, and another addition restarts the wait
		{14, "a c d", "a"},
		{15, "a c d", "a c d"},
		{16, "a c d e", "a c d"},
		{17, "a c d", "a c d"}, // what came and went is never written
	} {
		if got := step(c.second, c.admitted); got != c.exported {
			t.Errorf("second %d: exported %q, want %q", c.second, got, c.exported)
		}
	}

	admitted := "a c d"
	for second := 100; second <= 200; second += 5 {
		admitted += fmt.Sprint(" t", second)
		if got := step(second, admitted); (got == admitted) != (second == 200) {
			t.Errorf("with endless additions, second %d exports %q", second, got)
		}
	}
}

func TestToolsThatWaitedForARolloutGoWithItsLosses(t *testing.T) {
	state := &settler{}
	state.wrote([]string{"kept", "old"}, true)
	state.exempt(map[string]bool{"new": true, "refused": true})
	if names, due := state.next([]string{"kept", "late", "new"}, time.Now(), time.Minute); strings.Join(names,
		" ") != "kept new" || due.IsZero() {
		t.Errorf("exported %q, and the rest at %s", names, due)
	}
}
