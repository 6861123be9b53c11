package cli

import (
	"fmt"
	"strings"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
)

// edit is a change of the digests in spec.approval, in the cluster or in a manifest.
type edit struct{ added, withdrawn []approval }

func (e edit) isEmpty() bool { return len(e.added)+len(e.withdrawn) == 0 }

func (e edit) print(p *report.Printer) {
	for _, a := range e.added {
		p.Line(report.Green, "Approved %s %s", rule.Label(a.tool), a.digest)
	}
	for _, a := range e.withdrawn {
		p.Line(report.Yellow, "Withdrew %s %s", rule.Label(a.tool), a.digest)
	}
}

func printUpdated(p *report.Printer, files []string) {
	if len(files) > 0 {
		p.Line(report.Plain, "Updated %s. The cluster is unchanged.", strings.Join(files, " and "))
	}
}

// refuseManaged returns the tool that deploys a backend, if any. That is an error unless the edit is forced.
func refuseManaged(backend *v1alpha1.MCPBackend, force bool) (deployer string, err error) {
	deployer = manifest.ManagedBy(backend)
	if deployer != "" && !force {
		err = fmt.Errorf("%s manages %s, and may revert a change of approvals that is not in its manifest. "+
			"Make it there with -f FILE, or use --force to patch the cluster anyway", deployer, backend.Name)
	}
	return deployer, err
}

// approvalsIn returns the approved digests of tools and of content, by name.
func approvalsIn(backend *v1alpha1.MCPBackend) map[string][]string {
	lists := map[string][]string{}
	for tool, digests := range policy.Approvals(backend.Spec.Approval.Digests, backend.Spec.Approval.Content) {
		lists[tool] = []string{}
		for _, digest := range digests {
			lists[tool] = append(lists[tool], string(digest))
		}
	}
	return lists
}

func byTool(approvals []approval) map[string][]string {
	digests := map[string][]string{}
	for _, a := range approvals {
		digests[a.tool] = append(digests[a.tool], a.digest)
	}
	return digests
}
