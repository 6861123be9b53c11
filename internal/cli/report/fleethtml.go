package report

import (
	"crypto/sha256"
	_ "embed" // for the page
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

var (
	//go:embed page/report.html
	pageTemplate string
	//go:embed page/report.css
	pageStyle string
	//go:embed page/report.js
	pageScript string
)

// shownConcerns and shownCostliest keep the summary on one screen.
const shownConcerns, shownCostliest = 6, 6

type page struct {
	*Fleet
	Totals Totals
	Style  template.CSS
	Script template.JS
	// SecurityPolicy lets the page load nothing, and run only its own script, whatever a server has written.
	SecurityPolicy string
	Namespaces     []string
	Concerns       []Concern
	MoreConcerns   int
	Costliest      []*Backend
}

// WriteHTML writes one file that loads nothing.
func (f *Fleet) WriteHTML(out io.Writer) error {
	parsed, err := template.New("report").Funcs(template.FuncMap{
		"text": visible, "grouped": grouped, "count": Count[int], "join": strings.Join, "review": reviewForPage,
		"scope": scopeOf,
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	concerns := f.Concerns()
	p := page{
		Fleet: f, Totals: f.Totals(),
		Style: template.CSS(pageStyle), Script: template.JS(pageScript), //nolint:gosec // both are our own files
		SecurityPolicy: "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; " +
			"style-src " + hashSource(pageStyle) + "; script-src " + hashSource(pageScript),
		Concerns: concerns[:min(len(concerns), shownConcerns)], MoreConcerns: max(len(concerns)-shownConcerns, 0),
	}
	for i := range f.Backends {
		p.Namespaces = append(p.Namespaces, f.Backends[i].Namespace)
		if f.Backends[i].Bytes > 0 {
			p.Costliest = append(p.Costliest, &f.Backends[i])
		}
	}
	p.Namespaces = slices.Compact(p.Namespaces)
	slices.SortStableFunc(p.Costliest, func(a, b *Backend) int { return b.Bytes - a.Bytes })
	p.Costliest = p.Costliest[:min(len(p.Costliest), shownCostliest)]
	return parsed.Execute(out, p)
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// visible spells out invisible characters, and keeps line breaks.
func visible(text string) string {
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")), "\n")
	for i, line := range lines {
		lines[i] = safetext.Escape(strings.ReplaceAll(line, "\t", " "))
	}
	return strings.Join(lines, "\n")
}

// pageReview is a Review as diff shows it.
type pageReview struct {
	Headline, Pins string
	Rows           []pageRow
	Sections       []pageSection
}

type pageRow struct{ Title, Labels string }

type pageSection struct {
	Heading string
	Details []pageDetail
}

type pageDetail struct {
	Kind  string
	Parts []pagePart
}

// pagePart is text that is unchanged, removed or inserted.
type pagePart struct {
	Text                  string
	IsRemoved, IsInserted bool
}

func reviewForPage(r *Review) pageReview {
	const labelWidth = 200
	rows, pins := r.summary()
	forPage := pageReview{Headline: r.headline(), Pins: pins}
	for _, row := range rows {
		forPage.Rows = append(forPage.Rows, pageRow{row.title, firstThatFit(row.labels, labelWidth)})
	}
	for _, s := range r.sections() {
		section := pageSection{Heading: r.headingOf(s)}
		for _, d := range s.details {
			section.Details = append(section.Details, pageDetail{d.kind, partsOf(d.text)})
		}
		forPage.Sections = append(forPage.Sections, section)
	}
	return forPage
}

// partsOf takes a text with the marks of a word diff.
func partsOf(text string) (parts []pagePart) {
	const markBytes = len("[-")
	end := 0
	for _, mark := range marked.FindAllStringIndex(text, -1) {
		isRemoved := text[mark[0]] == '['
		parts = append(parts, pagePart{Text: text[end:mark[0]]},
			pagePart{text[mark[0]+markBytes : mark[1]-markBytes], isRemoved, !isRemoved})
		end = mark[1]
	}
	return append(parts, pagePart{Text: text[end:]})
}
