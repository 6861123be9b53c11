package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/change"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// detail is one change or finding as it is shown. Tools that have the same one share it.
type detail struct {
	kind  string
	style Style
	// text is escaped, and has the marks of a word diff.
	text string
	// owner is set for one that is not to be shared.
	owner string
}

// minSharedBytes keeps a new tool in one piece, but for its large schemas.
const minSharedBytes = 200

func detailOf(c change.Change) detail {
	parts := []string{shown(c.Pointer) + ":"}
	if isExplained(c.Class) || c.Before == nil && c.After == nil {
		parts = append(parts, shown(c.Message))
	}
	if edit := showEdit(c.Before, c.After); edit != "" {
		parts = append(parts, edit)
	}
	if c.Pointer == "" {
		parts = parts[1:]
	}
	return detail{kind: string(c.Class), style: classStyles[c.Class], text: strings.Join(parts, " ")}
}

func detailsOf(tool ReviewedTool) (details []detail) {
	for _, c := range tool.Changes {
		d := detailOf(c)
		if tool.Fate == Added && len(d.text) < minSharedBytes && !strings.Contains(c.Pointer, "/$defs/") {
			d.owner = tool.Label
		}
		details = append(details, d)
	}
	for _, f := range rule.Reported(tool.Findings) {
		place := ""
		if f.Pointer != "" {
			place = " at " + f.Pointer
		}
		d := detail{kind: "Warning", style: Yellow, text: shown(f.Rule + place + ": " + f.Message())}
		if f.Action == rule.Exclude {
			d.kind, d.style = "Excluded", Red
		}
		details = append(details, d)
	}
	return details
}

// section has the details that exactly these tools have.
type section struct {
	tools   []int
	details []detail
}

// sections puts what several tools share first.
func (r Review) sections() []*section {
	var order []detail
	toolsOf := map[detail][]int{}
	for i, tool := range r.Tools {
		for _, d := range detailsOf(tool) {
			tools := toolsOf[d]
			if len(tools) == 0 {
				order = append(order, d)
			}
			if len(tools) == 0 || tools[len(tools)-1] != i {
				toolsOf[d] = append(tools, i)
			}
		}
	}
	var all []*section
	byTools := map[string]*section{}
	for _, d := range order {
		key := fmt.Sprint(toolsOf[d])
		if byTools[key] == nil {
			byTools[key] = &section{tools: toolsOf[d]}
			all = append(all, byTools[key])
		}
		byTools[key].details = append(byTools[key].details, d)
	}
	slices.SortStableFunc(all, func(a, b *section) int { return cmp.Compare(len(b.tools), len(a.tools)) })
	return all
}

func (r Review) headingOf(s *section) string {
	var labels []string
	for _, i := range s.tools {
		labels = append(labels, shown(r.Tools[i].Label))
	}
	if len(labels) == 1 {
		return fmt.Sprintf("%s (%s)", labels[0], r.Tools[s.tools[0]].Fate)
	}
	return fmt.Sprintf("In %s: %s", CountItems(labels), strings.Join(labels, ", "))
}

// ReviewDetails writes every change, and each only once.
func (p *Printer) ReviewDetails(r Review) {
	const indent = len("  Compatible ")
	for _, s := range r.sections() {
		p.Line(Plain, "")
		for _, line := range wrap(r.headingOf(s), p.width()) {
			p.Line(Bold, "%s", line)
		}
		for _, d := range s.details {
			lines := strings.Join(wrap(d.text, p.width()-indent), "\n"+strings.Repeat(" ", indent))
			p.write(p.styled(d.style, fmt.Sprintf("  %-10s ", d.kind)) + p.coloured(lines))
		}
	}
}

// wrap breaks lines only at spaces, so that no word is cut.
func wrap(text string, width int) (lines []string) {
	start, end := 0, 0
	for word := range strings.SplitSeq(text, " ") {
		if end > start && end+len(word)-start > width {
			lines, start = append(lines, text[start:end-1]), end
		}
		end += len(word) + 1
	}
	return append(lines, text[start:])
}
