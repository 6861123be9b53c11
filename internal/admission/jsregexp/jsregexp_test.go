package jsregexp

import (
	"strings"
	"testing"
)

// The interop suite compares thousands of generated patterns with Node.js.
// These need no Node.js, or differ between its versions.
func TestCheck(t *testing.T) {
	for _, pattern := range []string{
		``, `[\uD83D\uDE00-\uD83D\uDE4F]`, `^\{.*\}$`, `\p{L}+`, `\p{scx=Hira}`, `[^]`, `[]`, `[\w-]`, `[--a]`,
		`\k<é>(?<\u00e9>a)`, `\2(a)(b)`, `a{2,}?`, `\u{0000000041}`, `(?<!a)\/`,
	} {
		if err := Check(pattern); err != nil {
			t.Errorf("%s: %v", pattern, err)
		}
	}
	for _, pattern := range []string{
		`^\{.*}$`, `\pL+`, `\p{Greek}`, `\_`, `\-`, `a{,2}`, `a{2,1}`, `[\w-.]`, `[z-a]`, `\1`, `\k<a>`, `\01`,
		`(?=a)*`, `a**`, `\u{110000}`, `(?P<a>b)`, `(?<1>a)`, `a\`, `(?<a`,
		`(?i)a`, `(?i:a)`, `(?<a>b)|(?<a>c)`, strings.Repeat("(", 200_000), strings.Repeat("()", 40_000),
	} {
		if Check(pattern) == nil {
			t.Errorf("%.40s passed", pattern)
		}
	}
}
