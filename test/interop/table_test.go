//go:build interop

package interop

import (
	"cmp"
	"flag"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables of "+page)

const page = "README.md"

// pageMutex keeps parallel tests from overwriting each other's update.
var pageMutex sync.Mutex

// table is a part of the page that is measured, not written.
type table struct{ rows [][]string }

// newTable returns a table that is compared with the page once all subtests have filled in their rows.
func newTable(t *testing.T, name string, rows int, columns ...string) *table {
	measured := &table{rows: make([][]string, rows)}
	t.Cleanup(func() {
		if slices.ContainsFunc(measured.rows, func(row []string) bool { return row == nil }) {
			return // -run chose some rows, or a subtest has failed
		}
		var text strings.Builder
		for _, row := range slices.Concat(
			[][]string{columns, slices.Repeat([]string{"---"}, len(columns))}, measured.rows) {
			text.WriteString("| " + strings.Join(row, " | ") + " |\n")
		}
		wantOnPage(t, name, text.String())
	})
	return measured
}

func wantOnPage(t *testing.T, name, want string) {
	pageMutex.Lock()
	defer pageMutex.Unlock()
	text, err := os.ReadFile(page)
	must(t, err)
	start, end := "<!-- measured: "+name+" -->\n", "<!-- end -->"
	before, rest, _ := strings.Cut(string(text), start)
	got, after, found := strings.Cut(rest, end)
	switch {
	case !found:
		t.Errorf("%s has no place for the table %q", page, name)
	case *update:
		must(t, os.WriteFile(page, []byte(before+start+want+end+after), 0o644))
	case got != want:
		t.Errorf("%s is out of date; run make interop UPDATE=1. Measured:\n%s", page, want)
	}
}

// words keep the table narrow. The page explains them.
var words = map[string]string{
	"HeaderNotEnforced":            "**open**",
	"OrphanHeaderAccepted":         "**orphan**",
	"HonestHeaderRejected":         "**rejected**",
	"HeaderUnverified":             "**unverified**",
	"RequiredOrphanHeaderAccepted": "warned",
	"HiddenToolUnchecked":          "unchecked",
}

func verdictCell(findings []finding) string {
	return cell(findings, "ok", func(rule string) string { return cmp.Or(words[rule], rule) })
}

func rulesCell(findings []finding) string {
	return cell(findings, "none", func(rule string) string { return "`" + rule + "`" })
}

func cell(findings []finding, empty string, show func(rule string) string) string {
	var shown []string
	for _, f := range probed(findings) {
		shown = append(shown, show(f.Rule))
	}
	slices.Sort(shown)
	return cmp.Or(strings.Join(slices.Compact(shown), ", "), empty)
}
