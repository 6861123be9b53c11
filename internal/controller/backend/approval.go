package backend

import (
	"slices"
	"sync"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// approval completes spec.approval, before the three stages. Like a validation, it needs the definitions.
type approval struct {
	// request and policies are those under which the reviews were made.
	request  policy.Request
	policies string
	reviews  policy.Reviews
}

// review brings the reviews up to date with the listings, the spec and the policies.
func (s *State) review(p *policy.Policy, in Input, definitions store.Definitions) approval {
	next := approval{p.Request, p.ClusterRevision, s.approval.reviews}
	isRevised := next.request != s.approval.request || next.policies != s.approval.policies
	listed := listedTools(in.Outcomes)
	if !isRevised && len(listed) == 0 && s.facts.step > 0 {
		return next
	}
	if len(p.Approval.Digests) == 0 {
		return approval{request: p.Request, policies: p.ClusterRevision}
	}

	work := policy.Review{Definitions: definitions, Earlier: next.reviews, HasListing: len(listed) > 0}
	work.MayLackBases = s.Wanted.Catalog != nil && s.Wanted.Catalog.LacksDefinitions()
	work.Tools = slices.AppendSeq(listed, s.Tools())
	for _, tool := range s.verdicts.Tools {
		for _, alternative := range tool.Alternatives() {
			work.Tools = append(work.Tools, &rule.Tool{Name: tool.Name, Digest: alternative.Digest})
		}
	}
	byItem := sync.OnceValue(s.verdicts.ByItem)
	work.LastServed = func(name string) string {
		if tool := byItem()[rule.ItemNamed(name)]; tool != nil && tool.Admitted {
			return tool.Served().Digest
		}
		// Others can edit the record, but a definition counts only if the spec approves its digest.
		if admitted := in.Archive.Record().Definitions[name].Admitted; admitted != "" {
			return canonical.Digest([]byte(admitted))
		}
		return ""
	}
	next.reviews = p.Review(work)
	return next
}

func listedTools(outcomes []*Outcome) (tools []*rule.Tool) {
	for _, outcome := range outcomes {
		if outcome.Listing != nil {
			tools = append(tools, outcome.Listing.Tools...)
		}
	}
	return tools
}
