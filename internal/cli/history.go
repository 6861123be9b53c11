package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
)

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "history BACKEND [ITEM]", Short: "Show how tools and content changed and when, and who approved them",
		Long: "Show how tools and content changed and when, old against new, and who approved them.\n" + itemHelp,
		Args: cobra.RangeArgs(1, 2),
	}
	c := onCluster(cmd)
	formats := []string{"text", "json"}
	output := cmd.Flags().StringP("output", "o", formats[0], "text or json")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !slices.Contains(formats, *output) {
			return fmt.Errorf("--output is %q, and must be text or json", *output)
		}
		s, err := c.snapshot(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		entries, err := deployedFrom(s).historyOf(parseNames(args[1:]))
		if err != nil {
			return err
		}
		if *output == "json" {
			return printJSON(cmd.OutOrStdout(), historyReport{s.backend.Namespace, s.backend.Name, entries})
		}
		p := printerFor(cmd)
		if len(entries) == 0 {
			p.Line(report.Plain, "No change is on record for %s.", args[len(args)-1])
		}
		for _, entry := range entries {
			entry.print(p)
		}
		return p.Err()
	}
	return cmd
}

type historyReport struct {
	Namespace string         `json:"namespace"`
	Name      string         `json:"name"`
	Events    []historyEntry `json:"events"`
}

// historyEntry is an event, with the definitions that are still at hand.
type historyEntry struct {
	Tool string `json:"tool"`
	review.Event
	Definition         jsontext.Value `json:"definition,omitzero"`
	PreviousDefinition jsontext.Value `json:"previousDefinition,omitzero"`
}

// historyOf takes no tool's name, or one. The oldest entry comes first.
func (d *deployed) historyOf(tool []string) ([]historyEntry, error) {
	if d.historyErr != nil {
		return nil, fmt.Errorf("ConfigMap %s: %w", review.ConfigMapName(d.backend.Name), d.historyErr)
	}
	items, listed := slices.SortedFunc(maps.Keys(d.history.Tools), rule.CompareItems), d.catalog.Verdict.ByItem()
	if len(tool) > 0 {
		item := rule.ItemNamed(tool[0])
		if listed[item] == nil && !slices.Contains(items, item) {
			return nil, d.notListed(tool[0])
		}
		items = []rule.Item{item}
	}

	var entries []historyEntry
	for _, item := range items {
		name := rule.ParseName(item.Label)
		if current := listed[item]; current != nil {
			name = current.Name
		}
		for _, event := range d.history.Tools[item].Events {
			entry := historyEntry{Tool: item.Label, Event: event}
			switch event.Change {
			case v1alpha1.ToolAdded, v1alpha1.ToolChanged, v1alpha1.ToolRemoved:
				entry.Definition = jsonValue(d.definition(name, event.Digest))
				entry.PreviousDefinition = jsonValue(d.definition(name, event.PreviousDigest))
			}
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b historyEntry) int { return a.Time.Compare(b.Time.Time) })
	return entries, nil
}

func (e historyEntry) print(p *report.Printer) {
	p.Line(report.Bold, "%s  %s %s", e.Time.UTC().Format(time.RFC3339), e.Tool, e.summary())
	switch isReplacement := e.PreviousDigest != "" && e.PreviousDigest != e.Digest; {
	case isReplacement && e.Definition != nil && e.PreviousDefinition != nil:
		p.Diff("old "+e.PreviousDigest, e.PreviousDefinition, "new "+e.Digest, e.Definition)
	case isReplacement && e.Definition != nil:
		p.Diff("old "+e.PreviousDigest+" (not stored)", nil, "new "+e.Digest, e.Definition)
	case isReplacement:
		p.Line(report.Faint, "%s became %s, whose definition is not stored.", e.PreviousDigest, e.Digest)
	case e.Change != v1alpha1.ToolRemoved && e.Definition != nil:
		p.Diff("(shown whole)", nil, "new "+e.Digest, e.Definition)
	}
}

func (e historyEntry) summary() string {
	switch e.Change {
	case v1alpha1.ToolAdded:
		return "was added"
	case v1alpha1.ToolChanged:
		if e.Classes != "" {
			return "changed (" + e.Classes + ")"
		}
		return "changed"
	case v1alpha1.ToolRemoved:
		return "is no longer listed"
	case v1alpha1.ToolReadmitted:
		return "was admitted"
	case v1alpha1.ToolGuarded:
		if e.Reason == rule.Pinned.Name {
			return "was pinned to its approved definition"
		}
		return "became guarded because of " + e.Reason
	case v1alpha1.ToolExcluded:
		if e.Reason == rule.NotApproved.Name {
			return "was held for approval"
		}
		return "was excluded by " + e.Reason
	case review.DigestApproved:
		return fmt.Sprintf("was approved by %s: %s", cmp.Or(e.ApprovedBy, "an unknown user"), e.Digest)
	case review.DigestWithdrawn:
		return "lost the approval of " + e.Digest
	}
	return string(e.Change) // from a later release
}
