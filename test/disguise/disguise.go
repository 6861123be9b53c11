// Package disguise makes JSON-RPC bodies that two parsers might read differently.
// Tests compare the guard's reader with the SDKs on them.
package disguise

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Bodies returns the same bodies on every run. Each is a message or a batch with a few tricks in it, or with none.
func Bodies(count int) [][]byte {
	w := writer{rand.New(rand.NewPCG(1, 2))}
	bodies := make([][]byte, count)
	for i := range bodies {
		bodies[i] = []byte(w.body())
	}
	return bodies
}

type writer struct{ *rand.Rand }

func (w writer) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w writer) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w writer) body() string {
	body := w.message()
	if w.oneIn(8) {
		body = "[" + body + "," + w.message() + "]"
	}
	if w.oneIn(12) {
		at := []int{0, len(body), w.IntN(len(body))}[w.IntN(3)]
		body = body[:at] +
			w.pick("\uFEFF", "\x00", "\xff", "\u00a0", "\n", "/**/", ",", `\`, `"`, "}", "]", w.message()) + body[at:]
	}
	return body
}

func (w writer) message() string {
	return w.object(
		member{"jsonrpc", func() string { return w.text("2.0") }},
		member{"id", func() string { return w.pick("1", "2", `"a"`, `"b"`, "-3", "1e2", "1.5", "null") }},
		member{
			"method", func() string {
				return w.text(w.pick("tools/call", "tools/call", "tools/call", "tools/list", "ping"))
			},
		},
		member{"params", w.params},
	)
}

func (w writer) params() string {
	return w.object(member{"name", func() string { return w.text(w.pick("read", "delete", "größe", "😀")) }},
		member{"arguments", w.arguments})
}

func (w writer) arguments() string {
	return w.object(
		member{"region", func() string { return w.text(w.pick("north", "south")) }},
		member{
			"shard", func() string { return w.pick("7", "7.0", "70e-1", "-0", "true", "null", `[{"name":"delete"}]`) },
		},
	)
}

type member struct {
	key   string
	value func() string
}

func (w writer) object(members ...member) string {
	var written []string
	for _, m := range members {
		pair := func(key string) string { return key + w.pick(":", ":", " :\t", "\r\n:") + m.value() }
		switch w.IntN(50) {
		case 0: // left out
		case 1:
			written = append(written, pair(w.text(m.key)), pair(w.text(m.key)))
		case 2:
			written = append(written, pair(w.text(m.key)), pair(`"`+w.lookalike(m.key)+`"`))
		case 3:
			written = append(written,
				w.text(w.pick("__proto__", "constructor", "_meta", "result"))+":{"+pair(w.text(m.key))+"}")
		case 4:
			value := m.value()
			written = append(written, w.text(m.key)+":"+w.pick("null", "0", "["+value+"]", fmt.Sprintf("%q", value)))
		default:
			written = append(written, pair(w.text(m.key)))
		}
	}
	w.Shuffle(len(written), func(i, j int) { written[i], written[j] = written[j], written[i] })
	return "{" + strings.Join(written, ",") + "}"
}

// text is mostly the plain string, and otherwise one with an escape or one that only looks like it.
func (w writer) text(plain string) string {
	switch w.IntN(50) {
	case 0, 1, 2:
		letters := []rune(plain)
		at := w.IntN(len(letters))
		plain = string(slices.Concat(letters[:at], []rune(fmt.Sprintf(`\u%04x`, letters[at])), letters[at+1:]))
	case 3:
		plain = strings.ReplaceAll(plain, "/", `\/`)
	case 4:
		plain = w.lookalike(plain)
	}
	return `"` + plain + `"`
}

func (w writer) lookalike(plain string) string {
	return w.pick(strings.ToUpper(plain), strings.ReplaceAll(plain, "s", "ſ"), " "+plain,
		plain+w.pick(`\u0000`, `\ud800`, `\udc00\ud800`, "\uFFFD", "\u200b", "_", "\xc0\xaf"))
}
