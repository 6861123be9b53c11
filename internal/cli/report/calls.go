package report

import (
	"slices"
	"strings"
)

// The outcomes of a call.
const (
	CallAllowed = "allowed"
	CallRefused = "refused"
	CallUnknown = "unknown"
)

// Call is one that check --calls has judged.
type Call struct {
	Line    int    `json:"line"`
	Tool    string `json:"tool"`
	Outcome string `json:"outcome"`
	// Expected is an outcome, or a rule that the call must fail.
	Expected    string   `json:"expected"`
	Rule        string   `json:"rule,omitempty"`
	Message     string   `json:"message,omitempty"`
	WouldRefuse []string `json:"wouldRefuse,omitempty"`
}

func (c Call) isUnexpected() bool {
	return c.Expected != c.Outcome && c.Expected != c.Rule && !slices.Contains(c.WouldRefuse, c.Expected)
}

// HasUnexpectedCalls reports whether some call has another outcome than its line expects.
func (c *Check) HasUnexpectedCalls() bool { return slices.ContainsFunc(c.Calls, Call.isUnexpected) }

func (p *Printer) calls(calls []Call) {
	if len(calls) == 0 {
		return
	}
	p.Line(Plain, "")
	unexpected := 0
	for _, c := range calls {
		text := c.Outcome
		if c.Message != "" {
			text += ": " + c.Message
		}
		if len(c.WouldRefuse) > 0 {
			text += " (audited by " + strings.Join(c.WouldRefuse, ", ") + ")"
		}
		if c.isUnexpected() {
			unexpected++
			p.Line(Red, "FAIL line %d: %s is %s (expected: %s)", c.Line, c.Tool, text, c.Expected)
		} else {
			p.Line(Plain, "ok   line %d: %s is %s", c.Line, c.Tool, text)
		}
	}
	p.Line(Bold, "%s: %d as expected, %d not", Count(len(calls), "call"), len(calls)-unexpected, unexpected)
}
