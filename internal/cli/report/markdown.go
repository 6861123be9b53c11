package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// MaxCommentBytes leaves room for a few more lines in a comment on GitHub, which takes 65,536 characters.
const MaxCommentBytes = 60_000

// codeOutsideTables keeps a server's text from being markup, a link or a mention.
func codeOutsideTables(text string) string {
	return "` " + strings.ReplaceAll(safetext.Escape(text), "`", `\u0060`) + " `"
}

// code also keeps it from ending a table's cell.
func code(text string) string { return strings.ReplaceAll(codeOutsideTables(text), "|", `\u007C`) }

var backticks = regexp.MustCompile("`+")

func fenced(text string) string {
	fence := "```"
	for _, run := range backticks.FindAllString(text, -1) {
		if len(run) >= len(fence) {
			fence = run + "`"
		}
	}
	return fence + "text\n" + text + fence + "\n"
}

// Markdown returns a review in at most about limit bytes. notes are lines to put below the details.
// If those do not fit, it says so above them.
func (r Review) Markdown(notes string, limit int) string {
	const labelWidth = 200
	var out strings.Builder
	fmt.Fprintf(&out, "### %s: %s\n\n", code(r.Title), r.headline())
	rows, sentence := r.summary()
	if len(rows) > 0 {
		out.WriteString("| | tools | which |\n| --- | ---: | --- |\n")
	}
	for _, row := range rows {
		cell := []string{code(firstThatFit(row.labels, labelWidth))}
		for _, message := range row.messages {
			cell = append(cell, code(safetext.Bound(message, labelWidth)))
		}
		fmt.Fprintf(&out, "| **%s** | %d | %s |\n", row.title, len(row.labels), strings.Join(cell, "<br>"))
	}
	if sentence != "" {
		out.WriteString("\n" + sentence + "\n")
	}

	var details strings.Builder
	(&Printer{Out: &details}).ReviewDetails(r)
	all := strings.TrimPrefix(details.String()+notes, "\n")
	if all == "" {
		return out.String()
	}
	// A fence may be as long as a run of backticks in the text.
	kept := all
	for room := limit - out.Len(); kept != "" && len(fenced(kept)) > room; {
		end := min(len(kept)-1, max(room-len(fenced("")), 0), len(kept)*99/100)
		kept = kept[:strings.LastIndexByte(kept[:end], '\n')+1]
	}
	if missing := strings.Count(all[len(kept):], "\n"); missing > 0 {
		fmt.Fprintf(&out,
			"\n**This comment has no room for the last %s. Read them with `mcpadmit diff` before you approve.**\n",
			Count(missing, "line"))
	}
	fmt.Fprintf(&out, "\n<details><summary>Details</summary>\n\n%s\n</details>\n", fenced(kept))
	return out.String()
}
