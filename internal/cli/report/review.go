package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/change"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Review is what a person reads before approving a release.
type Review struct {
	Title string
	Tools []ReviewedTool
	// PinNote, unless empty, begins the line that says which changed tools a guard keeps in service.
	PinNote string
}

// Fate is what a release does to a tool.
type Fate string

// The fates.
const (
	Added   Fate = "added"
	Removed Fate = "removed"
	Changed Fate = "changed"
)

// ReviewedTool is one tool that differs.
type ReviewedTool struct {
	Label    string
	Fate     Fate
	Changes  []change.Change
	Findings []rule.Finding
	// Stays is true if a guard serves the approved definition meanwhile.
	Stays bool
}

func (r Review) labels(matches func(ReviewedTool) bool) (labels []string) {
	for _, tool := range r.Tools {
		if matches(tool) {
			labels = append(labels, tool.Label)
		}
	}
	return labels
}

func (r Review) withFate(fate Fate) []string {
	return r.labels(func(tool ReviewedTool) bool { return tool.Fate == fate })
}

func (r Review) headline() string {
	return fmt.Sprintf("%d added, %d removed, %d changed",
		len(r.withFate(Added)), len(r.withFate(Removed)), len(r.withFate(Changed)))
}

// summaryRow is one line of the summary, with the messages that matter most.
type summaryRow struct {
	title    string
	style    Style
	labels   []string
	messages []string
}

// maxMessages keeps the summary on one screen.
const maxMessages = 3

var classStyles = map[change.Class]Style{change.Breaking: Red, change.Privilege: Yellow, change.Unknown: Yellow}

// summary also returns the sentence about pins, or "".
func (r Review) summary() (rows []summaryRow, sentence string) {
	rows = []summaryRow{
		{
			title:  "Added",
			style:  Green,
			labels: r.withFate(Added),
		},
		{title: "Removed", style: Red, labels: r.withFate(Removed)},
	}
	for _, class := range change.Classes {
		rows = append(rows, r.rowOf(class))
	}
	isExcluded := func(tool ReviewedTool) bool {
		return slices.ContainsFunc(tool.Findings, func(f rule.Finding) bool { return f.Action == rule.Exclude })
	}
	sentence, stopped := r.pins()
	rows = append(rows, summaryRow{title: "Excluded", style: Red, labels: r.labels(isExcluded)},
		summaryRow{title: "Stopped", style: Red, labels: stopped})
	return slices.DeleteFunc(rows, func(row summaryRow) bool { return len(row.labels) == 0 }), sentence
}

// rowOf counts a tool as Compatible only if it has no other change.
func (r Review) rowOf(class change.Class) summaryRow {
	row := summaryRow{title: string(class), style: classStyles[class]}
	tools, endsPin := map[string][]string{}, map[string]int{}
	for _, tool := range r.Tools {
		for _, c := range tool.Changes {
			if tool.Fate != Changed || c.Class != class ||
				class == change.Compatible && tool.Changes[0].Class != class {
				continue
			}
			row.labels = appendUnlessLast(row.labels, tool.Label)
			if isExplained(class) {
				tools[c.Message] = appendUnlessLast(tools[c.Message], tool.Label)
			}
			if c.EndsPin {
				endsPin[c.Message] = 1
			}
		}
	}
	messages := slices.SortedFunc(maps.Keys(tools), func(a, b string) int {
		return cmp.Or(endsPin[b]-endsPin[a], len(tools[b])-len(tools[a]), strings.Compare(a, b))
	})
	for _, message := range messages[:min(len(messages), maxMessages)] {
		where := tools[message][0]
		if len(tools[message]) > 1 {
			where = CountItems(tools[message])
		}
		row.messages = append(row.messages, where+": "+message)
	}
	if more := len(messages) - maxMessages; more > 0 {
		row.messages = append(row.messages, fmt.Sprintf("The details have %d more.", more))
	}
	return row
}

func appendUnlessLast(labels []string, label string) []string {
	if len(labels) > 0 && labels[len(labels)-1] == label {
		return labels
	}
	return append(labels, label)
}

// isExplained is true for the classes whose message says more than the edit shows.
func isExplained(class change.Class) bool { return class != change.Text && class != change.Compatible }

// pins returns a sentence about the changed tools, and those that stop.
func (r Review) pins() (sentence string, stopped []string) {
	changed := len(r.withFate(Changed))
	if r.PinNote == "" || changed == 0 {
		return "", nil
	}
	stopped = r.labels(func(tool ReviewedTool) bool { return tool.Fate == Changed && !tool.Stays })
	return fmt.Sprintf("%s %d of %s in service until you approve.",
		r.PinNote, changed-len(stopped), Count(changed, "changed "+nounFor(r.withFate(Changed)))), stopped
}

// firstThatFit joins as many labels as fit a width, and counts the others.
func firstThatFit(labels []string, width int) string {
	joined := labels[0]
	for i := 1; i < len(labels); i++ {
		rest := fmt.Sprintf(" and %d more", len(labels)-i)
		if next := joined + ", " + labels[i]; len(next) <= width-len(rest) || i == len(labels)-1 && len(next) <= width {
			joined = next
			continue
		}
		return joined + rest
	}
	return joined
}

// ReviewSummary writes at most 23 lines.
func (p *Printer) ReviewSummary(r Review) {
	const indent = len("Compatible 1000  ")
	p.Line(Bold, "%s: %s", r.Title, r.headline())
	rows, sentence := r.summary()
	for _, row := range rows {
		p.Line(row.style, "%-10s %4d  %s", row.title, len(row.labels), firstThatFit(row.labels, p.width()-indent))
		for _, message := range row.messages {
			p.Line(Plain, "%*s%s", indent, "", safetext.Line(message, max(p.width(), 120)-indent))
		}
	}
	if sentence != "" {
		p.Line(Plain, "%s", sentence)
	}
}
