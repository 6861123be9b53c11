//go:build interop

package interop

import (
	"slices"
	"strings"
	"testing"
)

type setup struct {
	sdk
	mode, note string
	// legacy is true if the server does not speak 2026-07-28.
	legacy, nginx bool
}

var setups = []setup{
	{sdk: goSDK18, mode: "stateless", note: "stateless"},
	{sdk: goSDK, mode: "stateless", note: "stateless"},
	{sdk: goSDK, mode: "modern-only", note: "stateless, 2026-07-28 only"},
	{sdk: goSDK, mode: "stateless", note: "stateless, behind nginx", nginx: true},
	{sdk: goSDK, mode: "stateful", note: "stateful", legacy: true},
	{sdk: goSDK, mode: "sse", note: "HTTP+SSE", legacy: true},
	{sdk: mcpGo, mode: "default", note: "default"},
	{sdk: mcpGo, mode: "modern-only", note: "advertising 2026-07-28 only"},
	{sdk: tsServer2, mode: "high-level", note: "McpServer"},
	{sdk: tsServer2, mode: "modern-only", note: "McpServer, 2026-07-28 only"},
	{sdk: tsServer2, mode: "low-level", note: "Server"},
	{sdk: typeScript1, mode: "streamable", note: "Streamable HTTP", legacy: true},
	{sdk: typeScript1, mode: "sse", note: "HTTP+SSE", legacy: true},
	{sdk: python, mode: "stateful", note: "stateful", legacy: true},
	{sdk: python, mode: "stateless", note: "stateless", legacy: true},
	{sdk: python, mode: "sse", note: "HTTP+SSE", legacy: true},
}

func TestServers(t *testing.T) {
	t.Parallel()
	tools := readJSON[[]tool](t, servedFile)
	columns := []string{"server"}
	for _, tool := range tools {
		columns = append(columns, "`"+tool.Name+"`")
	}
	verdicts := newTable(t, "tools", len(setups), columns...)
	backends := newTable(t, "backends", len(setups), "server", "protocol", "warnings about the backend")

	for i, setup := range setups {
		label := setup.label(t) + ", " + setup.note
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			s := setup.serve(t, setup.mode)
			if setup.nginx {
				s = s.behindNginx(t)
			}
			r := s.check(t)
			s.wantInert(t, r)
			if isLegacy := r.ProtocolVersion != modernVersion; isLegacy != setup.legacy {
				t.Fatalf("the check spoke protocol %s", r.ProtocolVersion)
			}
			if setup.legacy {
				testLegacy(t, s, setup, tools, r)
			} else {
				testModern(t, s, tools, r)
			}

			row := []string{label}
			for _, tool := range tools {
				row = append(row, verdictCell(r.tool(t, tool.Name).Findings))
			}
			verdicts.rows[i], backends.rows[i] = row, []string{label, r.ProtocolVersion, rulesCell(r.Findings)}
		})
	}
}

func testModern(t *testing.T, s server, tools []tool, r report) {
	truths := map[string]truth{}
	for _, tool := range tools {
		t.Run("inert/"+tool.Name, func(t *testing.T) {
			truth, got := s.truthOf(t, tool), r.tool(t, tool.Name)
			truths[tool.Name] = truth
			wantFindings(t, tool.Name, got.Findings, truth.findings)
			uncallable := slices.ContainsFunc(truth.findings, func(f finding) bool {
				return f.Rule == "HonestHeaderRejected"
			})
			if want := !truth.lieRuns && !uncallable && tool.Name != hiddenTool; got.Admitted != want {
				t.Errorf("admitted is %t, want %t", got.Admitted, want)
			}
		})
		if _, mirrors := tool.honestCall(); len(mirrors) > 0 {
			t.Run("live/"+tool.Name, func(t *testing.T) {
				testLive(t, s, tool, s.truthOf(t, tool), r.tool(t, tool.Name).Admitted)
			})
		}
	}
	t.Run("backend", func(t *testing.T) {
		wantFindings(t, "the backend", r.Findings, s.backendTruth(t, tools, truths))
	})
}

func testLive(t *testing.T, s server, tool tool, truth truth, admitted bool) {
	r := s.check(t, "--live", tool.Name)
	got, want, wantRuns := r.tool(t, tool.Name), slices.Clone(truth.findings), 0
	if truth.lieRuns {
		wantRuns = 1
		// Live calls end at the first run, so they leave the tool's other headers unverified.
		for i := range want[1:] {
			want[i+1].Rule = "HeaderUnverified"
		}
	}
	if r.runs != wantRuns {
		t.Errorf("--live ran %d handlers, want %d", r.runs, wantRuns)
	}
	if got.Admitted != admitted {
		t.Errorf("admitted is %t with --live, and %t without", got.Admitted, admitted)
	}
	wantFindings(t, tool.Name, got.Findings, want)
}

func testLegacy(t *testing.T, s server, setup setup, tools []tool, r report) {
	if s.counters(t).SessionsOpened == 0 {
		t.Error("the server counted no session, so it cannot show that they are closed")
	}
	for _, tool := range tools {
		var want []finding
		if _, mirrors := tool.honestCall(); len(mirrors) > 0 {
			want = []finding{{"HeaderUnverified", mirrors[0].pointer()}}
		}
		got := r.tool(t, tool.Name)
		wantFindings(t, tool.Name, got.Findings, want)
		if got.Admitted != (want == nil) {
			t.Errorf("%s: admitted is %t", tool.Name, got.Admitted)
		}
	}

	lying, send := anyLie(tools), s.callLegacy
	if setup.mode == "sse" {
		send = s.callOverSSE
	}
	if runs := s.runsDuring(t, func() { send(t, lying) }); runs != 1 {
		t.Errorf("a lying call ran %d handlers, though this protocol has no header check", runs)
	}
	if live := s.check(t, "--live", lying.name); live.runs != 0 || live.exitCode != 2 ||
		!strings.Contains(live.text, "never checks headers") {
		t.Errorf("--live ran %d handlers and exited with %d, want a refusal:\n%s", live.runs, live.exitCode, live.text)
	}
}
