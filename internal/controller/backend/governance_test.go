package backend_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// setPolicies replaces the cluster's policies, which are named p0, p1 and so on.
// Each is given as the members of a flow-style spec.
func (s *simulation) setPolicies(specs ...string) {
	s.Helper()
	s.policies = nil
	for i, spec := range specs {
		object := &v1alpha1.MCPPolicy{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i), UID: types.UID(spec)}}
		s.must(yaml.UnmarshalStrict([]byte("{namespaceSelector: {}, "+spec+"}"), &object.Spec))
		s.policies = append(s.policies, policy.Compile(object))
	}
}

func (s *simulation) govern(specs ...string) {
	s.Helper()
	s.setPolicies(specs...)
	s.run(time.Second)
}

func validating(expression string) string {
	return fmt.Sprintf("validations: [{name: v, expression: %q}]", expression)
}

var readOnlyOnly = validating("hints.readOnly")

func mixed() *mcptest.Mock {
	return serving(mcptest.ReadOnly(mcptest.Annotated("get")), mcptest.ReadOnly(mcptest.Plain("list", "")),
		mcptest.Annotated("put"))
}

func (s *simulation) requests() int { return len(s.server.Requests("")) }

func (s *simulation) setSuspend(suspend bool) {
	s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Suspend = suspend })
}

func TestStricterPoliciesSendNoRequestAndLooserOnesReadmit(t *testing.T) {
	simulate(t, mixed(), func(s *simulation) {
		s.settle("get list put")
		requests := s.requests()
		s.govern(readOnlyOnly)
		s.expectExcluded("put", "PolicyViolation", "MCPPolicy p0: The tool fails the validation v")
		s.govern(validating("hints.readOnly && tool.name != 'get'"))
		s.expectAdmitted("list")
		s.expect("status.policies", s.object.Status.Policies, "[{p0 Enforce false 2 0}]")
		s.govern(validating("hints.readOnly && tool.name != 'get'"), "requireApproval: true")
		s.expectExcluded("list", "NotApproved", "MCPPolicy p1")
		s.expect("requests", s.requests(), requests)

		s.govern(readOnlyOnly)
		s.expectAdmitted("get list")
		s.govern()
		s.expectAdmitted("get list put")
		s.expect("status.policies", s.object.Status.Policies, "[]")
	})
}

func TestADeniedToolIsNotProbedUntilItIsLetThrough(t *testing.T) {
	simulate(t, openOn("put", "get", "put"), func(s *simulation) {
		s.govern(validating("tool.name != 'put'"))
		s.settle("get")
		s.expect("calls", s.server.CallsTo("put"), 0)
		s.govern()
		s.expectExcluded("put", "HeaderNotEnforced", "")
		s.expectExports()
	})
}

func TestPolicyTightensInAnOutageAndAcrossARestart(t *testing.T) {
	for name, stop := range map[string]func(*simulation){
		"an outage":    func(s *simulation) { s.server.Set(mcptest.Status(503)) },
		"a suspension": func(s *simulation) { s.setSuspend(true) },
		"a hanging server": func(s *simulation) {
			s.server.Set(http.HandlerFunc(mcptest.Hang))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, mixed(), func(s *simulation) {
				s.settle("get list put")
				stop(s)
				s.run(10 * time.Minute)
				s.restart()
				s.govern(readOnlyOnly)
				s.expect("catalogs", s.catalogs, []string{"get list"})
				s.expectExports("get list")

				s.restart()
				s.run(time.Hour)
				s.govern()
				s.expect("catalogs", s.catalogs, []string{"get list"})
			})
		})
	}
}

func TestRestartUnderPoliciesWritesNothing(t *testing.T) {
	simulate(t, serving(mcptest.ReadOnly(mcptest.Annotated("get")), mcptest.Plain("put", ""),
		mcptest.BadAnnotation("bad")), func(s *simulation) {
		s.govern(readOnlyOnly+", maxCatalogAge: 20m", "mode: Audit, "+validating("tool.name == 'other'"))
		s.settle("get")
		time.Sleep(3 * time.Hour) // the manager is down
		s.restart()
		s.run(time.Minute)
		s.expectNoCatalogWrite()
		s.expect("status.policies", s.object.Status.Policies, "[{p0 Enforce false 2 0} {p1 Audit false 3 0}]")
		s.expect("Events", s.events, "[]")
	})
}

func TestExceptionExpiresOnTimeInAnOutage(t *testing.T) {
	simulate(t, mixed(), func(s *simulation) {
		expiry := time.Now().Add(time.Hour + 17*time.Second)
		s.govern(readOnlyOnly +
			fmt.Sprintf(", exceptions: [{backend: shop/orders, tools: ['p*'], waives: [v], reason: r, expiresAt: %q},"+
				"{backend: shop/other, waives: [v], reason: r}]", expiry.Format(time.RFC3339)))
		s.settle("get list put")
		s.setSuspend(true)
		s.run(time.Until(expiry) - time.Second)
		s.expectAdmitted("get list put")
		s.expect("the next step", s.step().Equal(expiry), true)
		s.run(2 * time.Second)
		s.expectAdmitted("get list")
	})
}

func TestMaxCatalogAge(t *testing.T) {
	for name, evade := range map[string]func(*simulation){
		"an outage":    func(s *simulation) { s.server.Set(mcptest.Status(503)) },
		"a suspension": func(s *simulation) { s.setSuspend(true) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, mixed(), func(s *simulation) {
				s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Interval.Duration = 24 * time.Hour })
				s.settle("get list put")
				s.run(10 * time.Hour)
				s.govern("maxCatalogAge: 1h", "mode: Audit, maxCatalogAge: 40m")
				s.run(5 * time.Hour)
				s.expectNoCatalogWrite()
				s.expect("the warning", s.object.Status.Warnings[0].Message,
					"MCPPolicy p0: The policy's maxCatalogAge lowers spec.interval from 24h0m0s to 30m0s. "+
						"Fix: Set the field to 30m0s or less.")

				s.poll()
				evade(s)
				s.run(59 * time.Minute)
				s.expectAdmitted("get list put")
				s.expect("status.policies", s.object.Status.Policies, "[{p0 Enforce false 0 0} {p1 Audit false 3 0}]")
				s.run(time.Minute + time.Second)
				s.expectExcluded("list", "CatalogExpired",
					"MCPPolicy p0: The last successful check is older than maxCatalogAge (1h0m0s).")
				s.expectExports("")

				s.server.Set(mixed())
				s.setSuspend(false)
				s.run(time.Minute)
				s.expectAdmitted("get list put")
				s.expect("status.policies", s.object.Status.Policies, "[{p0 Enforce false 0 0} {p1 Audit false 0 0}]")
			})
		})
	}
}

func TestEditsThatKeepEveryCheckFromEndingDoNotKeepACatalog(t *testing.T) {
	simulate(t, mixed(), func(s *simulation) {
		s.govern("maxCatalogAge: 1h")
		s.settle("get list put")
		s.server.Set(delayed(20*time.Second, mixed()))
		for range 61 * 6 {
			s.edit(func(*v1alpha1.MCPBackendSpec) {})
			s.run(10 * time.Second)
		}
		s.expectAdmitted("")
	})
}

func TestBrokenPolicyNeitherEmptiesNorOpens(t *testing.T) {
	simulate(t, mixed(), func(s *simulation) {
		s.govern(readOnlyOnly)
		s.settle("get list")
		s.govern(validating("hints.readonly"))
		s.restart()
		s.run(time.Hour)
		s.expectAdmitted("get list")
		s.expectExcluded("put", "PolicyNotReady", "does not compile")

		s.server.Set(serving(mcptest.ReadOnly(mcptest.Annotated("get")),
			mcptest.ReadOnly(mcptest.Plain("list", "changed")), mcptest.ReadOnly(mcptest.Plain("new", ""))))
		s.run(10 * time.Minute)
		s.expectAdmitted("get")
		s.govern(readOnlyOnly)
		s.expectAdmitted("get list new")
	})
}

func TestFloorsOverruleOverridesAndDisabledProbes(t *testing.T) {
	simulate(t, openOn("b", "a", "b"), func(s *simulation) {
		s.edit(func(spec *v1alpha1.MCPBackendSpec) {
			spec.Rules = []v1alpha1.RuleOverride{
				{Name: "HeaderNotEnforced", Action: "Ignore"}, {Name: "HeaderUnverified", Action: "Ignore"}, {
					Name: "OrphanHeaderAccepted", Action: "Ignore",
				},
			}
		})
		s.settle("a b")
		const floor = "rules: [{name: HeaderNotEnforced, action: Exclude}]"
		s.govern(floor)
		s.expectExcluded("b", "HeaderNotEnforced", "MCPPolicy p0: ")
		s.expect("the warning", s.object.Status.Warnings[0].Reason, "OverrideOverruled")

		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Probes.Enabled = new(false) })
		s.run(time.Hour)
		s.expectExports("a", "")
		s.govern(floor + ", exceptions: [{backend: shop/orders, tools: [a], waives: [HeaderNotEnforced], reason: r}]")
		s.expectAdmitted("a")
	})
}

func TestUnconfirmedCatalogIsEmptiedOnlyUnderEnforcement(t *testing.T) {
	for spec, want := range map[string]string{
		"mode: Audit": "get list put", "mode: Enforce": "", validating("typo"): "",
	} {
		simulate(t, mixed(), func(s *simulation) {
			s.settle("get list put")
			s.server.Set(mcptest.Status(503))
			s.restoreFromBackup()
			s.govern(spec)
			s.expectAdmitted(want)
			s.expect("the export keeps get", !s.state.Allowance(s.policy(), time.Now()).Refuses("get"), want != "")

			calls := s.calls()
			s.server.Set(mixed())
			s.govern("mode: Enforce")
			s.run(2 * time.Minute)
			s.expectAdmitted("get list put")
			s.expect("all is probed again", s.calls() > calls, true)
		})
	}
}

func TestGateFollowsThePolicy(t *testing.T) {
	simulatePods(t, annotated("a", "b"), "a b", func(s *simulation) {
		s.govern(validating("!has(tool.description)"))
		described := serving(mcptest.Annotated("a"), mcptest.Described(mcptest.Annotated("b"), "new"))
		s.addPod("v2-a", described, true)
		s.run(time.Minute)
		s.expectGate("v2-a", "PolicyViolation")

		s.govern(validating("tool.?description.orValue('') != 'other'"))
		s.run(10 * time.Second)
		s.expectGate("v2-a", "open")
		s.expect("b was probed on the new pod", s.pods["v2-a"].CallsTo("b") > 0, true)
		s.expectExports()
	})
}

func TestCostlyPolicyIsSpreadOverStepsAndDelaysNoOther(t *testing.T) {
	var tools []string
	for _, name := range numbered(100) {
		tools = append(tools, mcptest.Plain(name, ""))
	}
	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	costly := validating(
		fmt.Sprintf("%[1]s.all(a, %[1]s.all(b, %[1]s.all(c, a+b+c >= 0))) && tool.name != 't098'", ten))
	simulate(t, serving(tools...), func(s *simulation) {
		s.run(time.Minute)
		s.catalogs = nil
		requests := s.requests()
		s.govern(costly, validating("tool.name != 't099'"))
		s.expect("catalogs", s.catalogs, []string{strings.Join(numbered(99), " "), strings.Join(numbered(98), " ")})
		s.expect("requests", s.requests(), requests)
	})
}

func TestCatalogWithoutDefinitionsIsJudgedByAListingOrElseWithheld(t *testing.T) {
	var tools []string
	noise := mcptest.Noise()
	for _, name := range numbered(12) {
		tools = append(tools, mcptest.Plain(name, noise(200_000)))
	}
	all, allButOne := strings.Join(numbered(12), " "), strings.Join(numbered(11), " ")
	simulate(t, serving(tools...), func(s *simulation) {
		s.run(time.Second)
		s.expect("size", s.published.Size, store.WithoutDefinitions)
		s.govern(validating("tool.name != 't011'"))
		s.restart()
		s.run(time.Second)
		s.run(3 * time.Minute)
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.URL += "/" })
		s.run(time.Second)
		s.expect("catalogs", s.catalogs, []string{all, allButOne})

		s.setSuspend(true)
		s.restart()
		s.govern(validating("tool.name != 't010'"))
		s.expectAdmitted("")
		s.expectExcluded("t010", "PolicyNotReady", "needs the tool's definition")
	})
}

func TestBrokenPolicyLetsToolsReturnAfterAnOutage(t *testing.T) {
	simulate(t, mixed(), func(s *simulation) {
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.StaleAfter = spec.Interval.DeepCopy() })
		s.settle("get list put")
		s.govern(validating("typo"))
		s.server.Set(mcptest.Status(503))
		s.run(20 * time.Minute)
		s.restart()
		s.server.Set(mixed())
		s.run(time.Hour)
		s.expectExports("", "get list put")
	})
}

func TestAuditedAgeSparesAHealthyBackendWithALongInterval(t *testing.T) {
	simulate(t, mixed(), func(s *simulation) {
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Interval.Duration = 6 * time.Hour })
		s.govern("maxCatalogAge: 2h, mode: Audit")
		s.run(3 * time.Hour)
		s.expect("status.policies", s.object.Status.Policies, "[{p0 Audit false 0 0}]")
	})
}

func TestPolicyThatArrivesDuringAListing(t *testing.T) {
	simulate(t, mixed(), func(s *simulation) {
		s.settle("get list put")
		s.restoreFromBackup()
		s.server.Set(delayed(2*time.Second, mixed()))
		s.run(time.Second)
		s.govern(readOnlyOnly)
		s.server.Set(mixed())
		s.run(time.Minute)
		s.expectAdmitted("get list")
	})
}
