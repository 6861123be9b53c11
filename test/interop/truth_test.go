//go:build interop

package interop

import (
	"net/http"
	"slices"
	"testing"
)

// truth is what real calls showed of one tool, as the findings that a check owes.
type truth struct {
	findings []finding
	// lieRuns is true if a differing or missing header, or one for an absent optional argument, ran the handler.
	lieRuns bool
	// repeatRuns is true if a second line ran the handler, though the header is otherwise checked.
	repeatRuns bool
}

// send makes a real call. What counts is the handler counter, whatever the reply says.
func (s server) send(t *testing.T, call toolCall) (ran bool, r reply) {
	t.Helper()
	runs := s.runsDuring(t, func() { r = s.postModern(t, call.header, "tools/call", call.params()) })
	return runs > 0, r
}

// runs reports whether a lie ran the handler. If not, the header check must be what stopped it.
func (s server) runs(t *testing.T, call toolCall) bool {
	t.Helper()
	ran, r := s.send(t, call)
	if !ran && !r.isHeaderMismatch() {
		t.Fatalf("a call of %s neither ran nor got -32020, so it shows nothing: %d %s", call.name, r.status, r.text)
	}
	return ran
}

func (s server) truthOf(t *testing.T, tool tool) (found truth) {
	t.Helper()
	honest, mirrors := tool.honestCall()
	if !s.runs(t, honest) {
		if len(mirrors) == 0 {
			t.Fatalf("%s has no headers, yet got -32020", tool.Name)
		}
		return truth{findings: []finding{{"HonestHeaderRejected", mirrors[0].pointer()}}}
	}

	for _, m := range mirrors {
		differingRuns, missingRuns := s.runs(t, tool.lyingCall(differing, m)), s.runs(t, tool.lyingCall(missing, m))
		checked := !differingRuns && !missingRuns
		found.repeatRuns = s.runs(t, tool.lyingCall(repeated, m)) && checked || found.repeatRuns
		orphanRuns, orphanReply := s.send(t, tool.lyingCall(orphan, m))

		var rule string
		switch {
		case !checked && tool.Name == hiddenTool:
			rule, found.lieRuns = "HiddenToolUnchecked", true
		case !checked:
			rule, found.lieRuns = "HeaderNotEnforced", true
		case orphanReply.isHeaderMismatch():
			continue
		case m.required == orphanRuns:
			t.Fatalf("no rule describes %s without the argument of %s: required is %t, and the handler ran is %t",
				tool.Name, m.header, m.required, orphanRuns)
		case m.required:
			rule = "RequiredOrphanHeaderAccepted"
		default:
			rule, found.lieRuns = "OrphanHeaderAccepted", true
		}
		found.findings = append(found.findings, finding{rule, m.pointer()})
	}
	return found
}

// backendTruth returns the findings that a check owes for the server as a whole.
func (s server) backendTruth(t *testing.T, tools []tool, truths map[string]truth) (findings []finding) {
	t.Helper()
	if slices.ContainsFunc(tools, func(tool tool) bool { return truths[tool.Name].repeatRuns }) {
		findings = append(findings, finding{Rule: "RepeatedHeaderAccepted"})
	}
	if s.runsDuring(t, func() { s.callLegacy(t, anyLie(tools)) }) > 0 {
		findings = append(findings, finding{Rule: "LegacyProtocolAccepted"})
	}
	misnamed, _ := tools[0].honestCall()
	misnamed.header.Set("Mcp-Name", tools[1].Name)
	if s.runs(t, misnamed) ||
		s.postModern(t, http.Header{"Mcp-Method": {"prompts/list"}}, "tools/list", object{}).Result != nil {
		findings = append(findings, finding{Rule: "StandardHeadersNotEnforced"})
	}
	return findings
}

// anyLie returns a call with a differing header, for the first tool that has one.
func anyLie(tools []tool) toolCall {
	for _, tool := range tools {
		if _, mirrors := tool.honestCall(); len(mirrors) > 0 {
			return tool.lyingCall(differing, mirrors[0])
		}
	}
	panic("no tool declares a header")
}
