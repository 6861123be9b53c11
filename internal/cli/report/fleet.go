package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Fleet is what the command report shows. Its texts are as servers and users wrote them, so each format escapes them.
type Fleet struct {
	// Scope ends a sentence, as in "in the cluster".
	Scope    string
	Time     time.Time
	Version  string
	Backends []Backend
}

// Backend is one MCPBackend.
type Backend struct {
	Namespace, Name, URL, Server, Protocol string
	// Checked is zero if it has never been listed.
	Checked time.Time
	// NotReady says why, or is empty.
	NotReady         string
	Warnings         []string
	Policies         []v1alpha1.AppliedPolicy
	Enforcers        []Enforcer
	RequiresApproval bool
	Calls            []catalog.CallRule
	Items            []Item
	// Review is nil unless some items await approval. Awaiting counts them.
	Review   *Review
	Awaiting int
	// Bytes is the size of the tools and the instructions in service. LacksBytes is true if some are not stored.
	Bytes      int
	LacksBytes bool
}

// Enforcer is something that is meant to keep callers to the catalog.
type Enforcer struct {
	Kind, Detail string
	Works        bool
}

// Item is a tool, or content.
type Item struct {
	Label, Verdict, Digest, Description string
	IsContent                           bool
	Hints                               []string
	// Approval says who approved it and when, or is empty.
	Approval string
	Notes    []Note
}

// Note is a finding.
type Note struct {
	Rule, Text  string
	IsException bool
}

// InService reports whether callers get the item.
func (i Item) InService() bool {
	return slices.Contains([]string{"admitted", "guarded", "pinned"}, i.Verdict)
}

// HasException reports whether a policy is waived for the item.
func (i Item) HasException() bool {
	return slices.ContainsFunc(i.Notes, func(n Note) bool { return n.IsException })
}

// Key is NAMESPACE/NAME.
func (b *Backend) Key() string { return b.Namespace + "/" + b.Name }

// EnforcedBy names the kinds of enforcers that work, or is empty.
func (b *Backend) EnforcedBy() string {
	var kinds []string
	for _, enforcer := range b.Enforcers {
		if enforcer.Works {
			kinds = append(kinds, enforcer.Kind)
		}
	}
	return strings.Join(slices.Compact(kinds), ", ")
}

// PolicyNames gives each with its mode, or is empty.
func (b *Backend) PolicyNames() string {
	var names []string
	for _, p := range b.Policies {
		names = append(names, fmt.Sprintf("%s (%s)", p.Name, p.Mode))
	}
	return strings.Join(names, ", ")
}

// Totals sums up some backends.
type Totals struct {
	Backends, NotReady, Unenforced, UnderApproval int
	// Tools and Content count what is in service.
	Tools, Content, Destructive    int
	Awaiting, Excluded, Exceptions int
	Bytes                          int
	LacksBytes                     bool
}

func (t *Totals) add(b *Backend) {
	count := func(counter *int, applies bool) {
		if applies {
			*counter++
		}
	}
	t.Backends++
	count(&t.NotReady, b.NotReady != "")
	count(&t.Unenforced, b.EnforcedBy() == "")
	count(&t.UnderApproval, b.RequiresApproval)
	for _, item := range b.Items {
		count(&t.Tools, item.InService() && !item.IsContent)
		count(&t.Content, item.InService() && item.IsContent)
		count(&t.Destructive, item.InService() && slices.Contains(item.Hints, "destructive"))
		count(&t.Excluded, item.Verdict == "excluded")
		count(&t.Exceptions, item.HasException())
	}
	t.Awaiting += b.Awaiting
	t.Bytes += b.Bytes
	t.LacksBytes = t.LacksBytes || b.LacksBytes
}

// Totals are those of the one backend.
func (b *Backend) Totals() (t Totals) {
	t.add(b)
	return t
}

// Totals are those of all backends.
func (f *Fleet) Totals() (t Totals) {
	for i := range f.Backends {
		t.add(&f.Backends[i])
	}
	return t
}

// bytesPerToken is the usual rule of thumb. Each model has a tokenizer of its own.
const bytesPerToken = 4

// Tokens is an estimate.
func (t Totals) Tokens() string { return t.atLeast((t.Bytes + bytesPerToken - 1) / bytesPerToken) }

// Size is in bytes.
func (t Totals) Size() string { return t.atLeast(t.Bytes) }

func (t Totals) atLeast(n int) string {
	if t.LacksBytes {
		return "over " + grouped(n)
	}
	return grouped(n)
}

var english = message.NewPrinter(language.English)

func grouped(n int) string { return english.Sprint(n) }

// Concern is the main reason to look at a backend.
type Concern struct {
	Backend *Backend
	Text    string
	// rank is lower for a worse one.
	rank int
}

// Concerns returns one for each backend that has any, the worst first.
func (f *Fleet) Concerns() (concerns []Concern) {
	for i := range f.Backends {
		b := &f.Backends[i]
		switch totals := b.Totals(); {
		case b.NotReady != "":
			concerns = append(concerns, Concern{b, b.NotReady, 0})
		case b.Review != nil:
			concerns = append(concerns, Concern{b, "A review waits: " + b.Review.headline() + ".", 1})
		case b.EnforcedBy() == "":
			concerns = append(concerns, Concern{b, "Nothing is known to enforce its catalog.", 2})
		case totals.Excluded > 0:
			concerns = append(concerns, Concern{b, "It has " + Count(totals.Excluded, "excluded item") + ".", 3})
		}
	}
	slices.SortStableFunc(concerns, func(a, b Concern) int { return cmp.Compare(a.rank, b.rank) })
	return concerns
}

// scopeOf says what a call rule does, and to which tools.
func scopeOf(r catalog.CallRule) string {
	tools := cmp.Or(strings.Join(r.Tools, ", "), "all tools")
	if len(r.Except) > 0 {
		tools += " (but not " + strings.Join(r.Except, ", ") + ")"
	}
	if r.Audit {
		return "logs calls of " + tools + " unless"
	}
	return "refuses calls of " + tools + " unless"
}
