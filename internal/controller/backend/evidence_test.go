package backend_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func version(name string, enforces bool, tools ...string) *mcptest.Mock {
	mock := annotated(tools...)
	mock.Version, mock.SkipParamHeaders = name, !enforces
	return mock
}

// roundsWithin returns the minutes at which rounds began, over a time.
func (s *simulation) roundsWithin(d time.Duration) (minutes []int) {
	start := time.Now()
	for time.Since(start) < d {
		before := s.server.CallsTo("a")
		s.run(30 * time.Second)
		if minute := int((time.Since(start) - time.Second) / time.Minute); s.server.CallsTo("a")-before > 4 {
			minutes = append(minutes, minute)
		}
	}
	return minutes
}

func TestRoundsHappenOnlyForAReason(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a"), func(s *simulation) {
		s.expect("first rounds", s.roundsWithin(7*time.Hour), "[0 2 10 370]")
		for _, c := range []struct {
			reason string
			change func()
			rounds string
		}{
			{"a restart", s.restart, "[]"},
			{"a spec edit", func() { s.edit(func(*v1alpha1.MCPBackendSpec) {}) }, "[]"},
			{
				"a description", func() {
					s.server.Set(&mcptest.Mock{Tools: []string{mcptest.Described(mcptest.Annotated("a"), "new")}})
				}, "[]",
			},
			{"a request", s.requestCheck, "[0]"},
			{"another tool", func() { s.server.Set(annotated("a", "b")) }, "[2 10]"},
			{"a version", func() { s.server.Set(version("2", true, "a", "b")) }, "[0 2 10]"},
			{"a Secret", func() { s.rotateSecret() }, "[0 2 10]"},
			{"a URL", func() { s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.URL += "/v2" }) }, "[0 2 10]"},
		} {
			c.change()
			s.poll()
			s.expect("rounds after "+c.reason, s.roundsWithin(20*time.Minute), c.rounds)
		}
	})
}

func TestBackendWithoutHeadersNeedsNoRepeat(t *testing.T) {
	t.Parallel()
	simulate(t, &mcptest.Mock{Tools: []string{mcptest.Plain("a", "")}}, func(s *simulation) {
		s.run(29 * time.Minute)
		s.expect("calls and writes", []int{s.calls(), len(s.catalogs), s.statusWrites}, "[1 1 1]")
	})
}

func TestOldReplicasAnswerTheProbesOfANewVersion(t *testing.T) {
	t.Parallel()
	for _, rollout := range []time.Duration{time.Minute, 9 * time.Minute} {
		for _, c := range []struct {
			old, new      *mcptest.Mock
			before, after string
		}{
			{version("1", true, "a"), version("2", false, "a"), "a", ""},
			{version("1", false, "a"), version("2", true, "a"), "", "a"},
			{version("1", true, "a"), version("2", true, "a", "new"), "a", "a new"},
			{version("1", true, "a"), version("1", true, "a", "new"), "a", "a new"},
		} {
			simulate(t, c.old, func(s *simulation) {
				s.settle(c.before)
				s.server.Set(mcptest.Divert(until(time.Now().Add(rollout)),
					mcptest.Divert(mcptest.IsCall, c.old, c.new), c.new))
				s.poll()
				s.run(30 * time.Second)
				s.expectAdmitted(c.before)
				s.restart()
				s.run(10 * time.Minute)
				s.expectAdmitted(c.after)
			})
		}
	}
}

func TestNewToolOutlastsASlowRollout(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a"), func(s *simulation) {
		s.settle("a")
		half, upgraded := atRandom(1, 2), annotated("a", "new")
		hitsOld := func(r mcptest.Request) bool { return mcptest.IsCall(r) && half(r) }
		s.server.Set(mcptest.Divert(hitsOld, annotated("a"), upgraded))
		s.run(time.Hour)
		s.expectAdmitted("a")
		s.server.Set(upgraded)
		s.run(11 * time.Minute)
		s.expectAdmitted("a new")
	})
}

func TestPassedLieOutweighsLuck(t *testing.T) {
	t.Parallel()
	tools := []string{mcptest.Optional("a"), mcptest.Optional("b")}
	for rule, lax := range map[string]*mcptest.Mock{
		"HeaderNotEnforced":      {Tools: tools, SkipParamHeaders: true},
		"OrphanHeaderAccepted":   {Tools: tools, AcceptOrphans: true},
		"RepeatedHeaderAccepted": {Tools: tools, AcceptRepeats: true},
	} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			strict := &mcptest.Mock{Tools: tools}
			simulate(t, lax, func(s *simulation) {
				s.object.Spec.Rules = []v1alpha1.RuleOverride{{Name: v1alpha1.RuleName(rule), Action: "Exclude"}}
				s.settle("")
				s.server.Set(mcptest.Divert(atRandom(1, 4), lax, strict))
				for range 40 {
					s.restart()
					s.requestCheck()
					s.run(time.Minute)
					s.expectExcluded("a", rule, "")
					s.expectExcluded("b", rule, "")
				}
				s.server.Set(strict)
				s.requestCheck()
				s.run(time.Minute)
				s.expectAdmitted("a b")
			})
		})
	}
}

func TestPassedLieOutlastsAbsenceAndANewSchema(t *testing.T) {
	t.Parallel()
	simulate(t, version("1", false, "a"), func(s *simulation) {
		s.settle("")
		s.server.Set(annotated())
		s.run(10 * time.Minute)
		s.restart()
		before := s.server.CallsTo("a")
		s.server.Set(optional("a"))
		s.poll()
		s.run(time.Minute)
		s.expectAdmitted("a")
		s.expect("the control, the lies and the traits", s.server.CallsTo("a")-before, 1+64+2)
	})
}

func TestRestartsDoNotPutOffExpiry(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a"), func(s *simulation) {
		s.object.Spec.Interval.Duration = time.Minute
		s.settle("a")
		s.server.Set(mcptest.Divert(mcptest.IsCall, mcptest.Status(500), annotated("a")))
		s.requestCheck()
		s.run(14 * time.Minute)
		s.restart()
		s.run(3 * time.Minute)
		s.expectAdmitted("")
	})
}

func TestEvidenceExpires(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fails   func(mcptest.Request) bool
		trouble http.Handler
		left    string
	}{
		"HTTP 500":  {mcptest.IsCall, mcptest.Status(500), ""},
		"HTTP 429":  {mcptest.IsCall, mcptest.Limited(3600), ""},
		"(Timeout)": {mcptest.IsCall, http.HandlerFunc(mcptest.Hang), ""},
		"HTTP 403":  {mcptest.CallsTo("a"), mcptest.Status(403), "b"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, annotated("a", "b"), func(s *simulation) {
				s.object.Spec.Interval.Duration = 24 * time.Hour
				s.settle("a b")
				s.server.Set(mcptest.Divert(c.fails, c.trouble, version("2", true, "a", "b")))
				s.poll()
				s.run(14 * time.Minute)
				s.expectNoCatalogWrite()
				s.expectCondition("HeadersEnforced", "Unknown/ProbesOverdue")
				s.run(7 * time.Minute) // the lies about the server may each have to wait out a Retry-After first
				s.expectAdmitted(c.left)
				s.expectExcluded("a", "HeaderUnverified", name)
				s.restart()
				s.run(time.Minute)
				s.expectAdmitted(c.left)

				s.server.Set(version("2", true, "a", "b"))
				s.run(6 * time.Minute)
				s.expectAdmitted("a b")
				s.expectCondition("HeadersEnforced", "True/AllEnforced")
			})
		})
	}
}

func TestEvidenceExpiresOnTimeThoughTheVersionKeepsChanging(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a"), func(s *simulation) {
		s.settle("a")
		s.server.Set(mcptest.Divert(mcptest.CallsTo("a"), mcptest.Status(503),
			http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				version(time.Now().String(), true, "a").ServeHTTP(w, r)
			})))
		s.poll()
		s.run(15*time.Minute + 10*time.Second)
		s.expectExcluded("a", "HeaderUnverified", "expired")
	})
}

func TestOutageDoesNotMakeEvidenceExpire(t *testing.T) {
	t.Parallel()
	for _, restarts := range []bool{false, true} {
		simulate(t, annotated("a"), func(s *simulation) {
			s.settle("a")
			failingCalls := withoutProbes(annotated("a"))
			s.server.Set(failingCalls)
			s.requestCheck()
			s.run(time.Minute)
			s.server.Set(mcptest.Status(503))
			s.run(48 * time.Hour)
			if restarts {
				s.restart()
			}
			s.server.Set(mcptest.Divert(until(time.Now().Add(3*time.Minute)), failingCalls, annotated("a")))
			s.run(time.Hour)
			s.expectNoCatalogWrite()
			s.expectCondition("HeadersEnforced", "True/AllEnforced")
		})
	}
}

func TestEvidenceOfAnotherRevisionIsNotCalledEnforced(t *testing.T) {
	t.Parallel()
	names := numbered(60) // more than one slice
	simulate(t, annotated(names...), func(s *simulation) {
		s.run(time.Hour)
		s.catalogs = nil
		s.server.Set(version("2", true, names...))
		s.poll()
		s.run(11 * time.Second)
		s.expectCondition("HeadersEnforced", "Unknown/Probing")
		s.expectCondition("Ready", "True/CatalogPublished")
		s.run(time.Minute)
		s.expectCondition("HeadersEnforced", "True/AllEnforced")
		s.expectNoCatalogWrite()
	})
}

func TestRolloutBetweenTwoStrictSDKsTakesNoToolAway(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a"), func(s *simulation) {
		s.settle("a")
		half := atRandom(1, 2)
		hitsNew := func(r mcptest.Request) bool {
			return mcptest.IsCall(r) && r.Params.Name == r.Header.Get("Mcp-Name") && half(r)
		}
		s.server.Set(mcptest.Divert(hitsNew,
			mcptest.Error(400, -32600, "requestState must be a string"), annotated("a")))
		s.requestCheck()
		s.run(8 * time.Minute)
		s.server.Set(annotated("a"))
		s.run(time.Hour)
		s.expectNoCatalogWrite()
	})
}

func TestServerThatCanNoLongerBeCalibrated(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a"), func(s *simulation) {
		s.settle("a")
		lenient := &mcptest.Mock{Version: "2", Tools: annotated("a").Tools, Lenient: true}
		s.server.Set(lenient)
		s.poll()
		s.run(10 * time.Second)
		s.expectExcluded("a", "HeaderUnverified", "Unknown tool")
		s.expect("runs", lenient.Runs.Load(), 0)
	})
}
