package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

// Observation is all that is known of a backend. Decide does not change it.
type Observation struct {
	// Endpoints are in order of precedence: the first to have a tool gives its definition.
	Endpoints []Endpoint
	// Withholding, if set, keeps out tools that would otherwise be admitted.
	Withholding *Withholding
	// Waiting does the same for single tools, and says what each waits for.
	Waiting map[rule.Item]string
}

// Endpoint is what one source showed. Its tools are sorted, and have the findings of the static rules and the probes.
type Endpoint struct {
	Tools, Hidden []Tool
	// Findings are about the server as a whole.
	Findings []rule.Finding
	// ListsNothing holds for a server that answered with an empty list.
	ListsNothing bool
	// Recalled holds for the entries of an earlier verdict. Those that it excluded need a new check to be admitted.
	Recalled bool
}

// Withholding is a reason to exclude tools that has nothing to do with them.
type Withholding struct {
	Finding rule.Finding
	// Spared holds the digests to which it does not apply.
	Spared map[string]bool
}

// Decide admits the tools that pass on every endpoint that has them. Nothing else admits or excludes.
func Decide(p *Policy, observed Observation) Verdict {
	facts := observed.merged()
	facts.Findings = p.withGuardWarning(facts.Findings)
	decided := p.judge(facts, observed.Withholding)
	p.audit(decided, facts)
	for i := 0; i < len(decided.Tools) && len(observed.Waiting) > 0; i++ {
		tool := &decided.Tools[i]
		if why, isWaiting := observed.Waiting[tool.Item()]; isWaiting && (tool.Admitted || tool.MerelyUnproven()) {
			tool.Findings = slices.DeleteFunc(slices.Clone(tool.Findings), func(f rule.Finding) bool {
				return f.Action == rule.Exclude || f.Action == rule.Guard
			})
			tool.Findings = append(tool.Findings, rule.AdmissionPending.At("", "%s", why))
			tool.Admitted = false
		}
	}
	for i := range decided.Tools {
		tool := &decided.Tools[i]
		tool.SetOthers(p.allowedOthers(tool))
		if !tool.Admitted {
			tool.Pin = nil
		}
	}
	decided.ApprovedAs, decided.ContentRules = p.approvedAs(decided.Tools), p.ContentRules()
	if len(observed.Endpoints) > 1 {
		sortTools(decided.Tools)
		sortTools(decided.Hidden)
	}
	decided.Calls = p.callRulesFor(decided.Tools)
	decided.Findings = p.withEnforcementWarning(decided)
	decided.Findings = p.withCallRuleWarnings(decided)
	return decided
}

// merged returns all that the endpoints showed. In it, Admitted says whether a tool may be admitted.
func (o Observation) merged() Verdict {
	var facts Verdict
	for _, endpoint := range o.Endpoints {
		facts.Findings = union(facts.Findings, endpoint.Findings)
		facts.Hidden = merge(facts.Hidden, endpoint.Hidden)
		known := len(facts.Tools)
		facts.Tools = merge(facts.Tools, endpoint.Tools)
		for i := known; i < len(facts.Tools); i++ {
			facts.Tools[i].Admitted = facts.Tools[i].Admitted || !endpoint.Recalled
		}
	}
	// While earlier tools stay, the server may just be starting.
	isTool := func(t Tool) bool { return !t.IsContent() }
	if !slices.ContainsFunc(facts.Tools, isTool) && o.Endpoints[0].ListsNothing {
		facts.Findings = union(facts.Findings, []rule.Finding{rule.NoToolsListed.At("", "The server lists no tool.")})
	}
	return facts
}

// withGuardWarning replaces what an earlier decision said of the guard.
func (p *Policy) withGuardWarning(findings []rule.Finding) []rule.Finding {
	findings = slices.DeleteFunc(slices.Clone(findings), func(f rule.Finding) bool {
		return f.Rule == rule.GuardOnlyAudits.Name
	})
	if !p.GuardAudits {
		return findings
	}
	return append(findings, rule.GuardOnlyAudits.At("", "The guard refuses nothing, not even a header that lies."))
}

// judge returns a verdict whose tools parallel those of facts. withholding may be nil.
func (p *Policy) judge(facts Verdict, withholding *Withholding) Verdict {
	decided := Verdict{
		Tools: slices.Clone(facts.Tools), Hidden: slices.Clone(facts.Hidden),
		Findings: p.withActions("", facts.Findings),
	}
	unchecked := p.judgeHidden(decided.Hidden)
	for i, tool := range decided.Tools {
		own := slices.DeleteFunc(p.withActions(tool.Name, tool.Findings), func(f rule.Finding) bool {
			return f.Kind() == rule.Backend || f.Kind() == rule.Policy // an earlier decision added these
		})
		shared := slices.DeleteFunc(p.withActions(tool.Name, facts.Findings), func(f rule.Finding) bool {
			return f.Action != rule.Exclude
		})
		shared = slices.Concat(unchecked, shared)
		if tool.IsContent() {
			shared = nil // they are all about calls
		}
		mayBeAdmitted := tool.Admitted
		tool.Findings = slices.Concat(own, shared, p.findings(&tool.Tool))
		p.pin(&tool)
		if mayBeAdmitted && tool.Cause() == nil {
			tool.Findings = append(tool.Findings, p.notReady(&tool.Tool)...)
		}
		if mayBeAdmitted && tool.Cause() == nil && withholding != nil && !withholding.Spared[tool.Digest] {
			tool.Findings = append(tool.Findings, withholding.Finding)
		}
		tool.Admitted = tool.Cause() == nil
		if tool.Admitted {
			tool.Findings = append(tool.Findings, p.callFindings(tool.Name)...)
			tool.Findings = append(tool.Findings, p.exceptionsThatAdmit(&tool, facts.Findings)...)
		}
		if mayBeAdmitted || !tool.Admitted {
			decided.Tools[i] = tool
		}
	}
	return decided
}

// judgeHidden sets the actions of hidden tools, and returns the finding that they bring on all listed ones, if any.
func (p *Policy) judgeHidden(hidden []Tool) (unchecked []rule.Finding) {
	for i := range hidden {
		tool := &hidden[i]
		tool.Findings = p.WithoutGuard().withActions(tool.Name, tool.Findings)
		for _, f := range tool.Findings {
			if unchecked != nil || f.Rule != rule.HiddenToolUnchecked.Name || f.Action != rule.Exclude {
				continue
			}
			finding := rule.HiddenToolUnchecked.At("",
				"The server does not check the headers of the hidden tool %s.", tool.Label())
			if f.Presumed {
				finding = f
			}
			finding.Action, finding.Policy = rule.Exclude, f.Policy
			unchecked = []rule.Finding{finding}
		}
	}
	return unchecked
}

// merge appends the tools whose names are new, and adds the findings of the others to those that are known.
func merge(known, more []Tool) []Tool {
	if len(known) == 0 {
		return slices.Clone(more)
	}
	places := make(map[rule.Item]int, len(known))
	for i, tool := range known {
		places[tool.Item()] = i
	}
	for _, tool := range more {
		i, isKnown := places[tool.Item()]
		if !isKnown {
			known = append(known, tool)
			continue
		}
		known[i].Findings = union(known[i].Findings, tool.Findings)
		if known[i].Digest == tool.Digest {
			known[i].Enforcement = worse(known[i].Enforcement, tool.Enforcement)
		}
	}
	return known
}

// union adds the findings of rules that have not fired yet.
func union(known, more []rule.Finding) []rule.Finding {
	added := slices.DeleteFunc(slices.Clone(more), func(f rule.Finding) bool {
		return slices.ContainsFunc(known, func(other rule.Finding) bool { return other.Rule == f.Rule })
	})
	all := slices.Concat(known, added)
	rule.Sort(all)
	return all
}

func sortTools(tools []Tool) {
	slices.SortFunc(tools, func(a, b Tool) int { return rule.Compare(&a.Tool, &b.Tool) })
}

func recall(v Verdict) Observation {
	return Observation{Endpoints: []Endpoint{{Tools: v.Tools, Hidden: v.Hidden, Findings: v.Findings, Recalled: true}}}
}

// Tighten applies a policy without a new check: it may take tools away, and adds none.
func Tighten(p *Policy, previous Verdict) Verdict {
	return Decide(p, recall(previous))
}

// Restrict takes from a verdict the tools that a newer one excludes, guards or pins those that it does, and adds none.
func Restrict(p *Policy, previous, newer Verdict) Verdict {
	listed := newer.Judged()
	previous.Tools = slices.Clone(previous.Tools)
	for i, tool := range previous.Tools {
		now := cmp.Or(listed[tool.Item()], &tool)
		switch {
		case tool.Admitted && (!now.Admitted || now.Pinned()):
			previous.Tools[i] = *now
		case tool.Sound() && now.Guarded():
			previous.Tools[i] = tool.guardedLike(now)
		}
	}
	return Tighten(p, previous)
}

// Withhold takes from a verdict the admitted tools that are not spared.
func Withhold(p *Policy, previous Verdict, why Withholding) Verdict {
	observed := recall(previous)
	observed.Withholding = &why
	return Decide(p, observed)
}

// Postpone returns a newer verdict in which some tools keep their previous entry. Those that had none wait.
func Postpone(p *Policy, previous, newer Verdict, items map[rule.Item]string) Verdict {
	before := previous.Judged()
	newer.Tools = slices.Clone(newer.Tools)
	observed := recall(newer)
	observed.Waiting = maps.Clone(items)
	for i, tool := range newer.Tools {
		if old := before[tool.Item()]; old != nil && items[tool.Item()] != "" {
			newer.Tools[i] = *old
			if old.Sound() && tool.Guarded() {
				newer.Tools[i] = old.guardedLike(&tool)
			}
			delete(observed.Waiting, tool.Item())
		}
	}
	return Decide(p, observed)
}
