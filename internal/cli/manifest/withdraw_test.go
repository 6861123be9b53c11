package manifest

import (
	"strings"
	"testing"
)

func approve(text []byte, namespace, tool, digest string) ([]byte, error) {
	return Edit{Added: map[string][]string{tool: {digest}}}.Apply(text, namespace, "orders")
}

func withdraw(text []byte, namespace, name, tool, digest string, isPatch bool) ([]byte, error) {
	return Edit{Withdrawn: map[string][]string{tool: {digest}}, KeepsLists: isPatch}.Apply(text, namespace, name)
}

func TestOneEditAddsAndWithdrawsInSeveralLists(t *testing.T) {
	const start = "apiVersion: mcpadmit.dev/v1alpha1\nkind: MCPBackend\nmetadata: {name: b}\nspec:\n  approval:\n    digests:\n"
	edit := Edit{
		Added:     map[string][]string{"a": {"new"}, "b": {"new"}, "z": {"new"}},
		Withdrawn: map[string][]string{"b": {"old"}, "gone": {"old"}, "z": {"old"}},
	}
	got, err := edit.Apply(
		[]byte(start+"      b: [old]\n      gone:\n      - old\n      z:\n      - kept\n      - old\n"), "", "b")
	want := start + "      b: [\"new\"]\n      z:\n      - kept\n      - \"new\"\n      a:\n        - \"new\"\n"
	if err != nil || string(got) != want {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestWithdrawChangesOnlyItsLines(t *testing.T) {
	const start = "apiVersion: mcpadmit.dev/v1alpha1\nkind: MCPBackend\nmetadata: {name: b}\nspec:\n  approval:"
	const end = "  # last\n  suspend: true\n"
	for _, c := range []struct {
		before, after string
		isPatch       bool
	}{
		{before: "\n    digests:\n      t:\n      - one # old\n      # kept\n      - two\n", after: "\n    digests:\n      t:\n      # kept\n      - two\n"},
		{before: "\n    digests:\n      t:\n      - one\n      u: [one]\n", after: "\n    digests:\n      u: [one]\n"},
		{before: "\n    digests: # why\n      t:\n      - one\n      - one\n", after: "\n    digests: {} # why\n"},
		{before: "\n    digests:\n      # kept\n      t:\n      - one\n", after: "\n    digests: {}\n      # kept\n"},
		{before: "\n    digests:\n      t:\n      -\n        one\n      - two\n", after: "\n    digests:\n      t:\n      - two\n"},
		{before: "\n    digests:\n      t: [one, two]\n", after: "\n    digests:\n      t: [two]\n"},
		{before: "\n    digests:\n      t: [ # why\n        one, two\n      ]\n", after: "\n    digests:\n      t: [two] # why\n"},
		{before: " {required: true, digests: {t: [one]}}\n", after: " {required: true, digests: {}}\n"},
		{before: "\n    digests:\n      t:\n      - one\n", after: "\n    digests:\n      t: []\n", isPatch: true},
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			text := strings.ReplaceAll(start+c.before+end, "\n", newline)
			want := strings.ReplaceAll(start+c.after+end, "\n", newline)
			if got, err := withdraw([]byte(text), "", "b", "t", "one", c.isPatch); err != nil || string(got) != want {
				t.Errorf("got %q, %v\nwant %q", got, err, want)
			}
		}
	}
	aliased := start + "\n    digests:\n      t: &list [one]\n      u: *list\n"
	if _, err := withdraw([]byte(aliased), "", "b", "t", "one", false); err == nil {
		t.Error("a list that another tool uses was edited")
	}
}
