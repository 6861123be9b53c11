//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/admission/jsregexp"
)

// Inline flags and repeated group names are left out, since versions of Node.js differ on them.
var patternPieces = strings.Fields(
	`a b z 0 9 - , / é 😀 ^ $ . * + ? | ( ( ) ) ) (?: (?= (?! (?<= (?<! (?<n> (?<1> (?<\u0061> (?P<p> (?> (?# [ ] [^ [:alpha:] { } {1} {2,1} {1,} {,2} {1,3}
	\d \W \s \b \B \1 \2 \8 \k<n> \k \0 \01 \cA \c1 \x41 \x4 \u0041 \u004 \u{41} \u{110000} \u{} \uD83D\uDE00 \uD83D\uDE4F \uD83D \uDE00 \t \n \v \a \e \A \z \Q
	\p{L} \P{Lu} \pL \p{Letter} \p{letter} \p{gc=Nd} \p{Script=Greek} \p{scx=Hira} \p{Greek} \p{Emoji} \p{ASCII=Yes} \p{^L} \p{} \- \_ \/ \. \{ \} \[ \] \\ \" \é \`,
)

const judgeInNode = `
const patterns = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(patterns.map((p) => { try { new RegExp(p, "u"); return true; } catch { return false; } })));`

func TestPatternsAreJudgedAsNodeJudgesThem(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	var patterns []string
	for len(patterns) < 50_000 {
		var pattern string
		for range 1 + random.IntN(5) {
			pattern += patternPieces[random.IntN(len(patternPieces))]
		}
		pattern = strings.Replace(
			[]string{"%", "%", "[%]", "[%-z]", "[a-%]", "(?<n>%)"}[random.IntN(6)], "%", pattern, 1)
		if strings.Count(pattern, "(?<n>") < 2 && strings.Count(pattern, `(?<\u0061>`) < 2 {
			patterns = append(patterns, pattern)
		}
	}
	input, err := json.Marshal(patterns)
	must(t, err)
	node := exec.CommandContext(t.Context(), "node", "-e", judgeInNode)
	node.Stdin, node.Stderr = bytes.NewReader(input), t.Output()
	output, err := node.Output()
	must(t, err)
	var isValid []bool
	must(t, json.Unmarshal(output, &isValid))

	valid := 0
	for i, pattern := range patterns {
		if err := jsregexp.Check(pattern); (err == nil) != isValid[i] {
			t.Errorf("%s: Node.js accepts it: %t, but we say: %v", pattern, isValid[i], err)
		}
		if isValid[i] {
			valid++
		}
	}
	if valid < 5000 || len(patterns)-valid < 5000 {
		t.Errorf("%d of %d patterns are valid, so one kind is hardly tested", valid, len(patterns))
	}
}
