package check

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var usualTools = []string{mcptest.Optional("opt"), mcptest.Plain("plain", ""), mcptest.Annotated("req")}

func TestRealServer(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		nested := `{"name":"nested","inputSchema":{"type":"object","properties":{"list":{"type":["array","null"],` +
			`"items":{}},"in":{"type":"object","properties":{` +
			`"n":{"type":"integer","x-mcp-header":"N"},"b":{"type":"boolean","x-mcp-header":"B"}}}}}}`
		// "field" is a word of go-sdk's stop reply.
		sdk := mcptest.NewSDK("real",
			append([]string{
				nested, mcptest.Annotated("field"), mcptest.Annotated("née 1"), mcptest.Optional("guarded"),
			}, usualTools...)...)
		sdk.ListAlso(mcptest.BadAnnotation("bad"))
		sdk.Hide("guarded")
		sdk.DispatchUnlisted("unguarded")
		b := newBackend(t, sdk.Stateless())
		b.input.Hidden = [][]byte{
			[]byte(mcptest.Optional("guarded")), []byte(mcptest.Optional("unguarded")),
			[]byte(mcptest.Plain("headerless", "")), []byte(mcptest.Optional("opt")),
		}
		b.expect("-bad:InvalidHeaderName +field +nested +née 1:UnusualToolName +opt +plain +req ?guarded " +
			"?unguarded:HiddenToolUnchecked !LegacyProtocolAccepted")
		if sdk.Runs.Load() != 0 || b.CallsTo("bad")+b.CallsTo("plain")+b.CallsTo("headerless") > 0 {
			t.Errorf("%d handlers ran, or a tool was named that need not be", sdk.Runs.Load())
		}
	})
}

func TestUnsafeIntegers(t *testing.T) {
	integer := func(name, bounds string) string {
		return `{"name":"` + name +
			`","inputSchema":{"type":"object","required":["n"],"properties":{"n":{"type":"integer",` + bounds +
			`"x-mcp-header":"N"}}}}`
	}
	tools := []string{integer("bounded", `"minimum":0,"maximum":100,`), integer("unbounded", "")}
	isUnsafe := func(r mcptest.Request) bool { return len(r.Header.Get("Mcp-Param-N")) > 15 }
	strict, careless := &mcptest.Mock{Tools: tools}, &mcptest.Mock{Tools: tools, SkipParamHeaders: true}
	inBubble(t, func(t *testing.T) {
		newBackend(t, strict).expect("+bounded +unbounded")
		newBackend(t, mcptest.Divert(isUnsafe, careless, strict)).expect("+bounded +unbounded:UnsafeIntegerAccepted")
		expectRuns(t, 0, strict)
		expectRuns(t, 0, careless)
	})
}

func TestOlderServerIsNotProbed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := newBackend(t, mcptest.NewSDK("old", usualTools...).Stateful())
		if calls := b.expect("-opt:HeaderUnverified +plain -req:HeaderUnverified"); calls > 0 {
			t.Errorf("sent %d calls", calls)
		}
		b.expectMessage("req", "Stateless")
	})
}

func TestMisbehavingServers(t *testing.T) {
	t.Parallel()
	const unverified = "-opt:HeaderUnverified +plain -req:HeaderUnverified"
	for name, c := range map[string]struct {
		mock *mcptest.Mock
		want string
	}{
		"strict": {&mcptest.Mock{}, "+opt +plain +req"},
		"ignores param headers": {
			&mcptest.Mock{SkipParamHeaders: true}, "-opt:HeaderNotEnforced +plain -req:HeaderNotEnforced",
		},
		"accepts orphans": {
			&mcptest.Mock{AcceptOrphans: true}, "-opt:OrphanHeaderAccepted +plain +req:RequiredOrphanHeaderAccepted",
		},
		"accepts repeats": {&mcptest.Mock{AcceptRepeats: true}, "+opt +plain +req !RepeatedHeaderAccepted"},
		"lenient":         {&mcptest.Mock{Lenient: true}, unverified},
		"lenient and unchecked": {
			&mcptest.Mock{Lenient: true, SkipParamHeaders: true, SkipStandardHeaders: true},
			unverified + " !StandardHeadersNotEnforced",
		},
		"ignores Mcp-Name": {&mcptest.Mock{SkipStandardHeaders: true}, unverified + " !StandardHeadersNotEnforced"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				c.mock.Tools = usualTools
				b := newBackend(t, c.mock)
				b.expect(c.want)
				expectRuns(t, 0, c.mock)
				if named := b.CallsTo("opt") + b.CallsTo("req"); strings.HasPrefix(c.want, unverified) && named > 0 {
					t.Errorf("real tools were named %d times without calibration", named)
				}
			})
		})
	}
}

func TestCatchAllServerEndsCalibrationAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		for _, skipsNames := range []bool{true, false} {
			mock := &mcptest.Mock{Tools: usualTools, Lenient: true, CatchAll: true, SkipStandardHeaders: skipsNames}
			b := newBackend(t, mock)
			b.check()
			b.expectMessage("req", "made-up tool with a result")
			expectRuns(t, 1, mock) // for a made-up name
		}
	})
}

func TestWhatIsSent(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := newBackend(t, &mcptest.Mock{
			Tools: []string{mcptest.Annotated("a_write"), mcptest.ReadOnly(mcptest.Annotated("z_read"))},
		})
		b.expect("+a_write +z_read")
		calls, connections := b.Requests("tools/call"), map[int64]bool{}
		for _, call := range calls {
			if string(call.Params.RequestState) != "1" || connections[call.Connection] {
				t.Fatalf("a call is not spoiled, or shares its connection: %+v", call)
			}
			connections[call.Connection] = true
		}
		first := slices.IndexFunc(calls, func(r mcptest.Request) bool {
			return !strings.Contains(r.Params.Name, "mcpadmit_")
		})
		if control := calls[first]; first < 25 || control.Params.Name != "z_read" ||
			string(control.Params.Arguments) != `{"query":[],"region":"mcpadmit-probe"}` {
			t.Errorf("call %d is the first to name a tool: %s with %s", first, control.Params.Name,
				control.Params.Arguments)
		}
		// A control and eight lies each, and the two traits on the read-only tool alone.
		if b.CallsTo("a_write") != 9 || b.CallsTo("z_read") != 11 {
			t.Errorf("%d and %d calls", b.CallsTo("a_write"), b.CallsTo("z_read"))
		}
	})
}

func TestProbesThatAreRedirectedStillUseNewConnections(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		mux := http.NewServeMux()
		mux.Handle("/mcp/", &mcptest.Mock{Tools: usualTools})
		b := newBackend(t, mux) // which redirects /mcp
		b.expect("+opt +plain +req")
		ids := map[int64]string{}
		for _, call := range b.Requests("tools/call") {
			if id, isUsed := ids[call.Connection]; isUsed && id != string(call.ID) {
				t.Fatalf("%+v shares its connection", call)
			}
			ids[call.Connection] = string(call.ID)
		}
	})
}

func TestServerThatCrashesOnAWrongMethodIsStillProbed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		wrongMethod := func(r mcptest.Request) bool { return r.Header.Get("Mcp-Method") != r.Method }
		newBackend(t, mcptest.Divert(wrongMethod, mcptest.Status(500), &mcptest.Mock{Tools: usualTools})).
			expect("+opt +plain +req")
	})
}

func TestEachHeaderHasItsOwnVerdict(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const two = `{"name":"two","inputSchema":{"type":"object","properties":{"a":{"type":"string",` +
			`"x-mcp-header":"A"},"b":{"type":"string","x-mcp-header":"B"}}}}`
		checksOnlyA := &mcptest.Mock{
			Tools: []string{strings.Replace(two, `,"x-mcp-header":"B"`, "", 1), mcptest.Annotated("one")},
		}
		b := newBackend(t, mcptest.Divert(mcptest.IsCall, checksOnlyA, &mcptest.Mock{
			Tools: []string{two, mcptest.Annotated("one")},
		}))
		b.expect("+one -two:HeaderNotEnforced")
		if got, _ := json.Marshal(b.last.Verdict.Tools[1].Enforcement); string(got) != `["Enforced","NotEnforced"]` {
			t.Errorf("got %s", got)
		}
	})
}

func TestProxyThatDropsHeaders(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		sdk := mcptest.NewSDK("real", usualTools...)
		handler := sdk.Stateless()
		b := newBackend(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del("Mcp-Param-Job")
			handler.ServeHTTP(w, r)
		}))
		b.expect("-opt:HonestHeaderRejected +plain +req !LegacyProtocolAccepted")
		if b.CallsTo("opt") != 1 || sdk.Runs.Load() != 0 {
			t.Errorf("%d calls, %d runs", b.CallsTo("opt"), sdk.Runs.Load())
		}
	})
}

func TestToolRoutedElsewhere(t *testing.T) {
	t.Parallel()
	for name, routed := range map[string]func(mcptest.Request) bool{
		"by header": func(r mcptest.Request) bool { return r.Header.Get("Mcp-Name") == "req" },
		"by prefix": func(r mcptest.Request) bool { return strings.HasPrefix(r.Params.Name, "req") },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				strict, lenient := &mcptest.Mock{Tools: usualTools}, &mcptest.Mock{
					Tools: usualTools, Lenient: true, SkipStandardHeaders: true, SkipParamHeaders: true,
				}
				b := newBackend(t, mcptest.Divert(routed, lenient, strict))
				b.expect("+opt +plain -req:HeaderUnverified")
				b.expectMessage("req", "routed")
				expectRuns(t, 0, strict, lenient)
			})
		})
	}
}

func everyNth(n int64) func(mcptest.Request) bool {
	var count atomic.Int64
	return func(r mcptest.Request) bool { return mcptest.IsCall(r) && count.Add(1)%n == 0 }
}

func TestMixedReplicas(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		for _, n := range []int64{2, 3, 10} {
			strict, lenient := &mcptest.Mock{Tools: usualTools}, &mcptest.Mock{
				Tools: usualTools, Lenient: true, SkipParamHeaders: true,
			}
			newBackend(t, mcptest.Divert(everyNth(n), lenient, strict)).
				expect("-opt:HeaderUnverified +plain -req:HeaderUnverified")
			expectRuns(t, 0, strict, lenient)
		}
		// This replica stops spoiled calls like the others, so only the lies can find it.
		unchecked := &mcptest.Mock{Tools: usualTools, SkipParamHeaders: true}
		newBackend(t, mcptest.Divert(everyNth(7), unchecked, &mcptest.Mock{Tools: usualTools})).
			expect("-opt:HeaderNotEnforced +plain -req:HeaderNotEnforced")
		expectRuns(t, 0, unchecked)
	})
}

func TestFailureOfOneToolCostsOnlyThatTool(t *testing.T) {
	routed := func(r mcptest.Request) bool { return r.Header.Get("Mcp-Name") == "first" }
	healthy := &mcptest.Mock{Tools: []string{mcptest.ReadOnly(mcptest.Annotated("first")), mcptest.Optional("second")}}
	for want, handler := range map[string]http.Handler{
		"HTTP 401": mcptest.Divert(mcptest.CallsTo("first"), mcptest.Status(401), healthy),
		"HTTP 403": mcptest.Divert(mcptest.CallsTo("first"), mcptest.Status(403), healthy),
		"HTTP 429": mcptest.Divert(mcptest.CallsTo("first"), mcptest.Limited(60), healthy),
		"HTTP 502": mcptest.Divert(routed, mcptest.Status(502), healthy),
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBackend(t, handler)
			b.expect("-first:HeaderUnverified +second")
			b.expectMessage("first", want)
			if b.last.SuspectedRuns != nil {
				t.Errorf("%s is taken for a sign of a run", want)
			}
		})
	}
}

func TestRoundThatKeepsFailingEnds(t *testing.T) {
	for want, trouble := range map[string]http.HandlerFunc{
		"HTTP 503": mcptest.Status(503), "HTTP 429": mcptest.Limited(3600), "HTTP 500": mcptest.Status(500),
		"Timeout": mcptest.Hang,
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBackend(t, mcptest.Divert(mcptest.IsCall, trouble, &mcptest.Mock{Tools: usualTools}))
			started := time.Now()
			b.expect("-opt:HeaderUnverified +plain -req:HeaderUnverified")
			b.expectMessage("req", want)
			if took := time.Since(started); took > 2*time.Minute {
				t.Errorf("%s kept the user waiting for %s", want, took)
			}
		})
	}
}

func TestSpoilerThatCrashesTheServerGivesWayToTheOther(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		spoiledState := func(r mcptest.Request) bool { return r.Params.RequestState != nil }
		sdk := mcptest.NewSDK("s", usualTools...)
		newBackend(t, mcptest.Divert(spoiledState, mcptest.Status(500), sdk.Stateless())).
			expect("+opt +plain +req !LegacyProtocolAccepted")
	})
}

func TestCalibrationSaysWhatTheServerAnswered(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := newBackend(t, &mcptest.Mock{Tools: usualTools, Lenient: true})
		b.check()
		b.expectMessage("req", `HTTP 200 with error -32602 "Unknown tool: #"`)
	})
}

func TestWorseServerNeverPassesAStricterPolicy(t *testing.T) {
	for _, strict := range []string{
		"StandardHeadersNotEnforced", "LegacyProtocolAccepted", "RepeatedHeaderAccepted", "HiddenToolUnchecked",
	} {
		synctest.Test(t, func(t *testing.T) {
			unprobeable := func(r mcptest.Request) bool { return mcptest.IsCall(r) || r.Method == "initialize" }
			for _, worse := range []http.Handler{
				mcptest.NewSDK("old", usualTools...).Stateful(),
				mcptest.Divert(unprobeable, mcptest.Status(503), &mcptest.Mock{Tools: usualTools}),
			} {
				b := newBackend(t, worse)
				b.input.Hidden = [][]byte{[]byte(mcptest.Optional("secret"))}
				b.expect("-opt:HeaderUnverified +plain -req:HeaderUnverified ?secret:HeaderUnverified")
				b.input.Spec.Rules = []v1alpha1.RuleOverride{{Name: v1alpha1.RuleName(strict), Action: "Exclude"}}
				b.check()
				if cause := b.last.Verdict.ByItem()[rule.ItemLabelled("plain")].Cause(); cause == nil ||
					cause.Rule != strict {
					t.Errorf("%s: got %s", strict, summary(b.last))
				}
			}
		})
	}
}

func TestLiveSparesAToolThatMayHaveRun(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		tools := []string{mcptest.Annotated("a")}
		lenient := &mcptest.Mock{Tools: tools, Lenient: true, SkipParamHeaders: true}
		b := newBackend(t, mcptest.Divert(mcptest.CallsTo("a"), lenient, &mcptest.Mock{Tools: tools}))
		b.options.Live = "a"
		b.expect("-a:HeaderUnverified")
		expectRuns(t, 1, lenient)
	})
}

func TestDisabledProbesSendNoCall(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := newBackend(t, &mcptest.Mock{Tools: usualTools})
		b.expect("+opt +plain +req")
		b.input.Spec.Probes.Enabled = new(false)
		b.input.Spec.Rules = []v1alpha1.RuleOverride{
			{Name: "HeaderUnverified", Action: "Warn", Tools: []v1alpha1.Pattern{"r*"}},
		}
		if calls := b.expect("-opt:HeaderUnverified +plain +req:HeaderUnverified"); calls > 0 {
			t.Errorf("sent %d calls", calls)
		}
	})
}

func TestPolicyKeepsToolsFromBeingProbed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := newBackend(t, &mcptest.Mock{Tools: usualTools})
		b.input.Spec.Tools.Exclude, b.input.Spec.Approval.Required = []v1alpha1.Pattern{"opt"}, true
		if b.expect("-opt:FilteredByPolicy -plain:NotApproved -req:NotApproved"); b.CallsTo("opt")+
			b.CallsTo("req") > 0 {
			t.Error("an excluded tool was named")
		}
	})
}

func TestLive(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mock       *mcptest.Mock
		live, want string
		runs       int64
	}{
		"enforced": {
			&mcptest.Mock{Lenient: true}, "opt", "+opt +plain -req:HeaderUnverified ?secret:HeaderUnverified", 0,
		},
		"not enforced": {
			&mcptest.Mock{Lenient: true, SkipParamHeaders: true}, "req",
			"-opt:HeaderUnverified +plain -req:HeaderNotEnforced ?secret:HeaderUnverified", 1,
		},
		"orphan": {
			&mcptest.Mock{Lenient: true, AcceptOrphans: true}, "opt",
			"-opt:OrphanHeaderAccepted +plain -req:HeaderUnverified ?secret:HeaderUnverified", 1,
		},
		"hidden": {
			&mcptest.Mock{Unlisted: []string{mcptest.Optional("secret")}}, "secret",
			"+opt +plain +req ?secret:HiddenToolUnchecked", 1,
		},
		"hidden absent": {&mcptest.Mock{}, "secret", "+opt +plain +req ?secret:HeaderUnverified", 0},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				c.mock.Tools = usualTools
				b := newBackend(t, c.mock)
				b.options.Live, b.input.Hidden = c.live, [][]byte{[]byte(mcptest.Optional("secret"))}
				b.expect(c.want)
				expectRuns(t, c.runs, c.mock)
			})
		})
	}
}
