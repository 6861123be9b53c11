package jsonscan

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestCursorAgreesWithAPlainLoop(t *testing.T) {
	const alphabet = `/'#""\\{}[]|;+aaaa,,,,,,:::   ` + "\t\xac\xa2\xdb\xfd\xdc\xaf\x0f\x07"
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		text, skipped := make([]byte, random.IntN(700)), random.IntN(8)
		for i := range text {
			text[i] = alphabet[skipped+random.IntN(len(alphabet)-skipped)]
		}
		// A quote inside a word ends the walk, so most texts have few.
		for i := 1; i < len(text) && len(text)%4 > 0; i++ {
			if text[i] == '"' && text[i-1] != '\\' {
				text[i-1] = ','
			}
		}
		want, end := Cursor{Depth: 3}, 0
		for ; end < len(text) && want.Depth > 0 && !want.IsLost; end++ {
			switch b := text[end]; {
			case want.isEscaped:
				want.isEscaped = false
			case b == '"':
				want.IsLost = !want.InString && end > 0 && !strings.ContainsRune("{[,: \t", rune(text[end-1]))
				want.InString = !want.InString
			case want.InString:
				want.isEscaped = b == '\\'
			case b == '{', b == '[':
				want.Depth++
			case b == '}', b == ']':
				want.Depth--
			case b == '/', b == '#', b == '\'':
				want.IsLost = true
			}
		}
		got, at := Cursor{Depth: 3}, 0
		for at < len(text) && got.Depth > 0 && !got.IsLost {
			at += got.SkipNested(text[at:min(at+1+random.IntN(200), len(text))], 0)
		}
		want.InWord = got.InWord // only IsLost shows whether that is right
		if got != want || at != end {
			t.Fatalf("in %q, got %+v at %d, want %+v at %d", text, got, at, want, end)
		}
	}
}

func TestEveryByteIsClassifiedAtEveryPlace(t *testing.T) {
	for b := range 256 {
		for at := range blockBytes {
			block := [blockBytes]byte([]byte(strings.Repeat("a", blockBytes)))
			block[at] = byte(b)
			quotes, opening, closing, separators, foreign, backslashes := classify(&block)
			for class, got := range map[string]uint64{
				`"`: quotes, "{[": opening, "}]": closing, "{[,: \t\r\n": separators, "/#'": foreign, `\`: backslashes,
			} {
				if want := bitOf(strings.IndexByte(class, byte(b)) >= 0) << at; got != want {
					t.Fatalf("for %#x at %d, the mask of %q is %#x", b, at, class, got)
				}
			}
		}
	}
}

func BenchmarkCursor(b *testing.B) {
	const row = `{"id":12345,"title":"An item's name","tags":["a","bc"],"owner":{"name":"x","active":true}},`
	for name, text := range map[string][]byte{
		"structured": []byte(`{"rows":[` + strings.Repeat(row, 1000) + "0]}"),
		"in text":    fmt.Appendf(nil, `{"text":%q}`, strings.Repeat(row, 1000)),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				c := Cursor{Depth: 1}
				if c.SkipNested(text[1:], 0) != len(text)-1 {
					b.Fatal("the value ends early")
				}
			}
		})
	}
}
