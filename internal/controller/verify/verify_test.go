package verify_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/verify"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// simulation is one backend with one gateway, on a clock of its own.
type simulation struct {
	*testing.T
	now     time.Time
	object  v1alpha1.MCPBackend
	backend backend.State
	state   verify.State
	claims  verify.Claims
	// described holds the descriptions that the gateway gives, by name.
	described map[string]string
	// The gateway answers with failure if it is set, and else with serves.
	serves  []string
	failure *failure.Error
	// isUnfiltered, if set, tells whether a listing reaches a replica that also serves drop.
	isUnfiltered func() bool
	listings     int
	// reasons lists each change of the gateway's reason.
	reasons []string
}

// simulate starts with a catalog that admits get and put, and excludes drop.
func simulate(t *testing.T, serves ...string) *simulation {
	s := &simulation{T: t, now: time.Unix(1e9, 0), serves: serves}
	s.object.Spec.Verify = []v1alpha1.Verification{{URL: "http://127.0.0.1/mcp", ToolPrefix: "o_"}}
	s.object.Spec.Default()
	s.backend.Report.FirstSuccess = s.now
	s.publish([]string{"get", "put", "drop"}, "drop")
	return s
}

func (s *simulation) publish(names []string, excluded ...v1alpha1.Pattern) {
	spec, listed := s.object.Spec.DeepCopy(), &mcpclient.Listing{}
	spec.Tools.Exclude = excluded
	for _, name := range names {
		listed.Tools = append(listed.Tools, []byte(mcptest.Plain(name, "")))
	}
	checked := check.Static(check.Input{Spec: spec}, listed)
	s.backend.Wanted.Catalog, _ = store.Encode(catalog.Backend{Namespace: "shop", Name: "orders"}, checked.Verdict,
		evidence.Memory{}, checked.Definition)
}

func (s *simulation) step(outcomes ...verify.Outcome) (checks []verify.Check) {
	s.state, checks = verify.Step(s.state, s.object.Spec.Verify, s.backend, policy.For(&s.object), outcomes,
		s.claims.Beside(types.NamespacedName{Name: "orders"}), s.now)
	reason := s.state.Statuses[0].Reason
	if len(s.reasons) == 0 || s.reasons[len(s.reasons)-1] != reason {
		s.reasons = append(s.reasons, reason)
	}
	return checks
}

func (s *simulation) run(d time.Duration) {
	end := s.now.Add(d)
	for checks := s.step(); len(checks) > 0 && !checks[0].At.After(end); s.listings++ {
		if s.listings > 10_000 {
			s.Fatal("the gateway is listed without pause")
		}
		if checks[0].At.After(s.now) {
			s.now = checks[0].At
		}
		checks = s.step(
			verify.Outcome{Key: checks[0].Key, StartedAt: s.now, Served: s.served(s.listed()...), Failure: s.failure},
		)
	}
	s.now = end
}

func (s *simulation) served(names ...string) map[string]rule.Likeness {
	served := map[string]rule.Likeness{}
	for _, name := range names {
		served[name] = rule.LikenessOf([]byte(mcptest.Plain(name, s.described[name])))
	}
	return served
}

func (s *simulation) listed() []string {
	if s.isUnfiltered != nil && s.isUnfiltered() {
		return append(slices.Clone(s.serves), "o_drop")
	}
	return s.serves
}

// expect compares the reasons since it was last called.
func (s *simulation) expect(reasons string) v1alpha1.VerificationStatus {
	s.Helper()
	if got := strings.Join(s.reasons, " "); got != reasons {
		s.Fatalf("the reasons were %q, want %q", got, reasons)
	}
	s.reasons = nil
	return s.state.Statuses[0]
}

func TestWhatAGatewayServes(t *testing.T) {
	for serves, want := range map[string]string{
		"o_get o_put":               "Verified {2 0 0 [] []}",
		"o_get o_put drop x_drop":   "Verified {2 0 0 [] []}",
		"o_get o_put o_of_another":  "Verified {2 0 0 [] []}",
		"o_get o_put o_drop":        "ExcludedToolServed {2 1 0 [drop] []}",
		"o_get o_drop":              "ExcludedToolServed {1 1 1 [drop] [put]}",
		"o_get":                     "AdmittedToolMissing {1 0 1 [] [put]}",
		"get put":                   "AdmittedToolMissing {0 0 2 [] [get put]}",
		"o_get o_put o_drop o_drop": "ExcludedToolServed {2 1 0 [drop] []}",
	} {
		s := simulate(t, strings.Fields(serves)...)
		s.run(2 * time.Minute)
		status := s.state.Statuses[0]
		if got := fmt.Sprint(status.Reason, " ", *status.Served); got != want {
			t.Errorf("%s: got %s, want %s", serves, got, want)
		}
	}
}

func TestNoFilterIsSeenWhileNothingIsExcluded(t *testing.T) {
	s := simulate(t, "o_get")
	s.publish([]string{"get"})
	s.run(time.Hour)
	s.expect("Pending NothingExcluded")
}

func TestNoPrefixIsProvedWhileNothingIsAdmitted(t *testing.T) {
	s := simulate(t, "orders_get", "orders_drop")
	s.publish([]string{"get", "drop"}, "*")
	s.run(time.Hour)
	s.expect("Pending NothingAdmitted")
}

func TestAnOlderListingVerifiesNothing(t *testing.T) {
	s := simulate(t, "o_get")
	s.publish([]string{"get"})
	s.run(time.Minute)
	s.expect("Pending NothingExcluded")

	startedAt := s.now.Add(-time.Second)
	s.publish([]string{"get", "drop"}, "drop")
	s.step(verify.Outcome{Key: s.step()[0].Key, StartedAt: startedAt, Served: s.served(s.serves...)})
	s.serves = []string{"o_get", "o_drop"}
	s.run(3 * time.Minute)
	s.expect("Pending CatchingUp ExcludedToolServed")
}

func TestOneReplicaWithoutTheFilterFailsTheGateway(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, isUnfiltered := range map[string]func(listing int) bool{
		"one of two, in turns": func(listing int) bool { return listing%2 == 0 },
		"one of six, in turns": func(listing int) bool { return listing%6 == 0 },
		"one of four, by lot":  func(int) bool { return random.IntN(4) == 0 },
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, "o_get", "o_put")
			s.isUnfiltered = func() bool { return isUnfiltered(s.listings) }
			s.run(2 * time.Hour)
			s.reasons = nil
			s.run(22 * time.Hour)
			if status := s.expect("ExcludedToolServed"); status.Served.Excluded != 1 {
				t.Errorf("the status says %+v", status.Served)
			}
			s.isUnfiltered = nil
			s.run(6 * time.Minute)
			s.expect("ExcludedToolServed Verified")
		})
	}
}

func TestANameOverTheLimitIsRecognised(t *testing.T) {
	long := strings.Repeat("x", 600)
	s := simulate(t, "o_get", "o_"+long)
	s.publish([]string{"get", long})
	s.run(time.Hour)
	s.expect("Pending CatchingUp ExcludedToolServed")
}

func TestAGatewayHasTimeToFollow(t *testing.T) {
	for interval, grace := range map[time.Duration]time.Duration{
		5 * time.Minute: 2 * time.Minute, 5 * time.Second: 10 * time.Second,
	} {
		s := simulate(t, "o_get", "o_put")
		s.object.Spec.Interval.Duration = interval
		s.run(time.Hour)
		s.expect("Pending Verified")

		s.publish([]string{"get", "put", "drop"}, "drop", "put")
		s.run(grace - time.Second)
		s.expect("CatchingUp")
		s.run(time.Second)
		s.expect("CatchingUp ExcludedToolServed")

		s.serves = []string{"o_get"}
		s.run(time.Minute + 5*time.Second)
		s.expect("ExcludedToolServed Verified")
	}
}

func TestChangesOfTheCatalogDoNotProlongTheGrace(t *testing.T) {
	s := simulate(t, "o_drop")
	for i := range 12 {
		name := fmt.Sprint("new", i)
		s.serves = []string{"o_drop", "o_" + name}
		s.publish([]string{"drop", name}, "drop")
		s.run(10 * time.Second)
	}
	s.expect("Pending CatchingUp ExcludedToolServed")
}

func TestAGatewayInOrderIsListedOnceAnInterval(t *testing.T) {
	s := simulate(t, "o_get", "o_put")
	s.object.Spec.Interval.Duration = 5 * time.Minute
	s.run(time.Hour - time.Second)
	if s.listings != 12 {
		t.Errorf("it was listed %d times", s.listings)
	}
}

func TestOnlyARepeatedFailureIsReported(t *testing.T) {
	s := simulate(t, "o_get", "o_put")
	s.run(time.Second)
	s.expect("Pending Verified")
	refused := &failure.Error{Reason: failure.ConnectionFailed, Message: "It refused."}
	s.step(verify.Outcome{Key: s.step()[0].Key, Failure: refused})
	s.run(time.Hour)
	s.expect("Verified")

	s.failure = refused
	s.run(time.Hour)
	if status := s.expect("Verified ConnectionFailed"); status.Served != nil {
		t.Errorf("the status still says %+v", status.Served)
	}
	s.failure = nil
	s.run(time.Hour)
	s.expect("ConnectionFailed Verified")
}

func TestAnOutageOfTheServerIsNotTheGatewaysFault(t *testing.T) {
	s := simulate(t)
	s.backend.Report.Failure = &failure.Error{Reason: failure.Timeout}
	s.run(time.Hour)
	s.expect("Pending Unreachable")
	s.serves = []string{"o_drop"}
	s.run(time.Hour)
	s.expect("Unreachable CatchingUp ExcludedToolServed")
}

func TestARestartChangesNoVerdict(t *testing.T) {
	for _, serves := range []string{"o_get o_put", "o_get o_put o_drop", "o_get"} {
		s := simulate(t, strings.Fields(serves)...)
		s.run(time.Hour)
		before := s.state.Statuses[0].Reason
		s.reasons, s.state = nil, verify.State{Statuses: slices.Clone(s.state.Statuses)}
		s.run(time.Hour)
		s.expect(before)
	}
}

func TestNoGatewayIsListedTooEarlyOrWhileSuspended(t *testing.T) {
	s := simulate(t, "o_get", "o_put")
	s.backend.Report.FirstSuccess = time.Time{}
	s.run(time.Hour)
	s.backend.Report.FirstSuccess, s.object.Spec.Suspend = s.now, true
	s.run(time.Hour)
	s.expect("Pending Suspended")
	if s.listings != 0 {
		t.Errorf("it was listed %d times", s.listings)
	}
}

func TestTheStatusNamesNoMoreThanItMayHold(t *testing.T) {
	s := simulate(t)
	var names []string
	for i := range 150 {
		names = append(names, fmt.Sprint("tool", i))
		s.serves = append(s.serves, "o_"+names[i])
	}
	s.publish(names, "*")
	s.run(time.Hour)
	status := s.expect("Pending CatchingUp ExcludedToolServed")
	if status.Served.Excluded != 150 || len(status.Served.ExcludedNames) != v1alpha1.MaxStatusEntries ||
		!strings.Contains(status.Message, "and 147 more") {
		t.Errorf("got %+v: %s", status.Served, status.Message)
	}
}

// claim adds another backend that has listed the gateway, and admits one tool.
func (s *simulation) claim(prefix, name, description string) {
	s.claimAfter(&v1alpha1.ServedTools{Admitted: 1}, prefix, name, description)
}

func (s *simulation) claimAfter(served *v1alpha1.ServedTools, prefix, name, description string) {
	spec := v1alpha1.MCPBackendSpec{}
	spec.Default()
	listed := &mcpclient.Listing{Tools: [][]byte{[]byte(mcptest.Plain(name, description))}}
	verdict := check.Static(check.Input{Spec: &spec}, listed).Verdict
	entry := v1alpha1.VerificationStatus{URL: string(s.object.Spec.Verify[0].URL), ToolPrefix: prefix, Served: served}
	s.claims.Set(types.NamespacedName{Name: "other"}, []v1alpha1.VerificationStatus{entry}, verdict)
}

func TestAnotherServersToolRaisesNoAlarm(t *testing.T) {
	const theirs = "Drops a user."
	for name, c := range map[string]struct {
		described map[string]string
		claim     func(*simulation)
		want      string
	}{
		"a longer prefix": {
			map[string]string{"o_drop": theirs}, func(s *simulation) { s.claim("o_d", "rop", theirs) }, "Verified",
		},
		"the same prefix": {
			map[string]string{"o_drop": theirs}, func(s *simulation) { s.claim("o_", "drop", theirs) }, "Verified",
		},
		"a twin of the server":       {nil, func(s *simulation) { s.claim("o_", "drop", "") }, "NameShared"},
		"a server without a backend": {map[string]string{"o_drop": theirs}, func(*simulation) {}, "NameShared"},
		"ours, in the other's place": {
			nil, func(s *simulation) { s.claim("o_", "drop", theirs) }, "CatchingUp ExcludedToolServed",
		},
		"a twin that cannot list the gateway": {
			nil, func(s *simulation) { s.claimAfter(nil, "o_", "drop", "") }, "CatchingUp ExcludedToolServed",
		},
		"a gateway that rewords every tool, of which none is admitted": {
			map[string]string{"o_get": "[o]", "o_put": "[o]", "o_drop": "[o]"},
			func(s *simulation) { s.publish([]string{"get", "put", "drop"}, "get", "put", "drop") },
			"CatchingUp ExcludedToolServed",
		},
		"a gateway that rewords every tool": {
			map[string]string{"o_get": "[o]", "o_put": "[o]", "o_drop": "[o]"}, func(*simulation) {},
			"CatchingUp ExcludedToolServed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, "o_get", "o_put", "o_drop")
			s.described = c.described
			c.claim(s)
			s.run(time.Hour)
			s.expect("Pending " + c.want)
		})
	}
}

func TestAToolThatIsServedAsItWasAdmittedIsOurs(t *testing.T) {
	s := simulate(t, "o_get", "o_put")
	s.run(time.Hour)
	s.publish([]string{"get", "put"}, "put")
	s.backend.Wanted.Catalog.Verdict.Tools[1].Likeness = rule.LikenessOf([]byte(mcptest.Plain("put", "Changed.")))
	s.run(time.Hour)
	s.expect("Pending Verified CatchingUp ExcludedToolServed")
}

func TestAGuardedToolMayBeServedOrNot(t *testing.T) {
	for _, serves := range [][]string{{"o_get"}, {"o_get", "o_put"}} {
		s := simulate(t, serves...)
		s.backend.Wanted.Catalog.Verdict.Tools[2].Findings = []rule.Finding{{Action: rule.Guard}}
		s.run(time.Hour)
		s.expect("Pending Verified")
	}
}
