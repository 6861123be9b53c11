package policy

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

var floorRules = []*rule.Rule{
	rule.InvalidSchema, rule.SensitiveHeader, rule.HeaderNotEnforced, rule.HeaderUnverified,
	rule.LegacyProtocolAccepted, rule.HiddenToolUnchecked,
}

func drawRule(t *rapid.T) v1alpha1.RuleName {
	return v1alpha1.RuleName(rapid.SampledFrom(floorRules).Draw(t, "rule").Name)
}

func drawPolicySpec(t *rapid.T) v1alpha1.MCPPolicySpec {
	floor := v1alpha1.RuleFloor{
		Name: drawRule(t), Action: rapid.SampledFrom([]string{"Exclude", "Warn"}).Draw(t, "floor"),
	}
	source := rapid.SampledFrom([]string{"true", "tool.name != 'a'", "tool.name == 'c' || tool.title == ''"}).
		Draw(t, "expression")
	waiver := v1alpha1.Exception{
		Backend: "shop/orders", Tools: patterns{rapid.SampledFrom(patterns{"a", "b", "z"}).Draw(t, "waived")},
		Waives: []string{rapid.SampledFrom([]string{"v", string(floor.Name)}).Draw(t, "waives")},
	}
	return v1alpha1.MCPPolicySpec{
		NamespaceSelector: &metav1.LabelSelector{}, RequireApproval: rapid.IntRange(0, 3).Draw(t, "approval") == 0,
		Rules: []v1alpha1.RuleFloor{floor}, Validations: []v1alpha1.Validation{{Name: "v", Expression: source}},
		Exceptions: []v1alpha1.Exception{waiver},
	}
}

func drawBackend(t *rapid.T) *Policy {
	return policyWith(func(spec *v1alpha1.MCPBackendSpec) {
		spec.Approval.Digests = map[string]v1alpha1.DigestList{"a": {"a"}, "c": {"c"}}
		for range 4 {
			spec.Rules = append(spec.Rules, v1alpha1.RuleOverride{
				Name: drawRule(t), Action: rapid.SampledFrom([]string{"Warn", "Ignore"}).Draw(t, "action"),
			})
		}
	})
}

func drawEndpoint(t *rapid.T) Endpoint {
	var found Endpoint
	for _, name := range []string{"a", "b", "c"} {
		found.Tools = append(found.Tools,
			tool(name, name, rapid.SliceOfN(rapid.SampledFrom(floorRules[:4]), 0, 1).Draw(t, "findings")...))
	}
	if rapid.Bool().Draw(t, "server findings") {
		found.Findings, found.Hidden = []rule.Finding{rule.LegacyProtocolAccepted.At("", "problem")},
			[]Tool{tool("h", "h", rule.HiddenToolUnchecked)}
	}
	return found
}

// governed names the policies p0, p1 and so on, and evaluates them on the endpoint's tools.
func governed(p *Policy, found Endpoint, specs ...v1alpha1.MCPPolicySpec) *Policy {
	var policies []*Cluster
	for i, spec := range specs {
		policies = append(policies, Compile(&v1alpha1.MCPPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i)}, Spec: spec,
		}))
	}
	p = p.Under(policies, expression.Backend{Namespace: "shop", Name: "orders"}, time.Now())
	work := Evaluation{Definitions: func(t *rule.Tool) []byte { return fmt.Appendf(nil, `{"name":%q}`, t.Name) }}
	for _, tool := range found.Tools {
		work.Tools = append(work.Tools, &tool.Tool)
	}
	p.Known.Evaluations, _ = p.Evaluate(context.Background(), work)
	return p
}

func TestAuditForetellsEnforceToolForTool(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		backend, found, other, spec := drawBackend(t), drawEndpoint(t), drawPolicySpec(t), drawPolicySpec(t)
		without := Decide(governed(backend, found, other), observing(found))
		enforcing := governed(backend, found, other, spec)
		spec.Mode = v1alpha1.Audit
		auditing := governed(backend, found, other, spec)
		audited, enforced := Decide(auditing, observing(found)), Decide(enforcing, observing(found))

		if !slices.Equal(audited.ExportableNames(), without.ExportableNames()) {
			t.Fatalf("the audit changed a verdict: %+v", audited)
		}
		for i, tool := range audited.Tools {
			if want := tool.Admitted && !tool.Has(rule.PolicyAudit); enforced.Tools[i].Admitted != want {
				t.Fatalf("audited %+v, enforced %+v", tool, enforced.Tools[i])
			}
		}
		if would, does := auditing.Applied(audited)[1].ExcludedTools,
			enforcing.Applied(enforced)[1].ExcludedTools; would != does {
			t.Fatalf("the audit counts %d tools, and enforcement %d", would, does)
		}
		if tightened := Tighten(enforcing, audited); !slices.Equal(tightened.ExportableNames(),
			enforced.ExportableNames()) {
			t.Fatalf("without a check, enforcement admits %v", tightened.ExportableNames())
		}
	})
}

func TestTheStrictestPolicyWins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		backend, found, first, second := drawBackend(t), drawEndpoint(t), drawPolicySpec(t), drawPolicySpec(t)
		decide := func(specs ...v1alpha1.MCPPolicySpec) []Tool {
			return Decide(governed(backend, found, specs...), observing(found)).Tools
		}
		none, one, other := decide(), decide(first), decide(second)
		for i, both := range decide(first, second) {
			if both.Admitted != (none[i].Admitted && one[i].Admitted && other[i].Admitted) {
				t.Fatalf("%+v", both)
			}
		}
	})
}

func TestAPolicyWithAnInvalidSelectorSelectsAll(t *testing.T) {
	selector := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "env", Operator: "Is"}}}
	c := Compile(&v1alpha1.MCPPolicy{Spec: v1alpha1.MCPPolicySpec{NamespaceSelector: selector}})
	if c.Err == nil || c.In(nil) == nil {
		t.Errorf("got %v", c.Err)
	}
}

// afterEdit compiles a spec as it follows an earlier one, of which only the status remains.
func afterEdit(earlier, spec v1alpha1.MCPPolicySpec) *Cluster {
	status := v1alpha1.MCPPolicyStatus{LastCompiled: Compile(&v1alpha1.MCPPolicy{Spec: earlier}).LastCompiled()}
	return Compile(&v1alpha1.MCPPolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: spec, Status: status})
}

func TestATypoLiftsNothingAndAdmitsNothing(t *testing.T) {
	now := time.Now()
	spec := func(mode v1alpha1.PolicyMode, source string, expiry time.Duration) v1alpha1.MCPPolicySpec {
		return v1alpha1.MCPPolicySpec{
			NamespaceSelector: &metav1.LabelSelector{}, Mode: mode,
			MaxCatalogAge: &metav1.Duration{Duration: time.Hour},
			Rules:         []v1alpha1.RuleFloor{{Name: "SensitiveHeader", Action: "Exclude"}},
			Validations: []v1alpha1.Validation{
				{Name: "v", Expression: source}, {Name: "sound", Expression: "tool.name != 'unsound'"},
			},
			Exceptions: []v1alpha1.Exception{{
				Backend: "shop/orders", Tools: patterns{"waived*"}, Waives: []string{"v"},
				ExpiresAt: &metav1.Time{Time: now.Add(expiry)},
			}},
		}
	}
	const good = "!tool.name.endsWith('bad')"
	enforced, audited := spec(v1alpha1.Enforce, good, time.Hour), spec(v1alpha1.Audit, good, time.Hour)
	typo, expired := spec(v1alpha1.Enforce, "typo", time.Hour), spec(v1alpha1.Enforce, "typo", -time.Hour)
	approval := typo
	approval.RequireApproval = true
	for name, c := range map[string]struct {
		policy *Cluster
		want   string
	}{
		"a typo":                       {afterEdit(enforced, typo), "[fine waived waived_bad]"},
		"an exception expires":         {afterEdit(enforced, expired), "[fine waived]"},
		"approval":                     {afterEdit(enforced, approval), "[]"},
		"it was only audited":          {afterEdit(audited, typo), "[bad fine waived waived_bad]"},
		"no expression, and an expiry": {afterEdit(typo, expired), "[bad fine]"},
	} {
		p := policyWith(func(*v1alpha1.MCPBackendSpec) {})
		p = p.Under([]*Cluster{c.policy}, expression.Backend{Namespace: "shop", Name: "orders"}, now)
		found := Endpoint{Tools: []Tool{tool("floor", "floor", rule.SensitiveHeader)}}
		p.Known.Admitted = map[string]bool{"floor": true}
		for _, name := range []string{"bad", "fine", "new", "unsound", "waived", "waived_bad"} {
			found.Tools = append(found.Tools, tool(name, name))
			p.Known.Admitted[name] = name != "new"
		}
		work := Evaluation{Definitions: func(t *rule.Tool) []byte { return fmt.Appendf(nil, `{"name":%q}`, t.Name) }}
		for _, tool := range found.Tools {
			work.Tools = append(work.Tools, &tool.Tool)
		}
		p.Known.Evaluations, _ = p.Evaluate(t.Context(), work)
		_, hasAgeLimit := p.MaxCatalogAge()
		if got := fmt.Sprint(Decide(p, observing(found)).ExportableNames()); got != c.want || !hasAgeLimit {
			t.Errorf("%s: got %s, want %s; it has an age limit: %t", name, got, c.want, hasAgeLimit)
		}
	}
}

func TestAnInvalidSelectorMakesDemandsOnlyWhereTheLastValidOneSelects(t *testing.T) {
	prod := map[string]string{"env": "prod"}
	valid := v1alpha1.MCPPolicySpec{NamespaceSelector: &metav1.LabelSelector{MatchLabels: prod}, RequireApproval: true}
	invalid := valid
	invalid.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"env": "prod!"}}
	c := afterEdit(valid, invalid)
	if !c.In(prod).requireApproval || c.In(nil).requireApproval || c.In(nil).Err == nil {
		t.Errorf("got %+v, and elsewhere %+v", c.In(prod), c.In(nil))
	}
	if never := afterEdit(invalid, invalid).In(prod); never.requireApproval || never.Err == nil {
		t.Errorf("without a valid selector, got %+v", never)
	}
}
