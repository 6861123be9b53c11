package guardobjects

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func TestEveryBackendGetsAValidNameOfItsOwn(t *testing.T) {
	long := strings.Repeat("a", 57)
	taken := map[string]bool{}
	for _, backend := range []string{"a-b", "a.b", "1a", "mcp-1a", long, long + "b", long + "c", strings.Repeat("a.", 122) + "a"} {
		name := Name(backend)
		if problems := validation.IsDNS1035Label(name); len(problems) > 0 || taken[name] {
			t.Errorf("%s gets %s: %v", backend, name, problems)
		}
		taken[name] = true
	}
	// Callers have these in their URLs, so they must never change.
	if got := Name(long) + " " + Name("a.b"); got != long+"-guard a-b-2e7336dc-guard" {
		t.Errorf("got %s", got)
	}
}

func TestTheUpstreamStaysOneArgumentWithoutItsQuery(t *testing.T) {
	guard := Guard{
		Backend:  types.NamespacedName{Namespace: "shop", Name: "orders"},
		Upstream: v1alpha1.GuardUpstream{URL: "https://mcp.example/$(HTTPS_PROXY)?key=1#a"},
		Spec:     v1alpha1.Guard{OAuthPaths: []string{}},
	}
	args := guard.args(Settings{AllowedRanges: func(namespace string) []string { return []string{namespace, "b"} }})
	got := fmt.Sprint(args[1], args[6:], guard.URL())
	const want = "--upstream=https://mcp.example/$$%28HTTPS_PROXY%29[--oauth-paths= --check-addresses --allow-cidr=shop,b]" +
		"http://orders-guard.shop.svc:8000/$(HTTPS_PROXY)?key=1"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestAMisspeltSettingIsRefused(t *testing.T) {
	if _, err := ParseSettings(`{"resource":{}}`); err == nil || !strings.Contains(err.Error(), `"resource"`) {
		t.Errorf("got %v", err)
	}
}
