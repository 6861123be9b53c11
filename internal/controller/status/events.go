package status

import (
	"fmt"
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	changes "github.com/mcpadmit/mcpadmit/internal/admission/change"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
)

// Event is a Kubernetes Event about a backend.
type Event struct {
	Warning      bool
	Reason, Note string
	// Tool keeps the recorder from merging the Events of different tools into one series.
	Tool string
	// ID is set for the change of a tool. It is the same in every process that reports the change.
	ID string
}

func (b *builder) addNewsEvents() {
	b.ReportedNews = true
	news := b.state.News
	switch news.Recovery {
	case backend.Adopted:
		b.Events = append(b.Events, Event{Reason: "CatalogAdopted",
			Note: "The catalog ConfigMap exists, but the status has no record of it, " +
				"as happens after a restore from backup. The catalog stays in use. " +
				"Until a check succeeds, tools can be removed from it but not added."})
	case backend.Emptied:
		b.Events = append(b.Events, Event{Warning: true, Reason: "CatalogNotTrusted",
			Note: "The catalog was edited or deleted while the manager was down. " +
				"It stays empty until the next successful check."})
	case backend.Distrusted:
		b.Events = append(b.Events, Event{Warning: true, Reason: "CatalogNotTrusted",
			Note: "The catalog ConfigMap exists, but the status has no record of it, " +
				"as happens after a restore from backup. Because an MCPPolicy is enforced, the catalog was emptied. " +
				"It stays empty until the next successful check."})
	}
	if len(news.Changes) == 0 {
		return
	}
	tools := b.state.Wanted.Catalog.Verdict.ByItem()
	reported := news.Changes[:min(len(news.Changes), v1alpha1.MaxRecentChanges)]
	for _, change := range reported {
		b.ChangeEvents = append(b.ChangeEvents, changeEvent(change, tools[rule.ItemLabelled(change.Name)]))
	}
	if more := len(news.Changes) - len(reported); more > 0 {
		b.Events = append(b.Events, Event{
			Reason: "ToolsChanged",
			Note:   fmt.Sprintf("%d more changes have no Event of their own. See kubectl mcpadmit why.", more),
		})
	}
}

// changeEvent takes the tool as it is now, which may be nil.
func changeEvent(change v1alpha1.ToolChange, tool *policy.Tool) Event {
	item, noun := rule.ItemLabelled(change.Name), "Tool"
	if item.IsContent() {
		noun = "Content"
	}
	subject := noun + " " + change.Name
	e := Event{Reason: noun + string(change.Change), Tool: change.Name}
	e.ID = fmt.Sprintf("%d %q %s %s %s", change.Time.Unix(), change.Name, change.Change, change.Reason, change.Digest)
	switch change.Change {
	case v1alpha1.ToolAdded:
		e.Note = fmt.Sprintf("%s is new on the server. Its digest is %s.", subject, change.Digest)
	case v1alpha1.ToolChanged:
		e.Note = fmt.Sprintf("%s has a new definition. Its digest is %s.", subject, change.Digest)
		if change.Classes != "" {
			e.Note += " The classes of its changes are: " + change.Classes + "."
		}
	case v1alpha1.ToolExcluded:
		e.Warning = change.Reason != rule.FilteredByPolicy.Name
		e.Note = fmt.Sprintf("%s is excluded by %s.", subject, change.Reason)
		if tool != nil && !tool.Admitted && tool.Cause().Rule == change.Reason {
			e.Note += " " + tool.Cause().Message()
		}
	case v1alpha1.ToolGuarded:
		e.Note = fmt.Sprintf("%s is served only through the guard, because of %s.", subject, change.Reason)
		if tool != nil && tool.Pinned() {
			e.Note += " " + tool.GuardedFor().Message()
		}
	case v1alpha1.ToolReadmitted:
		e.Note = fmt.Sprintf("%s is admitted.", subject)
	case v1alpha1.ToolRemoved:
		e.Note = fmt.Sprintf("%s is no longer listed by the server. That change is %s.", subject,
			changes.NameClasses(changes.Removal(item)))
	}
	return e
}

const resumeProbesAdvice = "To probe again, give the annotation " + v1alpha1.RequestedAtAnnotation + " a new value."

func suspectedRunsIn(status v1alpha1.ProbeStatus) []evidence.SuspectedRun {
	return (&evidence.SuspectedRuns{Halt: status.Halt, Quarantined: status.Quarantined}).Describe()
}

// addMayHaveRunEvents adds an Event for each tool that is newly suspected of having run,
// or suspected again after probes were resumed.
func (b *builder) addMayHaveRunEvents(stored, current v1alpha1.ProbeStatus) {
	reported := suspectedRunsIn(stored)
	for _, sign := range suspectedRunsIn(current) {
		if stored.Request != current.Request || !slices.Contains(reported, sign) {
			b.Events = append(b.Events, Event{
				Warning: true, Reason: v1alpha1.ReasonProbeMayHaveRun, Tool: sign.Tool,
				Note: sign.Message + " " + resumeProbesAdvice,
			})
		}
	}
}
