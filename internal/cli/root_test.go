package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestInputOverTheLimitIsNeverCutShort(t *testing.T) {
	for name, input := range map[string]string{
		"plain":             strings.Repeat(" ", maxFileBytes+1),
		"UTF-8 with a mark": "\xEF\xBB\xBF" + strings.Repeat(" ", maxFileBytes),
		"UTF-16":            "\xFF\xFE" + strings.Repeat(" \x00", maxFileBytes/2),
	} {
		cmd := &cobra.Command{}
		cmd.SetIn(strings.NewReader(input))
		if text, err := readText(cmd, "-"); err == nil || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("%s: read %d bytes, %v", name, len(text), err)
		}
	}
}
