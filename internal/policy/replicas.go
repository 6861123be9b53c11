package policy

import (
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/rule"
)

// Replica is what one of several servers behind a backend showed.
type Replica struct {
	Endpoint
	// Pod is empty where replicas have no names.
	Pod string
	// Unfinished holds while its first probes are under way. What they have not shown yet does not count against a tool.
	Unfinished bool
}

// Combined is what the replicas show together.
type Combined struct {
	Observation
	// Waiting holds the names of new tools that are left out, since only some replicas list them.
	Waiting map[string]bool
}

// served is a tool as one replica has it.
type served struct {
	Tool
	pod string
	// excluded holds if this replica alone would exclude it, and unproven if it may yet be proven there.
	excluded, unproven bool
}

// Combine has a tool judged by every definition of it that is served. While some replica lacks
// the tool, or has yet to prove it, and nothing speaks against it, it keeps its entry in the previous verdict.
func Combine(p *Policy, previous Verdict, replicas []Replica) Combined {
	if len(replicas) == 1 && replicas[0].Pod == "" && !replicas[0].Unfinished {
		return Combined{Observation: Observation{Endpoints: []Endpoint{replicas[0].Endpoint}}}
	}
	current, recalled, waiting := combineServers(p, replicas), Endpoint{Recalled: true}, map[string]bool{}
	before := previous.ByLabel()
	for label, versions := range servedByLabel(p, replicas) {
		old := before[label]
		isPartial := len(versions) < len(replicas)
		isUnproven := slices.ContainsFunc(versions, func(s served) bool { return s.unproven })
		switch {
		case slices.ContainsFunc(versions, func(s served) bool { return s.excluded }), !isPartial && !isUnproven:
			current.Tools = append(current.Tools, combineTool(p, old, versions, len(replicas)))
		case old != nil && (isPartial || !old.MerelyUnproven()):
			recalled.Tools = append(recalled.Tools, *old)
		case isPartial:
			waiting[label] = true
		default:
			tool := versions[slices.IndexFunc(versions, func(s served) bool { return s.unproven })].Tool
			recalled.Tools = append(recalled.Tools, tool)
		}
	}
	return Combined{Observation: Observation{Endpoints: []Endpoint{current, recalled}}, Waiting: waiting}
}

func servedByLabel(p *Policy, replicas []Replica) map[string][]served {
	byLabel := map[string][]served{}
	for _, replica := range replicas {
		alone := Decide(p, Observation{Endpoints: []Endpoint{replica.Endpoint}})
		for i, judged := range alone.Tools {
			if i > 0 && judged.Label() == alone.Tools[i-1].Label() {
				continue // a duplicate name, which excludes the first as well
			}
			version := served{Tool: replica.Tools[i], pod: replica.Pod, unproven: replica.Unfinished && judged.MerelyUnproven()}
			version.excluded = !judged.Admitted && !version.unproven
			if version.unproven {
				version.Tool = judged
			}
			byLabel[judged.Label()] = append(byLabel[judged.Label()], version)
		}
	}
	return byLabel
}

// combineTool picks the definition that speaks most against the tool, or else the one that the catalog has.
func combineTool(p *Policy, old *Tool, versions []served, replicas int) Tool {
	rank := func(s served) int {
		switch {
		case s.excluded && p.hasFault(&s.Tool):
			return 0
		case s.excluded:
			return 1
		case old != nil && old.Digest == s.Digest:
			return 2
		}
		return 3
	}
	slices.SortStableFunc(versions, func(a, b served) int { return rank(a) - rank(b) })
	tool := versions[0].Tool
	var all []podFindings
	for _, version := range versions {
		if version.unproven {
			continue
		}
		all = append(all, podFindings{version.pod, version.Findings})
		if version.Digest == tool.Digest {
			tool.Enforcement = worse(tool.Enforcement, version.Enforcement)
		}
	}
	tool.Findings = p.attribute(tool.Name, all, replicas)
	return tool
}

func (p *Policy) hasFault(tool *Tool) bool {
	return slices.ContainsFunc(p.withActions(tool.Name, tool.Findings), func(f rule.Finding) bool { return f.Action == rule.Exclude })
}

// combineServers returns the findings about the servers and their hidden tools.
func combineServers(p *Policy, replicas []Replica) Endpoint {
	var combined Endpoint
	var all []podFindings
	for _, replica := range replicas {
		shown := func(findings []rule.Finding) podFindings {
			return podFindings{replica.Pod, slices.DeleteFunc(slices.Clone(findings), func(f rule.Finding) bool { return replica.Unfinished && f.Presumed })}
		}
		all = append(all, shown(replica.Findings))
		hidden := slices.Clone(replica.Hidden)
		for i, tool := range hidden {
			hidden[i].Findings = p.attribute(tool.Name, []podFindings{shown(tool.Findings)}, len(replicas))
		}
		combined.Hidden = merge(combined.Hidden, hidden)
	}
	combined.Findings = p.attribute("", all, len(replicas))
	return combined
}

type podFindings struct {
	pod      string
	findings []rule.Finding
}

// attribute joins the findings of several replicas, and names the pod in each. A mere
// warning that all replicas share names none, or every new pod would rewrite the catalog.
func (p *Policy) attribute(tool string, all []podFindings, replicas int) []rule.Finding {
	fired := map[string]int{}
	for _, one := range all {
		for _, finding := range rule.FirstOfEachRule(one.findings) {
			fired[finding.Rule]++
		}
	}
	var joined []rule.Finding
	for _, one := range all {
		findings := p.withActions(tool, one.findings)
		for i, finding := range findings {
			if one.pod != "" && (finding.Action == rule.Exclude || fired[finding.Rule] < replicas) {
				findings[i] = finding.OnPod(one.pod)
			}
		}
		joined = union(joined, findings)
	}
	return joined
}
