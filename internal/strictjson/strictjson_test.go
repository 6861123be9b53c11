package strictjson

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// compare returns whether the text is valid, after it has made sure that jsontext thinks the same.
func compare(t *testing.T, text []byte) bool {
	t.Helper()
	err := Read(text, (*Reader).Skip)
	want := utf8.Valid(text) && jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(true))
	if (err == nil) != want {
		t.Fatalf("for %.300q the error is %v, and jsontext says that it is valid: %t", text, err, want)
	}
	return want
}

var samples = []string{
	`{"a":1,"b":{"a":[true,false,null,-0.5e+10,"x\n\u00e9\ud83d"],"c":{}},"\u0063":[[],[{}]]}`,
	` [ 0 , 10 , 1E5 , "a long string with a \" and a \\ in it, é—" , {"":0, "\/":1} ] `,
	`{"\ud800":1,"\ud800\udc00":2,"k\u0000":3,"k":4,"key with more than eight bytes":{"k":{"k":1}}}`,
}

func FuzzRead(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(func(t *testing.T, text []byte) { compare(t, text) })
}

func TestAgreesWithJSONTextOnDamagedSamples(t *testing.T) {
	const count, alphabet = 100_000, "\"\\{}[],:.-+eE019 \t\n\x00\x1f\x7f\xffabckutnf/"
	random, valid := rand.New(rand.NewPCG(1, 2)), 0
	for range count {
		text := samples[random.IntN(len(samples))]
		for range 1 + random.IntN(2) {
			at := random.IntN(len(text))
			inserted := alphabet[random.IntN(len(alphabet)):][:random.IntN(2)]
			text = text[:at] + inserted + text[at+random.IntN(2):]
		}
		if compare(t, []byte(text)) {
			valid++
		}
	}
	if valid < count/10 || valid > count*9/10 {
		t.Errorf("%d of %d texts are valid, so one side is hardly tested", valid, count)
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	var many strings.Builder
	for i := range 100 {
		fmt.Fprintf(&many, `"k%d":0,`, i)
	}
	for text, want := range map[string]error{
		`{"a":1,"\u0061":2}`:              ErrKeyTwice,
		`[{"a":{"b":1},"b":2,"a":3}]`:     ErrKeyTwice,
		"{" + many.String() + `"k50":0}`:  ErrKeyTwice,
		"{" + many.String() + `"k100":0}`: nil,
		`{} {}`:                           ErrSyntax,
		``:                                ErrSyntax,
		strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth):     nil,
		strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1): ErrTooDeep,
	} {
		compare(t, []byte(text))
		if err := Read([]byte(text), (*Reader).Skip); !errors.Is(err, want) {
			t.Errorf("for %.50q the error is %v, want %v", text, err, want)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	random, text := rand.New(rand.NewPCG(1, 2)), []byte("[")
	word := func() string { return "abcdefghij"[:2+random.IntN(8)] }
	for len(text) < 1e6 {
		text = fmt.Appendf(
			text,
			`{"id":%d,"title":"%s %s %s","created_at":"2026-03-01T10:00:00Z","tags":[%q,%q],`+
				`"owner":{"name":%q,"active":%t},"total":%.2f},`,
			random.IntN(1e6),
			word(),
			word(),
			word(),
			word(),
			word(),
			word(),
			random.IntN(2) == 0,
			1000*random.Float64(),
		)
	}
	text = append(text, "0]"...)
	for name, isValid := range map[string]func() bool{
		"strictjson": func() bool { return Read(text, (*Reader).Skip) == nil },
		"jsontext":   func() bool { return jsontext.Value(text).IsValid() },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if !isValid() {
					b.Fatal("the text is refused")
				}
			}
		})
	}
}
