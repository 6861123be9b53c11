package backend

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// verdicts are what has been decided of a backend. Only decide makes them.
type verdicts struct {
	policy.Verdict
	// exists is false until there is something to publish.
	exists bool
	// unconfirmed is true for a catalog whose digest the status lacks, as after a restore from backup.
	// Anyone who can edit a ConfigMap may have written it, so it can only lose tools.
	unconfirmed bool
	// recovering is true after the catalog was lost. The exports still allow what it had, and with
	// nothing to compare, a starting server or a few 503s would empty them.
	recovering bool
	// firstSuccess is zero until exports may follow the verdict.
	firstSuccess time.Time
	// probing is true while a round is under way, or an unconfirmed catalog awaits one.
	probing bool
	// expired is true from staleAfter or maxCatalogAge to the next good check.
	expired bool
	// lacking holds the digests of the tools that wait because their definitions must be listed again.
	lacking map[string]bool
	// outlines holds those of the alternatives, by digest. They are not restored, since they could be forged.
	outlines map[string]outlines

	gates []Gate
	// heldFor holds, by revision, the tools for which its pods were held back.
	heldFor map[string][]policy.Tool
}

// decision is one run of the second stage. It reads the facts, and changes none.
type decision struct {
	*facts
	policy *policy.Policy
	now    time.Time
	last   verdicts
	next   verdicts
	// protected and lapsed are the tools by which gated pods are judged. They follow from the next verdict.
	protected, lapsed map[rule.Item]bool
}

// decide returns the verdicts that follow the last ones. Unless a check is complete, it only takes tools away.
func decide(last verdicts, f *facts, p *policy.Policy, definitions store.Definitions, now time.Time) verdicts {
	d := &decision{facts: f, policy: p, now: now, last: last, next: last}
	d.next.lacking = nil
	switch {
	case f.phase == complete:
		d.conclude(definitions)
	case last.exists:
		d.next.Verdict = policy.Restrict(p, last.Verdict, d.faultsShown())
	default:
		// Suspected runs are stored in the catalog, so that a restart does not lift them.
		hasSuspicion := f.stored.Memory().SuspectedRuns != nil
		isStuck := p.Suspend || f.phase == failed || last.recovering || isDue(f.firstCatalogAt(p), now)
		d.next.exists = isStuck || hasSuspicion
	}
	if d.next.exists {
		d.next.ContentRules = p.ContentRules()
		d.expire()
		d.fit()
		d.next.Authenticated = p.Authenticates || last.Authenticated && !d.hasListedAllAgain()
		d.next.HasSkills = d.hasSkills()
		d.limitApprovedContent()
	}
	d.decideGates()
	return d.next
}

// conclude gives the verdict of a complete check.
func (d *decision) conclude(definitions store.Definitions) {
	p, views, next := d.policy, d.views(), &d.next
	combined := d.combine(views)
	next.Verdict = d.withDefinitions(policy.Decide(p, combined.Observation), definitions)
	d.outlineAlternatives(definitions)
	next.exists = true
	isFirst := next.firstSuccess.IsZero()
	next.probing = len(next.lacking) > 0 || slices.ContainsFunc(views, func(v view) bool {
		ledger := d.cohorts[v.cohort].ledger
		isUnderWay := ledger.InProgress() || isFirst && ledger.MayResume(doubtWindow(p), d.now)
		return isUnderWay && d.probeTarget(v.cohort) != nil
	})
	if !isFirst {
		next.expired = false
		return
	}

	renewal := d.renewal(p, d.now)
	restsOnLast := combined.Recalls || renewal.Restored || renewal.Failing != "" || d.isMissing(false)
	if next.unconfirmed && (next.probing || restsOnLast) {
		next.Verdict = policy.Restrict(p, d.last.Verdict, next.Verdict)
		next.probing = true
		return
	}
	next.unconfirmed, next.expired = false, false
	awaitsProbes := renewal.Unproven && d.ended.lastListed.Sub(d.startup.until) < evidence.Grace(p)
	mayBeStarting := next.recovering && (d.startup.isOpen(d.ended.lastListed) || awaitsProbes)
	if !next.probing && !mayBeStarting {
		next.firstSuccess, next.recovering = d.now, false
	}
}

// limitApprovedContent lets only a complete check add to what a guard serves unseen, so that an expiry lasts.
func (d *decision) limitApprovedContent() {
	rules := &d.next.ContentRules
	if d.next.expired {
		rules.Approved = nil
	}
	if d.phase == complete {
		return
	}
	maps.DeleteFunc(rules.Approved, func(name string, _ []string) bool {
		return d.last.ContentRules.Approved[name] == nil
	})
}

func (d *decision) hasSkills() bool {
	if d.phase != complete {
		return d.last.HasSkills
	}
	return slices.ContainsFunc(d.views(), func(v view) bool { return v.HasSkills })
}

// hasListedAllAgain reports whether each admitted definition has been listed under the current spec.
func (d *decision) hasListedAllAgain() bool {
	if d.phase != complete || d.has(func(r *replica) bool { return r.role == leaving }) {
		return false
	}
	isListed := map[string]bool{}
	for _, v := range d.views() {
		for _, tool := range v.Tools {
			isListed[tool.Digest] = true
		}
	}
	return !slices.ContainsFunc(d.next.Tools,
		func(t policy.Tool) bool { return t.Admitted && !isListed[t.Served().Digest] })
}

// faultsShown returns a verdict on what is known so far, without the tools that only await a probe or a policy.
func (d *decision) faultsShown() policy.Verdict {
	views := slices.Concat(d.views(), d.provisionalViews())
	if len(views) == 0 {
		return policy.Verdict{}
	}
	shown := policy.Decide(d.policy, d.combine(views).Observation)
	last := sync.OnceValue(d.last.ByItem)
	shown.Tools = slices.DeleteFunc(shown.Tools, func(tool policy.Tool) bool {
		if tool.AwaitsApproval() && d.isSuperseded(&tool, last()[tool.Item()]) {
			return true
		}
		awaitsDefinition := tool.Held() && d.policy.Known.Reviews.IsUnread(&tool.Tool)
		return tool.MerelyUnproven() || tool.AwaitsEvidence() || tool.Has(rule.PolicyNotReady) || awaitsDefinition
	})
	return shown
}

// isSuperseded reports whether only the URL's earlier list has a definition, and a sample has since given the tool
// another. Its digest may then be pruned before the check has ended. last may be nil.
func (d *decision) isSuperseded(tool, last *policy.Tool) bool {
	if !d.usesURL() || last == nil || last.Digest == tool.Digest {
		return false
	}
	isAlternative := func(a catalog.Alternative) bool { return a.Digest == tool.Digest }
	return !slices.ContainsFunc(last.Alternatives(), isAlternative) && !anyLists(d.provisionalViews(), &tool.Tool)
}

// combine joins the lists and their evidence, and the last verdict on the tools whose loss is not believed yet.
func (d *decision) combine(views []view) policy.Combined {
	var replicas []policy.Replica
	lastByItem := sync.OnceValue(d.last.ByItem)
	wasAdmitted := func(item rule.Item) bool { return lastByItem()[item] != nil && lastByItem()[item].Sound() }
	for _, v := range views {
		c := d.cohorts[v.cohort]
		replicas = append(replicas, policy.Replica{
			Endpoint: d.endpointOf(v.list, v.cohort, wasAdmitted), Pod: v.pod,
			Unfinished: c.keepsVerdicts(d.now), Excused: c.isExcused(),
		})
	}
	isSomeListUnknown := d.sampling.recount.wasRaised()
	caution := policy.Caution{NewTools: isSomeListUnknown, Exclusions: map[rule.Item]bool{}}
	for _, r := range d.unreachableRevisions() {
		hasFailedLong := d.now.Sub(r.failingSince) >= evidence.Grace(d.policy)
		isLasting := r.failure != nil && (hasFailedLong || len(d.last.Tools) == 0)
		if isLasting {
			replicas = append(replicas, unverifiable(r, cmp.Or(r.list, views[0].list)))
		}
		if d.nearest(r) == nil {
			isSomeListUnknown = true
			caution.NewTools = caution.NewTools || !isLasting
		}
	}

	recalled := policy.Endpoint{Recalled: true}
	for i := 0; i < len(d.last.Tools) && (isSomeListUnknown || len(d.missing) > 0); i++ {
		tool := d.last.Tools[i]
		found, isMissing := d.missing[listed{Item: tool.Item()}]
		if found.everywhere {
			recalled.Tools = append(recalled.Tools, tool)
		}
		// A rollout's new tools wait for its losses, so that gateways get both in one write.
		caution.NewTools = caution.NewTools || found.byRollout && tool.Admitted && !tool.IsContent()
		// The cause of an exclusion may lie with a pod that cannot be heard, or that is only starting.
		if (isSomeListUnknown || isMissing) && d.isStillRestricted(&tool) {
			caution.Exclusions[tool.Item()] = true
		}
	}
	for _, tool := range d.last.Hidden {
		if d.missing[listed{tool.Item(), true}].everywhere {
			recalled.Hidden = append(recalled.Hidden, tool)
		}
	}

	combined := policy.Combine(d.policy, d.last.Verdict, replicas, caution)
	if len(recalled.Tools)+len(recalled.Hidden) > 0 {
		combined.Endpoints = append(combined.Endpoints, recalled)
	}
	return combined
}

// isStillRestricted reports whether the cause for which a tool is excluded or guarded may still hold.
func (d *decision) isStillRestricted(tool *policy.Tool) bool {
	isStillRefused := (tool.Held() || tool.Pinned() || tool.Denied()) && d.policy.Refuses(&tool.Tool)
	return tool.Faulty() || tool.Admitted && tool.NeedsGuard() || isStillRefused
}

// unverifiable returns the facts to assume for a revision that gets traffic and cannot be listed.
// It is taken to serve its last list, or else that of another.
func unverifiable(r *replica, like *list) policy.Replica {
	const problem = "The pod gets traffic, but no pod of its revision can be listed (%s)."
	const fix = "Fix the pod or remove it. The condition ReplicasAgree says how its listing fails."
	assumed := policy.Endpoint{Tools: like.StaticFacts().Tools}
	for i, tool := range assumed.Tools {
		if len(tool.Headers) > 0 {
			finding := rule.HeaderUnverified.At(tool.Headers[0].Pointer(), problem, r.failure.Reason)
			assumed.Tools[i].Tool = *tool.With(finding.WithFix(fix))
			assumed.Tools[i].Enforcement = slices.Repeat([]catalog.Enforcement{catalog.Unverified}, len(tool.Headers))
		}
	}
	return policy.Replica{Endpoint: assumed, Pod: r.pod.Name}
}

// withDefinitions puts off the admission of each definition that is not at hand, since the catalog must hold it.
// It may do without that of content, which a server that fails to list it would never bring.
func (d *decision) withDefinitions(verdict policy.Verdict, definitions store.Definitions) policy.Verdict {
	wasServed, lacking, waiting := make(map[string]bool, len(d.last.Tools)), map[string]bool{}, map[rule.Item]string{}
	for _, tool := range d.last.Tools {
		wasServed[tool.Served().Digest] = tool.Admitted
	}
	for i := range verdict.Tools {
		tool := &verdict.Tools[i]
		if tool.Admitted && !tool.IsContent() && !wasServed[tool.Served().Digest] && definitions(tool.Served()) == nil {
			lacking[tool.Digest] = true
			waiting[tool.Item()] = "The tool's definition is being listed again."
		}
	}
	if len(lacking) == 0 {
		return verdict
	}
	d.next.lacking = lacking
	return policy.Postpone(d.policy, d.last.Verdict, verdict, waiting)
}

// outlines are the digests by which the guard knows a definition whose sets come in any order.
type outlines struct{ tool, output string }

// outlineAlternatives reads each definition once, so that the catalog does not change when the cache drops it.
func (d *decision) outlineAlternatives(definitions store.Definitions) {
	d.next.outlines = map[string]outlines{}
	for _, tool := range d.next.OnlyTools().Tools {
		for i := range tool.Alternatives() {
			alternative := &tool.Alternatives()[i]
			found := d.last.outlines[alternative.Digest]
			if found.tool == "" {
				definition := definitions(&rule.Tool{Name: tool.Name, Digest: alternative.Digest})
				found.tool, found.output = rule.Unordered(definition)
			}
			if found.tool == "" && !d.last.unconfirmed {
				continue // one that is recalled keeps those of the catalog
			}
			d.next.outlines[alternative.Digest] = found
			alternative.Outline, alternative.OutputOutline = found.tool, found.output
		}
	}
}

// fit takes tools away if the verdict is too large for a catalog. Those that were there before stay, or else none.
func (d *decision) fit() {
	verdict, memory := d.next.Verdict, d.memory()
	if store.Fits(d.id, verdict, memory) {
		return
	}
	tooLarge := rule.CatalogTooLarge.At("",
		"The %d tools that pass do not fit in a ConfigMap, which is limited to 1 MiB.", verdict.Counts().InService())
	for _, spared := range []map[string]bool{d.last.AdmittedDigests(), nil} {
		d.next.Verdict = policy.Withhold(d.policy, verdict, policy.Withholding{Finding: tooLarge, Spared: spared})
		if store.Fits(d.id, d.next.Verdict, memory) {
			return
		}
	}
	// Only thousands of hidden tools, the evidence on them, or the call rules can be left to blame.
	d.next.Hidden, d.next.Calls = nil, nil
}

// protectedTools returns the tools that are admitted, or that will be once an outage is over.
func (v *verdicts) protectedTools() map[rule.Item]bool {
	items := map[rule.Item]bool{}
	for _, tool := range v.Tools {
		if tool.Admitted || tool.Cause().Rule == rule.CatalogExpired.Name {
			items[tool.Item()] = true
		}
	}
	return items
}
