package status

import (
	"fmt"
	"slices"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/backend"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/probe"
	"github.com/mcpadmit/mcpadmit/internal/rule"
)

// Event is a Kubernetes Event about a backend.
type Event struct {
	Warning      bool
	Reason, Note string
	// Tool keeps the recorder from merging the Events of different tools into one series.
	Tool string
}

func (b *builder) tellNews() {
	b.ToldNews = true
	news := b.state.News
	switch news.Recovery {
	case backend.Adopted:
		b.Events = append(b.Events, Event{Reason: "CatalogAdopted",
			Note: "No status vouches for the catalog, as after a restore from backup. It stays, and can only lose tools until the first good check."})
	case backend.Emptied:
		b.Events = append(b.Events, Event{Warning: true, Reason: "CatalogNotTrusted",
			Note: "The catalog was edited or deleted while the manager was down. It is empty until the next good check."})
	case backend.Distrusted:
		b.Events = append(b.Events, Event{Warning: true, Reason: "CatalogNotTrusted",
			Note: "No status vouches for the catalog, and an MCPPolicy is enforced. The catalog is empty until the next good check."})
	}
	if len(news.Changes) == 0 {
		return
	}
	tools := b.state.Wanted.Catalog.Verdict.ByLabel()
	told := news.Changes[:min(len(news.Changes), v1alpha1.MaxRecentChanges)]
	for _, change := range told {
		b.Events = append(b.Events, changeEvent(change, tools[change.Name]))
	}
	if more := len(news.Changes) - len(told); more > 0 {
		b.Events = append(b.Events, Event{Reason: "ToolsChanged", Note: fmt.Sprintf("%d more changes have no Event of their own. See kubectl mcpadmit why.", more)})
	}
}

// changeEvent takes the tool as it is now, which may be nil.
func changeEvent(change v1alpha1.ToolChange, tool *policy.Tool) Event {
	e := Event{Reason: "Tool" + string(change.Change), Tool: change.Name}
	switch change.Change {
	case v1alpha1.ToolAdded:
		e.Note = fmt.Sprintf("Tool %s is new in the listing, as %s.", change.Name, change.Digest)
	case v1alpha1.ToolChanged:
		e.Note = fmt.Sprintf("Tool %s has a new definition, %s.", change.Name, change.Digest)
	case v1alpha1.ToolExcluded:
		e.Warning = change.Reason != rule.FilteredByPolicy.Name
		e.Note = fmt.Sprintf("Tool %s is excluded by %s.", change.Name, change.Reason)
		if tool != nil && !tool.Admitted && tool.Cause().Rule == change.Reason {
			e.Note += " " + tool.Cause().Message()
		}
	case v1alpha1.ToolReadmitted:
		e.Note = fmt.Sprintf("Tool %s is admitted.", change.Name)
	case v1alpha1.ToolRemoved:
		e.Note = fmt.Sprintf("Tool %s has vanished from the listing.", change.Name)
	}
	return e
}

const liftAdvice = "To probe again, give the annotation " + v1alpha1.RequestedAtAnnotation + " a new value."

func signsIn(status v1alpha1.ProbeStatus) []probe.Sign {
	return (&probe.Signs{Halt: status.Halt, Quarantined: status.Quarantined}).Describe()
}

// tellSigns tells of new signs, and of those that came back after they were lifted.
func (b *builder) tellSigns(stored, current v1alpha1.ProbeStatus) {
	told := signsIn(stored)
	for _, sign := range signsIn(current) {
		if stored.Request != current.Request || !slices.Contains(told, sign) {
			b.Events = append(b.Events, Event{Warning: true, Reason: v1alpha1.ReasonProbeMayHaveRun, Tool: sign.Tool, Note: sign.Message + " " + liftAdvice})
		}
	}
}
