package cli

import (
	"bufio"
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

var pinned = regexp.MustCompile(`(?s)^(.*)@(sha256:[0-9a-f]{64})$`)

func parseApprovals(args []string) (wanted []approval, err error) {
	for _, arg := range args {
		switch match := pinned.FindStringSubmatch(arg); {
		case match != nil:
			wanted = append(wanted, approval{match[1], match[2]})
		case strings.Contains(arg, "@sha256:"):
			return nil, fmt.Errorf("%q has an incomplete digest; a digest is sha256: followed by 64 hex digits", arg)
		default:
			wanted = append(wanted, approval{tool: arg})
		}
	}
	return wanted, nil
}

var errNotApproved = errors.New("nothing was approved")

// choose fills in names and digests from one listing, and shows what was not pinned.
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

	shown, filtered := 0, 0
	for _, tool := range unseen {
		if cause := obstacle(&tool); cause != nil {
			if !o.all {
				return nil, fmt.Errorf("%w: %s", errNotApproved, notHelpedByApproval(&tool, cause))
			}
			if cause.Rule == rule.FilteredByPolicy.Name {
				filtered++
			} else {
				p.Line(report.Yellow, "%s", notHelpedByApproval(&tool, cause))
			}
			continue
		}
		if !source.isApproved(tool.Name, tool.Digest) {
			c := compare(source, &tool)
			c.print(p)
			if !c.mayBeApproved() && o.all {
				continue
			}
			if !c.mayBeApproved() {
				return nil, errNotApproved
			}
			shown++
		}
		chosen = append(chosen, approval{tool.Name, tool.Digest})
	}
	if filtered > 0 {
		p.Line(report.Faint, "Skipped %s that spec.tools leaves out.", report.Count(filtered, "tool"))
	}
	if shown > 0 && !o.yes && isTerminal(cmd.InOrStdin()) {
		return chosen, confirm(cmd, shown)
	}
	return chosen, nil
}

// resolve returns the approvals that have a digest, and the tools that were only named.
func resolve(
	p *report.Printer, source toolSource, wanted []approval,
) (chosen []approval, unseen []policy.Tool, err error) {
	listed := source.reviewable()
	for _, a := range wanted {
		current := slices.IndexFunc(listed, func(tool policy.Tool) bool { return tool.Digest == a.digest })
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
			return nil, nil, fmt.Errorf("%s is not the digest of that tool; run diff again", a.digest)
		default:
			p.Line(report.Yellow,
				"The server does not list %s with this digest now, so the approval admits nothing until it does.",
				a.tool)
			chosen = append(chosen, a)
		}
	}
	return chosen, unseen, nil
}

func confirm(cmd *cobra.Command, shown int) error {
	if !isTerminal(cmd.OutOrStdout()) {
		return errors.New("the output is redirected, so you could not review the definitions, " +
			"and nothing was approved; use --yes, or TOOL@DIGEST")
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Approve %s as shown? [y/N] ", report.Count(shown, "tool"))
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errNotApproved
	}
	return nil
}
