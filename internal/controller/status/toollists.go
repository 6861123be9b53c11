package status

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// By the size step that causes them.
var sizeWarnings = []v1alpha1.ToolFinding{
	warning("DefinitionsCompressed", "To fit 1 MiB, the catalog holds tools.json.gz in place of tools.json.",
		"Make sure that every program that reads the catalog supports that key, or admit fewer tools."),
	warning("DefinitionsOmitted", "To fit 1 MiB, the catalog holds names and digests but no definitions.",
		"Admit fewer tools, or split the backend."),
	warning("ExclusionsOmitted", "To fit 1 MiB, the catalog does not list the excluded tools.",
		"List fewer tools, or split the backend."),
}

var contentSizeWarnings = map[store.SizeStep]v1alpha1.ToolFinding{
	store.WithoutDefinitions: warning("ContentDefinitionsOmitted",
		"The catalog lacks definitions of content, so the guard leaves out such content if it changes.",
		"Admit fewer tools or less content, or split the backend."),
	store.WithoutExclusions: warning("ContentOmitted",
		"The tools leave no room for content in the catalog. If approval is required, or if any content is excluded, "+
			"the guard serves none.", "Admit fewer tools, or split the backend."),
}

func warning(reason, problem, fix string) v1alpha1.ToolFinding {
	entry := v1alpha1.ToolFinding{Reason: reason}
	entry.Message, entry.Fix = rule.Describe(problem, fix)
	return entry
}

func reviewWarning(err error) v1alpha1.ToolFinding {
	const reason = "ReviewUnavailable"
	if errors.Is(err, store.ErrNotOurs) {
		const problem = "The ConfigMap <name>-review is not owned by this MCPBackend, so held tools cannot be reviewed."
		return warning(reason, problem, "Delete it.")
	}
	problem := "The review ConfigMap could not be written: " + err.Error() + "."
	return warning(reason, problem, "Check quotas and admission policies.")
}

// maxPolicyWarnings leaves room for the warnings about tools.
const maxPolicyWarnings = 20

// describeTools fills in the counts and the bounded lists of a status.
func describeTools(
	status *v1alpha1.MCPBackendStatus, c *store.Catalog, policyWarnings []v1alpha1.ToolFinding, reviewErr error,
) {
	status.Tools = new(c.Verdict.Counts())
	status.ExcludedTools = excludedTools(c.Verdict.OnlyTools())
	status.GuardedTools = guardedTools(c.Verdict.OnlyTools())
	status.Content, status.ExcludedContent = nil, excludedTools(c.Verdict.OnlyContent())
	if counts := c.Verdict.ContentCounts(); counts.Listed > 0 {
		status.Content = &counts
	}
	status.HiddenTools = hiddenTools(c.Verdict)

	var first []v1alpha1.ToolFinding
	switch c.Size {
	case store.Whole:
	case store.Compressed:
		first = slices.Clone(sizeWarnings[:1])
	case store.WithoutDefinitions, store.WithoutExclusions:
		first = slices.Clone(sizeWarnings[1:c.Size])
	}
	if warning, isShort := contentSizeWarnings[c.ContentSize]; isShort {
		first = append(first, warning)
	}
	if reviewErr != nil {
		first = append(first, reviewWarning(reviewErr))
	}
	first = append(first, policyWarnings[:min(len(policyWarnings), maxPolicyWarnings)]...)
	status.Warnings = warnings(first, c.Verdict)
}

// entryFor escapes again, since the finding may come from an unconfirmed catalog, which anyone could have edited.
func entryFor(tool *policy.Tool, finding rule.Finding) v1alpha1.ToolFinding {
	entry := v1alpha1.ToolFinding{
		Reason:  finding.Rule,
		Policy:  safetext.Line(finding.Policy, validation.DNS1123LabelMaxLength),
		Pointer: safetext.Line(finding.Pointer, rule.MaxMessageBytes),
	}
	entry.Message, entry.Fix = finding.Describe()
	if tool != nil {
		entry.Name, entry.Digest = tool.Label(), v1alpha1.Digest(tool.Digest)
	}
	return entry
}

func excludedTools(v policy.Verdict) []v1alpha1.ToolFinding {
	var entries []v1alpha1.ToolFinding
	for _, faults := range []bool{true, false} {
		for i := 0; i < len(v.Tools) && len(entries) < v1alpha1.MaxStatusEntries; i++ {
			if tool := &v.Tools[i]; !tool.Admitted && tool.Faulty() == faults {
				entries = append(entries, entryFor(tool, *tool.Cause()))
			}
		}
	}
	return entries
}

func guardedTools(v policy.Verdict) []v1alpha1.ToolFinding {
	var entries []v1alpha1.ToolFinding
	for i := 0; i < len(v.Tools) && len(entries) < v1alpha1.MaxStatusEntries; i++ {
		if finding := v.Tools[i].GuardedFor(); finding != nil {
			entries = append(entries, entryFor(&v.Tools[i], *finding))
		}
	}
	return entries
}

func warnings(entries []v1alpha1.ToolFinding, v policy.Verdict) []v1alpha1.ToolFinding {
	add := func(tool *policy.Tool, findings []rule.Finding) {
		for _, finding := range rule.Reported(findings) {
			if finding.Action == rule.Warn && len(entries) < v1alpha1.MaxStatusEntries {
				entries = append(entries, entryFor(tool, finding))
			}
		}
	}
	add(nil, v.Findings)
	for i := range v.Hidden {
		add(&v.Hidden[i], slices.DeleteFunc(slices.Clone(v.Hidden[i].Findings), func(f rule.Finding) bool {
			return f.Kind() != rule.Backend
		}))
	}
	for i := range v.Tools {
		if v.Tools[i].Admitted {
			add(&v.Tools[i], v.Tools[i].Findings)
		}
	}
	return entries
}

func hiddenTools(v policy.Verdict) []v1alpha1.HiddenToolStatus {
	var entries []v1alpha1.HiddenToolStatus
	for _, enforcement := range []catalog.Enforcement{catalog.NotEnforced, catalog.Unverified, catalog.Enforced} {
		explains := hindersProbe
		if enforcement == catalog.NotEnforced {
			explains = firedBy(rule.HiddenToolUnchecked, rule.OrphanHeaderAccepted)
		}
		for _, tool := range v.Hidden {
			if tool.WorstEnforcement() != enforcement || len(entries) == v1alpha1.MaxStatusEntries {
				continue
			}
			entry := v1alpha1.HiddenToolStatus{Name: tool.Label(), Enforcement: string(enforcement)}
			if i := slices.IndexFunc(tool.Findings, explains); i >= 0 {
				entry.Reason = tool.Findings[i].Rule
				entry.Message, entry.Fix = tool.Findings[i].Describe()
			}
			entries = append(entries, entry)
		}
	}
	return entries
}
