// Package glob matches names against the patterns of a spec.
package glob

import "unicode/utf8"

// Match knows * and ?. Unlike path.Match, its * crosses a slash, so "delete_*" cannot be slipped past.
func Match(pattern, name string) bool {
	p, n := 0, 0
	star, resume := -1, 0
	for n < len(name) {
		_, width := utf8.DecodeRuneInString(name[n:])
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			if p == len(pattern) {
				return true
			}
			star, resume = p, n
		case p < len(pattern) && pattern[p] == '?':
			p, n = p+1, n+width
		case p+width <= len(pattern) && pattern[p:p+width] == name[n:n+width]:
			p, n = p+width, n+width
		case star >= 0:
			_, skipped := utf8.DecodeRuneInString(name[resume:])
			resume += skipped
			p, n = star, resume
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}
