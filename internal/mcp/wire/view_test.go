package wire

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzContentsHashAsTheirTextsDo(f *testing.F) {
	for _, seed := range []string{
		``, `plain`, `\"\\\/\b\f\n\r\t`, `\u003cp\u003E`, `\ud83d\ude00 \uD83D\uDE00\ud83d\ude00`, `é😀\\u0041\\\u0041`,
	} {
		for size := 1; size <= 13; size++ {
			f.Add(seed, size)
		}
	}
	f.Fuzz(func(t *testing.T, escaped string, size int) {
		var text string
		if json.Unmarshal([]byte(`"`+escaped+`"`), &text) != nil || slices.Contains([]rune(text), utf8.RuneError) {
			t.Skip()
		}
		contents := `[{"uri":"text", "t\u0065xt" : "` + escaped + `","_meta":{"text":"kept"}}]`
		var h ContentsHasher
		read := 0
		for piece := range slices.Chunk([]byte(contents+`,"after"`), max(size, 1)) {
			length, hasEnded := h.Scan(piece)
			read += length
			if hasEnded {
				break
			}
		}
		want := fmt.Sprintf(`[{"uri":"text", "t\u0065xt" : {"bytes":%d,"digest":"sha256:%x"},"_meta":{"text":"kept"}}]`,
			len(text), sha256.Sum256([]byte(text)))
		if string(h.Hashed) != want || read != len(contents) {
			t.Errorf("got %s after %d bytes, want %s", h.Hashed, read, want)
		}
	})
}

func TestInvalidEscapesDoNotHashAlike(t *testing.T) {
	seen := map[string]string{}
	for _, text := range []string{``, `\x41`, `\x42`, `A`, `\ud800`, `\ud801`, `\ufffd`, `\u00`} {
		hashed := string(HashContents([]byte(`[{"text":"` + text + `"}]`)))
		if other, isSeen := seen[hashed]; isSeen {
			t.Errorf("%s hashes like %s", text, other)
		}
		seen[hashed] = text
	}
}

func TestABlobHashesAsItsBytesDo(t *testing.T) {
	want := string(HashContents([]byte(`[{"text":"a file?"}]`)))
	for blob, isSame := range map[string]bool{`YSBmaWxlPw==`: true, `YSBm\naWxlPw`: true, `YSBmaWxlPw==!`: false, `a file?`: false} {
		got := string(HashContents([]byte(`[{"blob":"` + blob + `"}]`)))
		if (got == strings.Replace(want, "text", "blob", 1)) != isSame {
			t.Errorf("%s gives %s", blob, got)
		}
	}
}
