package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

// approval lacks its tool or its digest until choose has filled that in.
type approval struct{ tool, digest string }

var withDigestPattern = regexp.MustCompile(`(?s)^(.*)@(sha256:[0-9a-f]{64})$`)

const itemHelp = `An ITEM is the name of a tool, or of content: server/instructions, prompt/NAME, template/URI_TEMPLATE,
view/URI or skill/URI. tool/NAME is always a tool.`

// parseNames takes arguments that each name an item.
func parseNames(args []string) (names []string) {
	for _, arg := range args {
		names = append(names, rule.ParseName(arg))
	}
	return names
}

func parseApprovals(args []string) (wanted []approval, err error) {
	for _, arg := range args {
		switch match := withDigestPattern.FindStringSubmatch(arg); {
		case match != nil:
			wanted = append(wanted, approval{rule.ParseName(match[1]), match[2]})
		case strings.Contains(arg, "@sha256:"):
			return nil, fmt.Errorf("%q has an incomplete digest; a digest is sha256: followed by 64 hex digits", arg)
		default:
			wanted = append(wanted, approval{tool: rule.ParseName(arg)})
		}
	}
	return wanted, nil
}

var errNotApproved = errors.New("nothing was approved")

// choose fills in names and digests from one listing, and shows what was named without a digest.
func (o *approveOptions) choose(
	cmd *cobra.Command, p *report.Printer, source toolSource, wanted []approval,
) ([]approval, error) {
	chosen, unseen, err := resolve(p, source, wanted)
	if err != nil {
		return nil, err
	}
	if o.all {
		unseen = source.reviewable() // a manifest may lack what the cluster has approved, so admitted tools count too
	}

	var shown []comparison
	var filtered []string
	for _, tool := range unseen {
		digest, isApproved := approvalOf(source, &tool)
		switch cause := obstacle(&tool); {
		case cause != nil && !o.all:
			return nil, fmt.Errorf("%w: %s", errNotApproved, notHelpedByApproval(&tool, cause))
		case cause != nil && cause.Rule == rule.FilteredByPolicy.Name:
			filtered = append(filtered, tool.Label())
		case cause != nil:
			p.Line(report.Yellow, "%s", notHelpedByApproval(&tool, cause))
		case isApproved:
			chosen = append(chosen, approval{tool.Name, digest})
		default:
			c := compare(source, &tool, digest)
			c.explainObstacle(p)
			if c.mayBeApproved() {
				shown, chosen = append(shown, c), append(chosen, approval{tool.Name, digest})
			} else if !o.all {
				return nil, errNotApproved
			}
		}
	}
	if len(filtered) > 0 {
		p.Line(report.Faint, "Skipped %s that the spec leaves out.", report.CountItems(filtered))
	}
	if len(shown) == 0 {
		return chosen, nil
	}
	o.show(p, source, shown)
	if !o.yes && isTerminal(cmd.InOrStdin()) {
		return chosen, confirm(cmd, shown)
	}
	return chosen, nil
}

// show puts the summary last, so that it is on the screen with the question.
func (o *approveOptions) show(p *report.Printer, source toolSource, shown []comparison) {
	d := &backendDiff{name: o.backend, comparisons: shown}
	d.deployed, _ = source.(*deployed)
	if o.all {
		d.removed = source.removed()
	}
	r := d.review()
	p.ReviewDetails(r)
	p.Line(report.Plain, "")
	p.ReviewSummary(r)
}

// resolve returns the approvals that have a digest, and the tools that were only named.
func resolve(
	p *report.Printer, source toolSource, wanted []approval,
) (chosen []approval, unseen []policy.Tool, err error) {
	listed := source.reviewable()
	for _, a := range wanted {
		current := slices.IndexFunc(listed, func(tool policy.Tool) bool {
			mayBeSorted := a.digest != "" && (a.tool == "" || a.tool == tool.Name)
			return tool.Digest == a.digest ||
				mayBeSorted && rule.SortedDigest(source.definition(tool.Name, tool.Digest)) == a.digest
		})
		switch matching := named(listed, a.tool); {
		case a.digest == "" && (a.tool == "" || len(matching) == 0):
			return nil, nil, source.notListed(a.tool)
		case a.digest == "":
			unseen = append(unseen, matching...)
		case current >= 0 && (a.tool == "" || a.tool == listed[current].Name):
			if cause := obstacle(&listed[current]); cause != nil {
				p.Line(report.Yellow, "%s", notHelpedByApproval(&listed[current], cause))
			}
			chosen = append(chosen, approval{listed[current].Name, a.digest})
		case current >= 0 || a.tool == "":
			return nil, nil, fmt.Errorf("%s is not the digest of that tool%s", a.digest,
				cmp.Or(contentHint(listed, a.tool), "; run diff again"))
		default:
			p.Line(report.Yellow,
				"The server does not list %s with this digest now, so the approval admits nothing until it does.",
				rule.Label(a.tool))
			chosen = append(chosen, a)
		}
	}
	return chosen, unseen, nil
}

func confirm(cmd *cobra.Command, shown []comparison) error {
	if !isTerminal(cmd.OutOrStdout()) {
		return errors.New("the output is redirected, so you could not review the definitions, " +
			"and nothing was approved; use --yes, or ITEM@DIGEST")
	}
	var labels []string
	for _, c := range shown {
		labels = append(labels, c.tool.Label())
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Approve %s as shown? [y/N] ", report.CountItems(labels))
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errNotApproved
	}
	return nil
}
