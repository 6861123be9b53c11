package policy

import (
	"flag"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/glob"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // a command-line value still wins
	m.Run()
}

func tool(name, digest string, rules ...*rule.Rule) Tool {
	t := Tool{Tool: rule.Tool{Name: name, Digest: digest}}
	for _, r := range rules {
		t.Findings = append(t.Findings, r.At("", "problem"))
	}
	return t
}

func policyWith(edit func(*v1alpha1.MCPBackendSpec)) *Policy {
	spec := &v1alpha1.MCPBackendSpec{}
	edit(spec)
	spec.Default()
	return FromSpec(spec)
}

func observing(endpoints ...Endpoint) Observation { return Observation{Endpoints: endpoints} }

var defaults = policyWith(func(*v1alpha1.MCPBackendSpec) {})

type (
	patterns  = []v1alpha1.Pattern
	overrides = []v1alpha1.RuleOverride
)

func TestDecide(t *testing.T) {
	found := Endpoint{
		Tools: []Tool{
			tool("bad", "1", rule.InvalidHeaderName), tool("del/x", "2"), tool("ok", "3", rule.SensitiveHeader),
			tool("report", "4", rule.HeaderUnverified),
		},
		Hidden:   []Tool{tool("purge", "5", rule.HiddenToolUnchecked)},
		Findings: []rule.Finding{rule.RepeatedHeaderAccepted.At("", "problem")},
	}
	for name, c := range map[string]struct {
		spec v1alpha1.MCPBackendSpec
		want string
	}{
		"defaults": {v1alpha1.MCPBackendSpec{}, "del/x ok"},
		"exclude wins": {
			v1alpha1.MCPBackendSpec{
				Tools: v1alpha1.ToolFilter{Include: patterns{"d*", "o?"}, Exclude: patterns{"del*"}},
			}, "ok",
		},
		"locked rule": {
			v1alpha1.MCPBackendSpec{Rules: overrides{{Name: "InvalidHeaderName", Action: "Ignore"}}}, "del/x ok",
		},
		"warning made fatal": {
			v1alpha1.MCPBackendSpec{Rules: overrides{{Name: "SensitiveHeader", Action: "Exclude"}}}, "del/x",
		},
		"last match wins": {v1alpha1.MCPBackendSpec{Rules: overrides{
			{Name: "HeaderUnverified", Action: "Exclude"}, {
				Name: "HeaderUnverified", Action: "Warn", Tools: patterns{"r*"},
			}, {Name: "HeaderUnverified", Action: "Exclude", Tools: patterns{"x"}},
		}}, "del/x ok report"},
		"backend rule withholds all": {
			v1alpha1.MCPBackendSpec{Rules: overrides{{Name: "RepeatedHeaderAccepted", Action: "Exclude"}}}, "",
		},
		"backend rule for some tools": {
			v1alpha1.MCPBackendSpec{
				Rules: overrides{{Name: "RepeatedHeaderAccepted", Action: "Exclude", Tools: patterns{"ok"}}},
			}, "del/x",
		},
		"hidden tool withholds all": {
			v1alpha1.MCPBackendSpec{
				Rules: overrides{{Name: "HiddenToolUnchecked", Action: "Exclude", Tools: patterns{"purge"}}},
			}, "",
		},
		"approval is by name and digest, and excuses no fault": {v1alpha1.MCPBackendSpec{Approval: v1alpha1.Approval{
			Required: true, Digests: map[string]v1alpha1.DigestList{"ok": {"0", "3", "2"}, "bad": {"1"}},
		}}, "ok"},
	} {
		c.spec.Default()
		if got := strings.Join(Decide(FromSpec(&c.spec), observing(found)).ExportableNames(), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAToolMustPassOnEveryEndpointThatHasIt(t *testing.T) {
	enforced := func(t Tool, enforcement catalog.Enforcement) Tool {
		t.Enforcement = []catalog.Enforcement{enforcement}
		return t
	}
	one := Endpoint{
		Tools: []Tool{tool("both", "new"), enforced(tool("unchecked", "1"), catalog.Enforced), tool("z_first", "2")},
	}
	other := Endpoint{
		Tools: []Tool{
			tool("a_second", "3"), tool("both", "old"),
			enforced(tool("unchecked", "1", rule.HeaderNotEnforced), catalog.NotEnforced),
		},
		Findings: []rule.Finding{rule.RepeatedHeaderAccepted.At("", "problem")},
	}
	v := Decide(defaults, observing(one, other))
	got := fmt.Sprint(v.ExportableNames(), v.ByItem()[rule.ItemLabelled("both")].Digest,
		v.ByItem()[rule.ItemLabelled("unchecked")].Enforcement, len(v.Findings), one.Tools[1].Enforcement)
	if want := "[a_second both z_first]new[NotEnforced] 1 [Enforced]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPresumedFindingsExcludeButNeverWarn(t *testing.T) {
	found := observing(Endpoint{
		Tools: []Tool{tool("a", "1")}, Findings: []rule.Finding{rule.LegacyProtocolAccepted.Presume("problem")},
	})
	strict := policyWith(func(spec *v1alpha1.MCPBackendSpec) {
		spec.Rules = overrides{{Name: "LegacyProtocolAccepted", Action: "Exclude"}}
	})
	lax := Decide(defaults, found)
	if !lax.Tools[0].Admitted || lax.Findings[0].Action != rule.Ignore || Decide(strict, found).Tools[0].Admitted ||
		Tighten(strict, lax).Tools[0].Admitted {
		t.Errorf("got %+v", lax)
	}
}

func TestRestrictAndWithholdOnlyTakeAway(t *testing.T) {
	before := Decide(defaults, observing(Endpoint{
		Tools: []Tool{
			tool("breaks", "1"), tool("changes", "2"), tool("fixed", "3", rule.InvalidSchema), tool("goes", "4"),
		},
	}))
	after := Decide(defaults, observing(Endpoint{
		Tools: []Tool{
			tool("breaks", "5", rule.InvalidSchema), tool("changes", "6"), tool("fixed", "7"), tool("new", "8"),
		},
	}))
	restricted := Restrict(defaults, before, after)
	withheld := Withhold(defaults, before, Withholding{
		Finding: rule.CatalogTooLarge.At("", "problem"), Spared: map[string]bool{"2": true, "3": true},
	})
	got := fmt.Sprint(restricted.ExportableNames(), restricted.Tools[1].Digest, withheld.ExportableNames(),
		withheld.Tools[2].Cause().Rule)
	if want := "[changes goes]2[changes]InvalidSchema"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPatternsAgreeWithRegexps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			pattern := rapid.StringOfN(rapid.SampledFrom([]rune("aé/[*?")), 1, 5, -1).Draw(t, "pattern")
			name := rapid.StringOfN(rapid.SampledFrom([]rune("aé/[\n")), 0, 6, -1).Draw(t, "name")
			expression := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
			if want := regexp.MustCompile("(?s)^" + expression + "$").
				MatchString(name); glob.Match(pattern, name) != want {
				t.Fatalf("want %t", want)
			}
		}
	})
}

func TestTighteningAddsNothingAndLeavesNoTrace(t *testing.T) {
	names, rules := []string{"a", "b", "c"}, []*rule.Rule{
		rule.InvalidSchema, rule.SensitiveHeader, rule.LegacyProtocolAccepted,
	}
	specs := rapid.Custom(func(t *rapid.T) *Policy {
		return policyWith(func(spec *v1alpha1.MCPBackendSpec) {
			spec.Tools.Exclude = patterns{rapid.SampledFrom(patterns{"a", "b", "z"}).Draw(t, "exclude")}
			spec.Approval = v1alpha1.Approval{
				Required: rapid.Bool().Draw(t, "approval"),
				Digests:  map[string]v1alpha1.DigestList{"a": {"a"}, "c": {"c"}},
			}
			spec.Rules = overrides{
				{
					Name:   v1alpha1.RuleName(rapid.SampledFrom(rules).Draw(t, "rule").Name),
					Action: rapid.SampledFrom([]string{"Exclude", "Warn", "Ignore"}).Draw(t, "action"),
				},
			}
		})
	})
	rapid.Check(t, func(t *rapid.T) {
		found := Endpoint{Findings: []rule.Finding{rules[2].At("", "problem")}}
		for _, name := range names {
			found.Tools = append(found.Tools,
				tool(name, name, rapid.SliceOfN(rapid.SampledFrom(rules[:2]), 0, 1).Draw(t, "findings")...))
		}
		current := Decide(specs.Draw(t, "first"), observing(found))
		for _, spec := range rapid.SliceOfN(specs, 1, 4).Draw(t, "edits") {
			next, fresh := Tighten(spec, current), Decide(spec, observing(found))
			for i, tool := range next.Tools {
				if tool.Admitted != (current.Tools[i].Admitted && fresh.Tools[i].Admitted) ||
					tool.Admitted != (tool.Cause() == nil) {
					t.Fatalf("%+v", tool)
				}
			}
			current = next
			if !reflect.DeepEqual(
				Decide(spec, observing(Endpoint{Tools: current.Tools, Findings: current.Findings})), fresh) {
				t.Fatal("deciding again differs from deciding afresh")
			}
		}
	})
}

func TestChanges(t *testing.T) {
	before := Decide(defaults, observing(Endpoint{Tools: []Tool{
		tool("broken", "1"), tool("changed", "1"), tool("gone", "1"), tool("fixed", "1", rule.HeaderUnverified),
		tool("same", "1"), tool("worse", "1", rule.HeaderUnverified),
	}}))
	after := Decide(defaults, observing(Endpoint{Tools: []Tool{
		tool("broken", "2", rule.InvalidSchema), tool("changed", "2"), tool("fixed", "1"), tool("new", "1"),
		tool("same", "1"), tool("worse", "1", rule.HeaderNotEnforced),
	}}))
	describe := func(previous *Verdict) (all []string) {
		for _, c := range Changes(previous, after, metav1.Now()) {
			all = append(all, strings.TrimSpace(fmt.Sprint(c.Name, " ", c.Change, " ", c.Reason)))
		}
		return all
	}
	want := []string{
		"broken Changed", "broken Excluded InvalidSchema", "changed Changed", "fixed Readmitted", "new Added",
		"worse Excluded HeaderNotEnforced", "gone Removed",
	}
	if got := describe(&before); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := describe(nil); !slices.Equal(got, []string{want[1], want[5]}) || describe(&after) != nil {
		t.Errorf("a first listing gives %q, and an unchanged one %q", got, describe(&after))
	}
}
