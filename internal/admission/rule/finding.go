package rule

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// MaxMessageBytes bounds a finding's message and its pointer.
const MaxMessageBytes = 512

// Finding is one place at which a rule fired.
type Finding struct {
	Rule   string `json:"rule"`
	Action Action `json:"action"`
	// Pointer is a JSON Pointer into the tool. It is not escaped for display.
	Pointer string `json:"pointer,omitempty"`
	Problem string `json:"problem"`
	// Advice replaces the rule's general fix.
	Advice string `json:"advice,omitempty"`
	// Presumed is true if the server could not be shown to pass the rule. That is
	// enough to exclude where a policy asks for it, and is not worth a warning.
	Presumed bool `json:"presumed,omitzero"`
	// Policy names the MCPPolicy that the finding, or its action, comes from.
	Policy string `json:"policy,omitempty"`
}

// At returns a finding with the rule's default action.
func (r *Rule) At(pointer, format string, args ...any) Finding {
	return Finding{
		Rule:    r.Name,
		Action:  r.Default,
		Pointer: safetext.Bound(pointer, MaxMessageBytes),
		Problem: safetext.Line(fmt.Sprintf(format, args...), MaxMessageBytes),
	}
}

// Presume returns a finding about a server that could not be shown to pass the rule.
func (r *Rule) Presume(format string, args ...any) Finding {
	finding := r.At("", format, args...)
	finding.Presumed = true
	return finding
}

// WithFix returns the finding with a fix that suits it better than the rule's.
func (f Finding) WithFix(advice string) Finding {
	f.Advice = advice
	return f
}

// IsProbed reports whether the finding is one that probes give.
func (f Finding) IsProbed() bool { return f.Kind() == Probed }

// OnPod returns the finding with the name of the pod that it is about.
func (f Finding) OnPod(pod string) Finding {
	f.Problem = safetext.Bound("Pod "+pod+": "+f.Problem, MaxMessageBytes)
	return f
}

var podPrefix = regexp.MustCompile(`^Pod \S+: `)

// OnNoPod undoes OnPod.
func (f Finding) OnNoPod() Finding {
	f.Problem = podPrefix.ReplaceAllString(f.Problem, "")
	return f
}

const needsException = " Such an override needs an exception in the policy."

// Fix says what to change.
func (f Finding) Fix() string {
	if f.Action == Guard && f.IsProbed() {
		return "Nothing is needed behind the guard, which enforces the headers unless it only audits. " +
			"Exports have the tool only once probes show that the server checks them too."
	}
	fix := f.Advice
	r := Named(f.Rule)
	if fix == "" && r != nil {
		fix = r.Fix
	}
	if f.Policy != "" && strings.Contains(fix, "spec.rules") && !strings.HasSuffix(fix, needsException) {
		fix += needsException
	}
	return fix
}

// maxFixBytes leaves room for the problem in a message, and bounds what the field fix adds to a status.
const maxFixBytes = 320

const fixPrefix = " Fix: "

// Describe returns a message that joins a problem and its fix, and the fix as that message has it. Both are
// escaped and bounded. Where they are too long together, the problem is cut.
func Describe(problem, fix string) (message, shownFix string) {
	shownFix = safetext.Line(fix, maxFixBytes)
	ending := fixPrefix + shownFix
	return safetext.Line(problem, MaxMessageBytes-len(ending)) + ending, shownFix
}

// ProblemIn undoes Describe. With a fix that the message does not end in, it returns the whole message.
func ProblemIn(message, fix string) string { return strings.TrimSuffix(message, fixPrefix+fix) }

// Describe returns the finding's message and fix, as a status holds them.
func (f Finding) Describe() (message, fix string) {
	problem := f.Problem
	if f.Policy != "" {
		problem = "MCPPolicy " + f.Policy + ": " + problem
	}
	return Describe(problem, f.Fix())
}

// Message joins problem and fix.
func (f Finding) Message() string {
	message, _ := f.Describe()
	return message
}

// Kind returns the kind of the finding's rule.
func (f Finding) Kind() Kind {
	if r := Named(f.Rule); r != nil {
		return r.Kind
	}
	return ""
}

// Reported returns the findings to show to a user. It drops ignored ones, and an UnportableSchema warning where
// BreaksClients reports the same place. Verdicts keep both, because each rule can be overridden separately.
func Reported(findings []Finding) []Finding {
	isRedundant := func(f Finding) bool {
		return f.Rule == UnportableSchema.Name && f.Action == Warn &&
			slices.ContainsFunc(findings, func(other Finding) bool {
				return other.Rule == BreaksClients.Name && other.Action != Ignore && other.Pointer == f.Pointer
			})
	}
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool {
		return f.Action == Ignore || isRedundant(f)
	})
}

// Sort orders findings by rule, then place.
func Sort(findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(rank[a.Rule]-rank[b.Rule], strings.Compare(a.Pointer, b.Pointer),
			strings.Compare(a.Problem, b.Problem))
	})
}

// FirstOfEachRule keeps the first finding of each rule. The findings must be sorted.
func FirstOfEachRule(findings []Finding) []Finding {
	if len(findings) < 2 {
		return findings
	}
	return slices.Clone(slices.CompactFunc(slices.Clone(findings), func(a, b Finding) bool { return a.Rule == b.Rule }))
}
