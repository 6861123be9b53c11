package backend_test

import (
	"crypto/rand"
	"net/http"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// restless lists a new description, and another schema for "a", each time.
func restless(w http.ResponseWriter, r *http.Request) {
	a := mcptest.Annotated("a")
	if time.Now().Hour()%2 == 1 {
		a = mcptest.Optional("a")
	}
	tools := []string{mcptest.ReadOnly(mcptest.Described(a, rand.Text())), mcptest.Annotated("b")}
	(&mcptest.Mock{Tools: tools, Version: time.Now().Weekday().String()}).ServeHTTP(w, r)
}

// churn is all that must not lift a suspected run.
func (s *simulation) churn() {
	s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Interval.Duration = time.Hour })
	for _, event := range []func(){
		func() {}, s.restart, s.restoreFromBackup,
		func() {
			s.edit(func(spec *v1alpha1.MCPBackendSpec) {
				spec.Approval.Digests = map[string]v1alpha1.DigestList{"other": nil}
			})
		},
		func() { s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Probes.Enabled = new(false) }) },
		func() { s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Probes.Enabled = new(true) }) },
		func() { s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.URL += "/moved" }) },
		s.loseCatalog,
		func() { s.object.Annotations = nil },
	} {
		event()
		s.run(7 * time.Hour)
	}
}

func TestResultHaltsProbesUntilAPersonAsks(t *testing.T) {
	t.Parallel()
	simulate(t, http.HandlerFunc(restless), func(s *simulation) {
		s.requestCheck()
		s.settle("a b")
		lenient := &mcptest.Mock{Tools: annotated("a").Tools, Lenient: true}
		s.server.Set(mcptest.Divert(mcptest.CallsTo("a"), lenient, http.HandlerFunc(restless)))
		s.requestCheck()
		s.run(time.Minute)
		s.expectAdmitted("b")
		s.expect("Events", s.events, "[ProbeMayHaveRun a ToolChanged a ToolExcluded a]")
		calls := s.calls()
		s.run(15 * time.Minute)
		s.expectExcluded("b", "HeaderUnverified", "expired")

		s.churn()
		s.expect("runs and calls", []any{lenient.Runs.Load(), s.calls()}, []int{1, calls})
		s.expectCondition("HeadersEnforced", "Unknown/ProbeMayHaveRun")

		s.server.Set(http.HandlerFunc(restless))
		s.requestCheck()
		s.run(time.Minute)
		s.expectAdmitted("a b")
		s.expectCondition("HeadersEnforced", "True/AllEnforced")
	})
}

func TestHandlerThatRunsAndFailsIsQuarantined(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]http.Handler{
		"-32602": mcptest.Error(200, -32602, "no such region"), "-32603": mcptest.Error(200, -32603, "boom"),
		"500": mcptest.Status(500),
		"504": mcptest.Status(504), "timeout": http.HandlerFunc(mcptest.Hang),
		"broken connection": http.HandlerFunc(mcptest.Abort),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, http.HandlerFunc(restless), func(s *simulation) {
				s.settle("a b")
				before := s.server.CallsTo("a")
				s.server.Set(mcptest.Divert(mcptest.CallsTo("a"), handler, http.HandlerFunc(restless)))
				s.requestCheck()
				for probe := &s.object.Status.Probe; len(probe.Resting)+len(probe.Quarantined) == 0; {
					s.run(100 * time.Millisecond)
				}
				s.restart()
				s.run(time.Minute)
				s.expectCondition("HeadersEnforced", "Unknown/ProbeMayHaveRun")
				s.expectAdmitted("a b")
				s.run(15 * time.Minute)
				s.expectExcluded("a", "HeaderUnverified", "quarantined")

				s.churn()
				s.expect("runs", s.server.CallsTo("a")-before, 2)
				s.expectAdmitted("b")

				s.server.Set(http.HandlerFunc(restless))
				s.requestCheck()
				s.run(time.Minute)
				s.expectAdmitted("a b")
			})
		})
	}
}

func TestToolThatTakesItsServerDownIsQuarantined(t *testing.T) {
	t.Parallel()
	var upAt time.Time
	crash := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		upAt = time.Now().Add(5 * time.Second)
		w.WriteHeader(http.StatusBadGateway)
	})
	isDown := func(mcptest.Request) bool { return time.Now().Before(upAt) }
	simulate(t, mcptest.Divert(isDown, mcptest.Status(502),
		mcptest.Divert(mcptest.CallsTo("a"), crash, annotated("a", "b"))), func(s *simulation) {
		s.run(24 * time.Hour)
		s.expect("crashes", s.server.CallsTo("a"), 5)
		s.expectExcluded("a", "HeaderUnverified", "quarantined")
		s.expectAdmitted("b")
	})
}

func repeatsHeader(r mcptest.Request) bool { return len(r.Header.Values("Mcp-Param-Job")) > 1 }

func optional(names ...string) *mcptest.Mock {
	mock := &mcptest.Mock{}
	for _, name := range names {
		mock.Tools = append(mock.Tools, mcptest.Optional(name))
	}
	return mock
}

func TestTroubleWithATraitCostsFewTools(t *testing.T) {
	t.Parallel()
	lacksArgument := func(r mcptest.Request) bool {
		return r.Header.Get("Mcp-Param-Job") != "" && string(r.Params.Arguments) == "{}"
	}
	onFirst := func(lie func(mcptest.Request) bool) func(mcptest.Request) bool {
		return func(r mcptest.Request) bool { return lie(r) && r.Params.Name == "a" }
	}
	for name, c := range map[string]struct {
		lie                   func(mcptest.Request) bool
		status                int
		quarantined, admitted int
	}{
		"one tool fails on an orphan":         {onFirst(lacksArgument), 500, 1, 3},
		"one tool fails on a repeated header": {onFirst(repeatsHeader), 500, 1, 3},
		"all fail on a repeated header":       {repeatsHeader, 500, 2, 2},
		"all fail on an orphan":               {lacksArgument, 500, 2, 0},
		"a proxy refuses a repeated header":   {repeatsHeader, 400, 0, 4},
		"a firewall does":                     {repeatsHeader, 403, 0, 4},
	} {
		t.Run(name, func(t *testing.T) {
			healthy := optional("b", "c", "d")
			healthy.Tools = append(healthy.Tools, mcptest.ReadOnly(mcptest.Optional("a")))
			simulate(t, mcptest.Divert(c.lie, mcptest.Status(c.status), healthy), func(s *simulation) {
				s.run(7 * time.Hour)
				s.restart()
				s.run(7 * time.Hour)
				s.expect("quarantined and admitted", []any{
					len(s.object.Status.Probe.Quarantined), s.object.Status.Tools.Admitted,
				}, []int{c.quarantined, c.admitted})
			})
		})
	}
}

func TestOneStrayReplyIsNoExcuseForAHandler(t *testing.T) {
	t.Parallel()
	failing := mcptest.Divert(mcptest.CallsTo("a"), mcptest.Status(500), annotated("a"))
	simulate(t, mcptest.Divert(nth(12), mcptest.Status(500), failing), func(s *simulation) {
		s.run(time.Hour)
		s.expect("runs", s.server.CallsTo("a"), 2)
	})
}

func TestHandlerThatRunsOnceARoundIsQuarantined(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a"), func(s *simulation) {
		for _, round := range []time.Duration{time.Minute, 5 * time.Minute, 5 * time.Minute} {
			s.expect("quarantined", len(s.object.Status.Probe.Quarantined), 0)
			s.server.Set(mcptest.Divert(mcptest.CallsTo("a"),
				mcptest.Divert(nth(1), mcptest.Error(200, -32603, "boom"), annotated("a")), annotated("a")))
			s.run(round)
		}
		s.expectCondition("HeadersEnforced", "Unknown/ProbeMayHaveRun")
	})
}

func TestRestoreAfterASuspectedRunTakesNoToolBeforeItsEvidenceExpires(t *testing.T) {
	t.Parallel()
	for left, handler := range map[string]http.Handler{
		"b ping": mcptest.Status(500), "ping": &mcptest.Mock{Tools: annotated("a").Tools, Lenient: true},
	} {
		healthy := annotated("a", "b")
		healthy.Tools = append(healthy.Tools, mcptest.Plain("ping", ""))
		simulate(t, healthy, func(s *simulation) {
			s.settle("a b ping")
			s.server.Set(mcptest.Divert(mcptest.CallsTo("a"), handler, healthy))
			s.requestCheck()
			s.run(time.Minute)
			before := s.admitted()
			s.restoreFromBackup()
			s.run(10 * time.Minute)
			s.expectAdmitted(before)
			s.expectInMessage("Ready", "probes wait for a person")
			s.run(11 * time.Minute)
			s.expectCondition("Ready", "True/CatalogPublished")
			s.expectAdmitted(left)
		})
	}
}
