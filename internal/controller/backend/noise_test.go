package backend_test

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var strays = map[string]http.Handler{
	"404": mcptest.Status(404), "403": mcptest.Status(403), "408": mcptest.Status(408), "401": mcptest.Status(401),
	"429": mcptest.Limited(20), "500": mcptest.Status(500), "502": mcptest.Status(502), "503": mcptest.Status(503),
	"rate limit":      mcptest.Error(200, -32029, "Rate limit exceeded"),
	"invalid request": mcptest.Error(200, -32600, "Slow down"),
	"not JSON-RPC":    mcptest.Status(200), "broken connection": http.HandlerFunc(mcptest.Abort),
}

// requestsOfARound covers the listing, the lies about the server, calibration, two tools and the traits.
const requestsOfARound = 2 + 3 + 23 + 2*11 + 2*3

// placesInARound skips the requests that only repeat the one before: most of calibration, and the later lies.
func placesInARound(yield func(int) bool) {
	for n := 1; n <= requestsOfARound; n++ {
		repeats := n > 9 && n < 28 || n > 33 && n < 39 || n > 49 && n < requestsOfARound
		if !repeats && !yield(n) {
			return
		}
	}
}

func TestOneStrayReplyAnywhereInARoundChangesNothing(t *testing.T) {
	t.Parallel()
	for name, stray := range strays {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			healthy := &mcptest.Mock{Tools: []string{mcptest.Annotated("a"), mcptest.Optional("b")}}
			simulate(t, healthy, func(s *simulation) {
				s.settle("a b")
				for n := range placesInARound {
					before := len(s.server.Requests(""))
					s.server.Set(mcptest.Divert(nth(n), stray, healthy))
					s.requestCheck()
					s.run(time.Minute)
					s.expect("the stray reply was reached", len(s.server.Requests(""))-before >= requestsOfARound, true)
					s.expect("the round is open", s.object.Status.Probe.RoundOpen, false)
					s.expectNoCatalogWrite()
					s.expect("Events", s.events, "[]")
					s.expectCondition("HeadersEnforced", "True/AllEnforced")
				}
			})
		})
	}
}

func TestOneStrayReplyInAFirstRoundCostsNoTool(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"404", "rate limit", "502"} {
		for n := range placesInARound {
			if n <= 2 {
				continue // a first listing that fails is reported at once
			}
			healthy := &mcptest.Mock{Tools: []string{mcptest.Annotated("a"), mcptest.Optional("b")}}
			simulate(t, mcptest.Divert(nth(n), strays[name], healthy), func(s *simulation) {
				s.run(time.Minute)
				s.expect(name+": catalogs", s.catalogs, "[a b]")
			})
		}
	}
}

func TestOneStrayReplyToAPollWritesNothing(t *testing.T) {
	t.Parallel()
	modern := mcptest.NewSDK("s", mcptest.Annotated("a")).Stateless() // it also speaks older protocols
	simulate(t, modern, func(s *simulation) {
		s.settle("a")
		for name, stray := range strays {
			for n := 1; n <= 2; n++ {
				s.server.Set(mcptest.Divert(nth(n), stray, modern))
				s.poll()
				s.run(25 * time.Second)
				s.expect(name+": status writes", s.statusWrites, 0)
				s.expectNoCatalogWrite()
			}
		}
	})
}

func TestFailedDialIsNoSignOfARun(t *testing.T) {
	t.Parallel()
	for n := 1; n <= 40; n++ {
		simulate(t, annotated("a"), func(s *simulation) {
			s.settle("a")
			s.server.Set(annotated("a", "new"))
			// Twice in a row, since that is what would quarantine.
			dials := 0
			s.refuseDial = func() bool {
				dials++
				return dials == n || dials == n+1
			}
			s.poll()
			s.run(10 * time.Second)
			s.expect("catalogs", s.catalogs, "[a new]")
			s.expect("suspects", len(s.object.Status.Probe.Resting)+len(s.object.Status.Probe.Quarantined), 0)
		})
	}
}

// limited lets a number of requests through in each window, and counts those that ignore its Retry-After.
type limited struct {
	next         http.Handler
	refuse       func(seconds int) http.HandlerFunc
	requests     int
	window       time.Duration
	used, early  int
	start, until time.Time
}

func (l *limited) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if time.Since(l.start) >= l.window {
		l.start, l.used = time.Now(), 0
	}
	if time.Now().Before(l.until) && mcptest.IsCall(mcptest.Peek(r)) {
		l.early++
	}
	l.used++
	if l.used <= l.requests {
		l.next.ServeHTTP(w, r)
		return
	}
	l.until = l.start.Add(l.window)
	l.refuse(int(time.Until(l.until)/time.Second)+1)(w, r)
}

func TestRoundsConvergeUnderLastingNoise(t *testing.T) {
	t.Parallel()
	names := numbered(40)
	twoPercent := atRandom(1, 50)
	withoutRetryAfter := func(int) http.HandlerFunc { return mcptest.Error(200, -32000, "Too many requests") }
	spaced := &limited{
		next: annotated(names...), refuse: withoutRetryAfter, requests: 1, window: 100 * time.Millisecond,
	}
	polite := &limited{next: annotated(names...), refuse: mcptest.Limited, requests: 25, window: 15 * time.Second}
	for name, c := range map[string]struct {
		handler http.Handler
		within  time.Duration
	}{
		"2% are 503":          {mcptest.Divert(twoPercent, mcptest.Status(503), annotated(names...)), 20 * time.Second},
		"25 requests in 15 s": {polite, 6 * time.Minute},
		"5 requests a minute": {
			&limited{next: annotated(names...), refuse: mcptest.Limited, requests: 5, window: time.Minute},
			2 * time.Hour,
		},
		"a call every 100 ms": {mcptest.Divert(mcptest.IsCall, spaced, annotated(names...)), 10 * time.Minute},
		"2% are 502":          {mcptest.Divert(twoPercent, mcptest.Status(502), annotated(names...)), time.Minute},
		"a limit in JSON-RPC": {
			&limited{next: annotated(names...), refuse: withoutRetryAfter, requests: 25, window: 15 * time.Second},
			10 * time.Minute,
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, c.handler, func(s *simulation) {
				s.run(c.within)
				s.expectAdmitted(strings.Join(names, " "))
				s.expect("a tool was reported as excluded",
					strings.Contains(strings.Join(s.events, ""), "ToolExcluded"), false)
				s.catalogs = nil
				s.run(7 * time.Hour) // a slow renewal is no failing one
				s.expectNoCatalogWrite()
			})
		})
	}
	if polite.early > 0 {
		t.Errorf("%d calls came before Retry-After had passed", polite.early)
	}
}

func TestSlowServerIsCalibratedOnce(t *testing.T) {
	t.Parallel()
	names := numbered(200)
	mock := annotated(names...)
	slow := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(500 * time.Millisecond)
		mock.ServeHTTP(w, r)
	})
	simulate(t, slow, func(s *simulation) {
		s.run(time.Minute)
		s.expectCondition("Ready", "Unknown/Probing")
		s.restart()
		for s.admitted() != strings.Join(names, " ") {
			s.run(time.Second)
			s.expect("at most 12 requests a tool", len(s.server.Requests("")) <= 12*len(names), true)
		}
		s.run(time.Minute) // the round started again, so the first tools are probed once more
		s.expectCondition("Ready", "True/CatalogPublished")
		s.expect("definitions", s.object.Status.Warnings, "[]")
	})
}

func TestLossesAreConfirmed(t *testing.T) {
	t.Parallel()
	tools := []string{mcptest.Annotated("a"), mcptest.Optional("b"), mcptest.Plain("c", "")}
	whole := mcptest.NewSDK("s", tools...).Stateless()
	for name, c := range map[string]struct {
		lesser http.Handler
		left   string
	}{
		"nothing": {mcptest.NewSDK("s").Stateless(), ""},
		"half":    {mcptest.NewSDK("s", tools[0]).Stateless(), "a"},
		"older":   {mcptest.NewSDK("s", tools...).Stateful(), "c"},
	} {
		for _, restarts := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				simulate(t, whole, func(s *simulation) {
					s.settle("a b c")
					calls := s.calls()
					if restarts {
						s.restart()
					}
					s.server.Set(mcptest.Divert(until(time.Now().Add(2*time.Second)), c.lesser, whole))
					s.poll()
					s.poll()
					s.run(10 * time.Minute)
					s.expectNoCatalogWrite()
					s.expect("status writes and calls", []int{s.statusWrites, s.calls()}, []int{0, calls})

					s.server.Set(c.lesser)
					s.poll()
					s.run(29 * time.Second)
					s.expectNoCatalogWrite()
					s.run(3 * time.Second)
					s.expectAdmitted(c.left)
				})
			})
		}
	}
}

func TestExclusionByARuleWaitsForNothing(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("breaks", "changes", "vanishes"), func(s *simulation) {
		s.settle("breaks changes vanishes")
		s.server.Set(&mcptest.Mock{
			Version: "2", Tools: []string{
				mcptest.BadAnnotation("breaks"), mcptest.Optional("changes"), mcptest.Annotated("new"),
			},
		})
		s.poll()
		s.expectAdmitted("changes vanishes")
		s.run(time.Minute)
		s.expect("catalogs", s.catalogs, "[changes vanishes changes new vanishes changes new]")
	})
}

func TestAnotherURLOwesNothingToTheLast(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a", "b"), func(s *simulation) {
		s.settle("a b")
		s.server.Set(withoutProbes(annotated("a")))
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.URL += "/other" })
		s.run(10 * time.Second)
		s.expectAdmitted("")
	})
}

func TestHiddenToolsOutlastTheReferenceListing(t *testing.T) {
	t.Parallel()
	isWide := func(r mcptest.Request) bool { return r.Header.Get("X-Role") == "admin" }
	narrow := &mcptest.Mock{Tools: []string{mcptest.Plain("public", "")}, Unlisted: []string{mcptest.Optional("purge")}}
	wide := &mcptest.Mock{Tools: []string{mcptest.Plain("public", ""), mcptest.Optional("purge")}}
	simulate(t, mcptest.Divert(isWide, wide, narrow), func(s *simulation) {
		s.object.Spec.HiddenTools.ReferenceAuth = headerFromSecret("X-Role", "admin")
		s.object.Spec.Rules = []v1alpha1.RuleOverride{{Name: "HiddenToolUnchecked", Action: "Exclude"}}
		s.settle("")
		for _, call := range s.server.Requests("tools/call") {
			s.expect("the reference identity made a call", isWide(call), false)
		}
		s.server.Set(mcptest.Divert(isWide, mcptest.Status(401), narrow))
		s.run(time.Hour)
		s.expectCondition("HiddenToolsGuarded", "Unknown/ReferenceAuthFailed")
		s.server.Set(narrow)
		s.poll()
		s.expectNoCatalogWrite()
		s.run(31 * time.Second)
		s.expectAdmitted("public")
	})
}

func TestServerThatIsRestlessCostsNoMoreThanItsPolls(t *testing.T) {
	t.Parallel()
	for name, definition := range map[string]func(stamp string) string{
		"a schema": func(stamp string) string {
			return strings.Replace(mcptest.Annotated("a"), `"query"`, `"`+stamp+`"`, 2)
		},
		"a name": mcptest.Annotated,
	} {
		t.Run(name, func(t *testing.T) {
			var listed atomic.Pointer[[]string]
			var isLax atomic.Bool
			simulate(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				request := mcptest.Peek(r)
				if request.Method == "server/discover" {
					listed.Store(&[]string{definition(time.Now().Format("a150405.000")), mcptest.Annotated("b")})
				}
				(&mcptest.Mock{Tools: *listed.Load(), SkipParamHeaders: isLax.Load() && request.Params.Name == "b"}).
					ServeHTTP(w, r)
			}), func(s *simulation) {
				s.run(time.Minute)
				isLax.Store(true)
				s.run(19 * time.Minute)
				s.expectExcluded("b", "HeaderNotEnforced", "")
				checks := s.server.Listings() / 33 // each takes its samples
				s.expect("a check every 30 s at most, beside polls and rounds", checks < 40+4+10, true)
				s.expect("old evidence is dropped", len(s.published.Memory.Outcomes) < 16, true)
			})
		})
	}
}

func TestCanaryDoesNotKeepALongRoundFromEnding(t *testing.T) {
	t.Parallel()
	names := numbered(60)
	var listings atomic.Int64
	simulate(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(500 * time.Millisecond)
		if mcptest.Peek(r).Method == "server/discover" {
			listings.Add(1)
		}
		version(strconv.FormatInt(listings.Load()%2, 10), true, names...).ServeHTTP(w, r)
	}), func(s *simulation) {
		s.run(10 * time.Minute)
		s.expectCondition("Ready", "True/CatalogPublished")
		s.expectAdmitted(strings.Join(names, " "))
	})
}

func TestServerThatRestartsDuringCalibrationCostsNoTool(t *testing.T) {
	t.Parallel()
	simulate(t, annotated("a"), func(s *simulation) {
		s.settle("a")
		s.requestCheck()
		s.poll()
		namesAgree := func(r mcptest.Request) bool {
			return mcptest.IsCall(r) && r.Params.Name == r.Header.Get("Mcp-Name")
		}
		starting := mcptest.Divert(namesAgree, mcptest.Error(404, -32601, "Method not found"), annotated("a"))
		s.server.Set(mcptest.Divert(until(time.Now().Add(2*time.Second)), starting, annotated("a")))
		s.run(time.Minute)
		s.expectNoCatalogWrite()
	})
}
