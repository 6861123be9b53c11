package check

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestTimeoutCoversAllPagesButNoWaitForMemory(t *testing.T) {
	for pageTakes, wantTimeout := range map[time.Duration]bool{14 * time.Second: false, 16 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			b := newBackend(t, &mcptest.Mock{Page: func(cursor *string) string {
				time.Sleep(pageTakes)
				if cursor == nil {
					return `{"tools":[` + mcptest.Plain("a", strings.Repeat("x", 200_000)) + `],"nextCursor":"b"}`
				}
				return `{"tools":[]}`
			}})
			reserved := 0
			b.input.Reserve = func(_ context.Context, bytes int) error {
				reserved += bytes
				time.Sleep(time.Hour)
				return nil
			}
			_, _, err := List(t.Context(), b.input)
			if reserved < 200_000 || wantTimeout != failure.Is(err, failure.Timeout) || !wantTimeout && err != nil {
				t.Errorf("pages that take %s: %d bytes reserved, %v", pageTakes, reserved, err)
			}
		})
	}
}

func TestCachedToolIsJudgedAgainForNewCredentials(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const secret = "0123456789abcdef0123"
		b := newBackend(t, &mcptest.Mock{Tools: []string{mcptest.Plain("a", "uses "+secret)}})
		listing, _, err := List(t.Context(), b.input)
		if err != nil {
			t.Fatal(err)
		}
		b.input.Cache, b.input.Client = listing.Cache, b.client(http.Header{"X-Key": {secret}})
		b.input.Spec.Rules = []v1alpha1.RuleOverride{{Name: "CredentialEchoed", Action: "Warn"}}
		b.expect("+a:CredentialEchoed")
		if definition := string(b.last.Definition(&b.last.Verdict.Tools[0].Tool)); !strings.Contains(definition,
			"uses [redacted]") {
			t.Errorf("would publish %s", definition)
		}
	})
}

func TestUnstableDefinitionNamesItsPlace(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		var listings atomic.Int64
		b := newBackend(t, &mcptest.Mock{Page: func(*string) string {
			n := listings.Add(1)
			required := []string{`["a","b"]`, `["b","a"]`}[n%2]
			return `{"tools":[` + mcptest.Plain("counts", fmt.Sprint(n)) + "," +
				mcptest.Plain("two_replicas", fmt.Sprint(n%2)) +
				`,{"name":"shuffles","inputSchema":{"type":"object","required":` + required + `}}]}`
		}})
		b.expect("+counts:UnstableDefinition +shuffles +two_replicas")
		if got := b.last.Verdict.Tools[0].Findings[0].Pointer; got != "/description" {
			t.Errorf("the place is %s", got)
		}
	})
}
