package rule

import (
	"testing"
	"unicode"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

func TestShortcutMissesNoHiddenCharacter(t *testing.T) {
	for r := range rune(unicode.MaxRune + 1) {
		text := string(r) + "0" // the digit makes U+009D a command
		if kind, _ := hiddenCharacter(text, false); kind != "" && !mayHideText(canonical.Append(nil, text)) {
			t.Errorf("hiddenStarts lacks %U", r)
		}
	}
}
