package policy

import (
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Replica is what one of several servers behind a backend showed.
type Replica struct {
	Endpoint
	// Pod is empty where replicas have no names.
	Pod string
	// Unfinished is true while its first probes are under way.
	// What they have not shown yet does not count against a tool.
	Unfinished bool
	// Excused is true if it has been probed, and cannot be again for a cause that lies with another replica.
	// For want of evidence, a definition that the previous verdict has keeps what probes had shown of it.
	Excused bool
}

// Caution lists the changes that must wait while what some replica lists is in doubt.
type Caution struct {
	// NewTools keeps out the tools that the previous verdict lacks.
	NewTools bool
	// Exclusions holds the excluded and the guarded tools that stay so.
	Exclusions map[rule.Item]bool
}

// Combined is what the replicas show together.
type Combined struct {
	Observation
	// Recalls is true if some tool is admitted only because the previous verdict admitted it.
	Recalls bool
}

// What a new tool waits for.
const (
	waitsForReplicas = "Only some of the replicas list it."
	waitsForLists    = "It is new, and what some replica lists is not confirmed yet."
	waitsForProbe    = "The tool has not been probed yet."
)

// served is a tool as one replica has it.
type served struct {
	Tool
	pod string
	// excluded is true if this replica alone would exclude it, and unproven if it may yet be proven there.
	excluded, unproven bool
	// guarded is true if this replica alone would guard it, whatever is yet to be proven.
	guarded, pinned bool
}

// Combine has a tool judged by every definition of it that is served. A new tool waits until every replica lists it.
// While a replica has yet to prove a tool, and none speaks against it, it keeps its entry in the previous verdict.
func Combine(p *Policy, previous Verdict, replicas []Replica, caution Caution) Combined {
	only := replicas[0]
	isPlain := only.Pod == "" && !only.Unfinished && !slices.ContainsFunc(only.Tools, isUnprobed)
	if len(replicas) == 1 && isPlain && !caution.NewTools && len(caution.Exclusions) == 0 {
		return Combined{Observation: Observation{Endpoints: []Endpoint{only.Endpoint}}}
	}
	current, recalled := combineServers(p, replicas), Endpoint{Recalled: true}
	combined, before := Combined{Observation: Observation{Waiting: map[rule.Item]string{}}}, previous.Judged()
	for item, versions := range servedByItem(p, before, replicas) {
		old := before[item]
		unproven := slices.IndexFunc(versions, func(s served) bool { return s.unproven })
		wait := func(why string) {
			current.Tools = append(current.Tools, versions[0].Tool)
			combined.Waiting[item] = why
		}
		switch {
		case isWorseOnSomeReplica(old, versions):
			current.Tools = append(current.Tools, combineTool(p, old, versions, len(replicas)))
		case old == nil && len(versions) < len(replicas):
			wait(waitsForReplicas)
		case old == nil && caution.NewTools:
			wait(waitsForLists)
		case isGuardedForHeadersAlone(old) && caution.Exclusions[item] && unproven < 0:
			tool := combineTool(p, old, versions, len(replicas))
			current.Tools = append(current.Tools, tool.guardedLike(old))
		case old != nil && caution.Exclusions[item]:
			recalled.Tools = append(recalled.Tools, *old)
		case unproven < 0:
			current.Tools = append(current.Tools, combineTool(p, old, versions, len(replicas)))
		case old != nil && (!old.MerelyUnproven() || versions[unproven].Admitted):
			recalled.Tools = append(recalled.Tools, *old)
			combined.Recalls = combined.Recalls || old.Admitted
		case versions[unproven].Admitted:
			wait(waitsForProbe)
		default:
			recalled.Tools = append(recalled.Tools, versions[unproven].Tool) // it says what the probes are waiting for
		}
	}
	combined.Endpoints = []Endpoint{current, recalled}
	return combined
}

func isGuardedForHeadersAlone(old *Tool) bool {
	return old != nil && old.Admitted && old.NeedsGuard() && !old.Pinned()
}

// isWorseOnSomeReplica reports whether one replica excludes the tool, or takes it out of the exports. That never waits.
func isWorseOnSomeReplica(old *Tool, versions []served) bool {
	wasSound := old != nil && old.Sound()
	return slices.ContainsFunc(versions, func(s served) bool { return s.excluded || s.guarded && wasSound })
}

// isUnprobed reports whether a tool has headers, and has not been chosen for probing.
func isUnprobed(tool Tool) bool { return len(tool.Headers) > 0 && tool.Enforcement == nil }

func servedByItem(p *Policy, before map[rule.Item]*Tool, replicas []Replica) map[rule.Item][]served {
	byItem := map[rule.Item][]served{}
	for _, replica := range replicas {
		if replica.Excused {
			replica.Tools = withEarlierEvidence(replica.Tools, before)
		}
		alone := Decide(p, Observation{Endpoints: []Endpoint{replica.Endpoint}})
		for i, judged := range alone.Tools {
			item := judged.Item()
			if i > 0 && item == alone.Tools[i-1].Item() {
				continue // a duplicate name, which excludes the first as well
			}
			version := served{Tool: replica.Tools[i], pod: replica.Pod}
			old := before[item]
			hasFailedBefore := old != nil && old.Digest == judged.Digest &&
				(old.Faulty() || old.Admitted && old.NeedsGuard())
			mayLackEvidence := replica.Unfinished || replica.Excused && hasFailedBefore
			isToBeProbed := judged.Admitted && !judged.Pinned() && isUnprobed(judged)
			version.unproven = isToBeProbed || mayLackEvidence && judged.AwaitsEvidence()
			version.pinned = judged.Pinned()
			version.excluded = !judged.Admitted && !version.unproven
			version.guarded = judged.Admitted && !judged.Sound() && !version.unproven
			if version.unproven {
				version.Tool = judged
			}
			byItem[item] = append(byItem[item], version)
		}
	}
	return byItem
}

// withEarlierEvidence gives the unverified definitions that were admitted their enforcement and probe findings back.
// It takes nothing else from the previous verdict, which may be a restored one.
func withEarlierEvidence(tools []Tool, before map[rule.Item]*Tool) []Tool {
	tools = slices.Clone(tools)
	for i, tool := range tools {
		old := before[tool.Item()]
		if old == nil || !old.Admitted || !lacksOnlyEvidence(&tool) {
			continue
		}
		headers := old.headersOf(tool.Digest)
		if len(headers) != len(tool.Headers) {
			continue
		}
		tool.Enforcement = nil
		for _, header := range headers {
			tool.Enforcement = append(tool.Enforcement, header.Enforcement)
		}
		tool.Findings = slices.DeleteFunc(slices.Clone(tool.Findings), rule.Finding.IsProbed)
		for _, finding := range old.Findings {
			if finding.IsProbed() {
				tool.Tool = *tool.With(finding.OnNoPod())
			}
		}
		tools[i] = tool
	}
	return tools
}

func lacksOnlyEvidence(tool *Tool) bool {
	isOtherResult := func(f rule.Finding) bool { return f.IsProbed() && f.Rule != rule.HeaderUnverified.Name }
	return tool.Has(rule.HeaderUnverified) && !slices.ContainsFunc(tool.Findings, isOtherResult)
}

// combineTool picks the definition with the worst verdict, or else the one that the catalog has.
func combineTool(p *Policy, old *Tool, versions []served, replicas int) Tool {
	rank := func(s served) int {
		switch {
		case s.excluded && p.hasFault(&s.Tool):
			return 0
		case s.excluded:
			return 1
		}
		rank := 2
		if !s.pinned {
			rank += 2
		}
		if old == nil || old.Digest != s.Digest {
			rank++
		}
		return rank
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
	tool.SetOthers(alternativesTo(&tool, versions), nil)
	return tool
}

func (p *Policy) hasFault(tool *Tool) bool {
	return slices.ContainsFunc(p.withActions(tool.Name, tool.Findings), func(f rule.Finding) bool {
		return f.Action == rule.Exclude
	})
}

// combineServers returns the findings about the servers and their hidden tools.
func combineServers(p *Policy, replicas []Replica) Endpoint {
	combined := Endpoint{ListsNothing: !slices.ContainsFunc(replicas, func(r Replica) bool { return !r.ListsNothing })}
	var all []podFindings
	for _, replica := range replicas {
		shown := func(findings []rule.Finding) podFindings {
			return podFindings{
				replica.Pod, slices.DeleteFunc(slices.Clone(findings), func(f rule.Finding) bool {
					return replica.Unfinished && f.Presumed
				}),
			}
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
