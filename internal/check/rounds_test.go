package check

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// age moves the probe's records into the past.
func (b *backend) age(by time.Duration) {
	status := &b.input.Previous.Probe
	status.RoundStartTime = new(metav1.NewTime(status.RoundStartTime.Add(-by)))
	for i := range status.Resting {
		status.Resting[i].Since.Time = status.Resting[i].Since.Add(-by)
	}
}

func TestProbesRepeatOnlyForAReason(t *testing.T) {
	t.Parallel()
	tools := []string{mcptest.Annotated("a"), mcptest.Annotated("b")}
	b := newBackend(t, &mcptest.Mock{Tools: tools})
	b.expect("+a +b")
	b.age(5 * time.Hour)
	b.input.Generation++
	if calls := b.expect("+a +b"); calls > 0 {
		t.Errorf("sent %d calls for nothing", calls)
	}

	tools = []string{tools[0], mcptest.Optional("b")}
	b.Set(&mcptest.Mock{Tools: tools})
	beforeA, beforeB := b.CallsTo("a"), b.CallsTo("b")
	if b.expect("+a +b"); b.CallsTo("a") != beforeA || b.CallsTo("b") == beforeB {
		t.Error("the changed tool alone must be probed")
	}

	for reason, change := range map[string]func(){
		"identity": func() { b.Set(&mcptest.Mock{Tools: tools, Version: "2"}) },
		"URL":      func() { b.moveTo(&mcptest.Mock{Tools: tools}) },
		"Secret":   func() { b.input.Credentials = "rotated" },
		"request":  func() { b.input.RequestedAt = "now" },
		"interval": func() { b.age(7 * time.Hour) },
	} {
		change()
		before := b.CallsTo("a")
		if b.expect("+a +b"); b.CallsTo("a") == before || b.check() > 0 {
			t.Errorf("a new %s must bring one round", reason)
		}
	}
}

func TestLongRoundResumes(t *testing.T) {
	t.Parallel()
	tools := []string{mcptest.Optional("a"), mcptest.Optional("b"), mcptest.Optional("c")}
	b := newBackend(t, &mcptest.Mock{Tools: tools})
	b.input.Slice = time.Nanosecond
	round := func(want ...int) {
		t.Helper()
		for i, admitted := range want {
			if b.check(); len(b.last.Verdict.AdmittedNames()) != admitted || b.last.Probe.Unfinished != (i < len(want)-1) {
				t.Fatalf("slice %d: %s, unfinished: %t", i, summary(b.last), b.last.Probe.Unfinished)
			}
		}
	}
	round(1, 2, 3)
	if total := b.CallsTo("a") + b.CallsTo("b") + b.CallsTo("c"); total != 3*9+2 {
		t.Errorf("%d calls named a tool, so something was repeated", total)
	}
	b.age(7 * time.Hour)
	round(3, 3, 3)
	b.moveTo(&mcptest.Mock{Tools: tools, SkipParamHeaders: true})
	round(2, 1, 0)
}

func TestLostRound(t *testing.T) {
	t.Parallel()
	longWait := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	for name, trouble := range map[string]http.HandlerFunc{"503": mcptest.Status(503), "429": longWait, "401": mcptest.Status(401), "timeout": mcptest.Hang} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBackend(t, &mcptest.Mock{Tools: []string{mcptest.Annotated("changed"), mcptest.Annotated("kept")}})
			b.expect("+changed +kept")

			healthy := &mcptest.Mock{Tools: []string{mcptest.Optional("changed"), mcptest.Annotated("kept"), mcptest.Annotated("new")}}
			b.Set(mcptest.Divert(isCall, trouble, healthy))
			b.input.RequestedAt, b.input.Spec.Timeout.Duration = "now", 2*time.Second
			if b.expect("-changed:HeaderUnverified +kept -new:HeaderUnverified"); !b.last.Probe.Lost {
				t.Error("the round must be retried")
			}
			b.Set(healthy)
			b.input.Spec.Timeout.Duration = time.Minute
			b.expect("+changed +kept +new")

			// Verdicts of one server say nothing of another.
			b.moveTo(mcptest.Divert(isCall, mcptest.Status(503), healthy))
			b.expect("-changed:HeaderUnverified -kept:HeaderUnverified -new:HeaderUnverified")
		})
	}
}

func TestShortRetryAfterIsWaitedOut(t *testing.T) {
	t.Parallel()
	limited := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	newBackend(t, mcptest.Divert(everyNth(3), http.HandlerFunc(limited), &mcptest.Mock{Tools: usualTools})).expect("+opt +plain +req")
}

func TestBrokenRouteCostsOnlyItsTool(t *testing.T) {
	t.Parallel()
	healthy := &mcptest.Mock{Tools: []string{readOnly(mcptest.Annotated("first")), mcptest.Annotated("second")}}
	b := newBackend(t, mcptest.Divert(func(r mcptest.Request) bool { return r.Header.Get("Mcp-Name") == "first" }, mcptest.Status(502), healthy))
	b.expect("-first:HeaderUnverified +second")
	b.Set(healthy)
	b.expect("+first +second")
}

func TestRefusalOfOneToolCostsOnlyThatTool(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusUnauthorized, http.StatusTooManyRequests} {
		refuse := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "60")
			w.WriteHeader(status)
		})
		tools := []string{readOnly(mcptest.Annotated("first")), mcptest.Optional("second")}
		b := newBackend(t, mcptest.Divert(callsTo("first"), refuse, &mcptest.Mock{Tools: tools}))
		b.expect("-first:HeaderUnverified +second")
		b.Set(mcptest.Divert(callsTo("first"), refuse, &mcptest.Mock{Tools: tools, SkipParamHeaders: true, Version: "2"}))
		b.expect("-first:HeaderUnverified -second:HeaderNotEnforced")
	}
}

func TestRoundThatKeepsFailingIsOverdue(t *testing.T) {
	t.Parallel()
	mock := &mcptest.Mock{Tools: []string{mcptest.Annotated("a")}}
	b := newBackend(t, mock)
	b.expect("+a")
	b.Set(mcptest.Divert(isCall, mcptest.Status(500), mock))
	for _, c := range []struct {
		age     time.Duration
		overdue bool
	}{{7 * time.Hour, false}, {2 * time.Hour, true}} {
		b.age(c.age)
		if b.expect("+a"); b.last.Probe.Overdue != c.overdue {
			t.Errorf("want overdue to be %t", c.overdue)
		}
	}
}

func TestRolloutPublishesExclusionsAndChangedToolsFirst(t *testing.T) {
	t.Parallel()
	var tools []string
	for name := range strings.FieldsSeq("a b c d e f") {
		tools = append(tools, readOnly(mcptest.Annotated(name)))
	}
	b := newBackend(t, &mcptest.Mock{Tools: append(tools, mcptest.Annotated("y"), mcptest.Plain("z", ""))})
	b.input.Slice = time.Hour
	b.check()
	b.Set(&mcptest.Mock{Version: "2", Tools: append(tools, mcptest.Optional("y"), mcptest.BadAnnotation("z"))})
	if b.expect("+a +b +c +d +e +f +y -z:InvalidHeaderName"); !b.last.Probe.Unfinished {
		t.Error("the exclusion waited for the whole round")
	}
}

func TestLiveSparesAToolThatMayHaveRun(t *testing.T) {
	t.Parallel()
	tools := []string{mcptest.Annotated("a")}
	lenient := &mcptest.Mock{Tools: tools, Lenient: true, SkipParamHeaders: true}
	b := newBackend(t, mcptest.Divert(callsTo("a"), lenient, &mcptest.Mock{Tools: tools}))
	b.input.Live = "a"
	b.expect("-a:HeaderUnverified")
	expectRuns(t, 1, lenient)
}

func TestDoubtfulReplyRestsTheTool(t *testing.T) {
	t.Parallel()
	for name, doubtful := range map[string]http.Handler{
		"5xx": mcptest.Status(500), "unknown code": mcptest.Error(200, -32603, "boom"), "not JSON-RPC": mcptest.Status(200),
		"reset": http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			healthy := &mcptest.Mock{Tools: []string{readOnly(mcptest.Annotated("first")), mcptest.Annotated("second")}}
			b := newBackend(t, mcptest.Divert(callsTo("first"), doubtful, healthy))
			if b.expect("-first:HeaderUnverified -second:HeaderUnverified"); b.CallsTo("second") > 0 {
				t.Error("the round went on")
			}
			b.expect("-first:HeaderUnverified +second")
			b.input.Credentials = "rotated"
			if b.expect("-first:HeaderUnverified +second"); b.CallsTo("first") != 1 {
				t.Errorf("the tool was named %d times", b.CallsTo("first"))
			}
			b.expectMessage("first", "left alone")
			b.Set(healthy)
			b.age(7 * time.Hour)
			b.expect("+first +second")
		})
	}
}

func TestResultHaltsProbing(t *testing.T) {
	t.Parallel()
	tools := []string{readOnly(mcptest.Annotated("first")), mcptest.Annotated("second")}
	lenient := &mcptest.Mock{Tools: tools, Lenient: true}
	b := newBackend(t, mcptest.Divert(callsTo("first"), lenient, &mcptest.Mock{Tools: tools}))
	const halted = "-first:HeaderUnverified -second:HeaderUnverified"
	b.expect(halted)
	b.expectMessage("second", "ProbeMayHaveRun")

	b.age(100 * time.Hour)
	b.input.Credentials = "rotated"
	if calls := b.expect(halted); calls > 0 {
		t.Errorf("sent %d calls after the halt", calls)
	}
	expectRuns(t, 1, lenient)

	b.input.Generation++
	b.expect(halted)
	expectRuns(t, 2, lenient)

	b.Set(&mcptest.Mock{Tools: tools})
	b.input.RequestedAt = "mended"
	b.expect("+first +second")
}

func TestReferenceIdentity(t *testing.T) {
	t.Parallel()
	const wide = "Bearer wide-0123456789abcdef"
	var refuse atomic.Bool
	isWide := func(r mcptest.Request) bool { return r.Header.Get("Authorization") == wide }
	full := &mcptest.Mock{Tools: []string{mcptest.Plain("public", ""), mcptest.Optional("purge"), mcptest.Plain("headerless", "")}}
	narrow := &mcptest.Mock{Tools: []string{mcptest.Plain("public", "")}, Unlisted: []string{mcptest.Optional("purge")}}
	b := newBackend(t, mcptest.Divert(isWide, mcptest.Divert(func(mcptest.Request) bool { return refuse.Load() }, mcptest.Status(401), full), narrow))
	b.input.Reference = b.client(http.Header{"Authorization": {wide}})
	b.expect("+public ?purge:HiddenToolUnchecked")
	for _, call := range b.Requests("tools/call") {
		if isWide(call) {
			t.Fatal("the reference identity made a call")
		}
	}

	// Failing to list must not give back what the finding withholds.
	b.input.Spec.Rules = []v1alpha1.RuleOverride{{Name: "HiddenToolUnchecked", Action: "Exclude"}}
	refuse.Store(true)
	if b.expect("-public:HiddenToolUnchecked ?purge:HiddenToolUnchecked"); b.last.ReferenceFailure == nil {
		t.Error("the failure is not reported")
	}
	expectRuns(t, 0, full, narrow)
}

func TestCachedToolIsJudgedAgainForNewCredentials(t *testing.T) {
	t.Parallel()
	const secret = "0123456789abcdef0123"
	b := newBackend(t, &mcptest.Mock{Tools: []string{mcptest.Plain("a", "uses "+secret)}})
	b.expect("+a")
	b.input.Client = b.client(http.Header{"X-Key": {secret}})
	b.input.Spec.Rules = []v1alpha1.RuleOverride{{Name: "CredentialEchoed", Action: "Warn"}}
	for range 2 {
		b.expect("+a:CredentialEchoed")
		if definition := string(b.last.Definition(&b.last.Verdict.Tools[0].Tool)); !strings.Contains(definition, "uses [redacted]") {
			t.Errorf("would publish %s", definition)
		}
	}
}
