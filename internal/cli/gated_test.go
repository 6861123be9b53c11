package cli

import (
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

func TestAGatedToolShowsItsFixOnce(t *testing.T) {
	for name, c := range map[string]struct{ message, fix, want string }{
		"a fix that has the separator": {
			"No. Fix: Write Fix: in it.", "Write Fix: in it.", "\n    No.\n    Fix: Write Fix: in it.\n",
		},
		"a status of an earlier release": {"No. Fix: Ask.", "", "\n    No. Fix: Ask.\n"},
	} {
		s := governedBackend()
		entry := &s.backend.Status.Replicas.GatedTools[0]
		entry.Message, entry.Fix = c.message, c.fix
		var out strings.Builder
		s.explainGatedTool(&report.Printer{Out: &out}, "refund")
		if !strings.HasSuffix(out.String(), c.want) {
			t.Errorf("%s: got\n%s", name, &out)
		}
	}
}
