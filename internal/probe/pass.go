package probe

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// pass goes once through the targets, in order, from the cursor on. In an open round it
// probes them all; otherwise only those without an outcome.
type pass struct {
	Plan
	*sender
	endpoint string
	result   Result
	// By key: the targets that go ahead of their place in the order, and those that met trouble of their own.
	early, troubled map[string]bool
}

const retryFix = "Check the server's logs and rate limits, then check again. The operator does that by itself."

func (p *pass) run(ctx context.Context) {
	status := &p.result.Status
	p.result.pending = excuse{"it has not been probed yet", "Wait for the round to finish."}
	due := p.dueTargets()
	if len(due) == 0 && !status.RoundOpen && !p.lacksTraits() {
		status.Cursor = ""
		return
	}

	problem := p.probe(ctx, p.newToolsFirst(due))
	p.result.Unfinished = p.result.Unfinished && problem == nil
	if problem != nil && problem.kind != ran {
		p.result.Lost = len(p.Targets) > 0 // with no tool at stake, the next poll is soon enough
		p.result.Outcomes["lost"]++
		p.result.pending = excuse{"the round of probes was cut short by " + problem.reply + problem.culprit, retryFix}
	}
	if problem == nil && !p.result.Unfinished {
		status.RoundOpen, status.Cursor = false, ""
		// What is left was skipped for trouble on its route, or appeared behind the cursor.
		clear(p.troubled)
		p.result.Lost = len(p.dueTargets()) > 0 || p.lacksTraits()
	}
}

func (p *pass) dueTargets() []Target {
	status := &p.result.Status
	return slices.DeleteFunc(slices.Clone(p.Targets), func(target Target) bool {
		outcome, known := p.result.Memory.Outcomes[target.key()]
		known = known && outcome.Endpoint == p.endpoint
		return target.key() <= status.Cursor || known && !status.RoundOpen || p.isResting(target)
	})
}

func (p *pass) probe(ctx context.Context, due []Target) *trouble {
	started := time.Now()
	if len(p.result.Status.Resting) >= v1alpha1.MaxStatusEntries {
		return &trouble{kind: blocked, reply: "doubtful replies from 100 tools"}
	}
	lenient, problem := p.probeBackend(ctx)
	if problem != nil {
		return problem
	}
	if len(due) == 0 && !p.lacksTraits() {
		p.result.Probed = true
		return nil
	}

	var calibrated *calibration
	why := answersAnything
	if !lenient {
		if calibrated, why, problem = p.calibrate(ctx); problem != nil {
			return problem
		}
	}
	if calibrated == nil {
		for _, target := range due {
			p.record(target, Outcome{Unverified: why})
		}
		p.settleTraits(Traits{Orphan: Unclear})
		return nil
	}

	progressed := false
	for i, target := range due {
		if p.result.Unfinished = progressed && p.Slice > 0 && time.Since(started) > p.Slice; p.result.Unfinished {
			break
		}
		if p.Progress != nil {
			p.Progress(i, len(due))
		}
		if problem := p.probeTarget(ctx, calibrated, target); problem != nil {
			return problem
		}
		progressed = progressed || !p.early[target.key()] || !p.troubled[target.key()]
		// Verdicts wait for the traits, so learn them as soon as no safer tool can follow.
		if target.Call.ReadOnly {
			if problem := p.learnTraits(ctx, calibrated); problem != nil {
				return problem
			}
		}
	}
	return p.learnTraits(ctx, calibrated)
}

func (p *pass) probeTarget(ctx context.Context, calibrated *calibration, target Target) *trouble {
	if why := obstacle(target.Tool); why != "" {
		p.record(target, Outcome{Unverified: why})
		return nil
	}
	outcome := Outcome{Unverified: "calls for it are routed to a server that behaves unlike the one that was calibrated"}
	sameRoute, problem := calibrated.checkRoute(ctx, target.Tool)
	if sameRoute {
		outcome, problem = calibrated.probeTool(ctx, target.Tool)
	}
	if problem == nil {
		p.record(target, outcome)
		return nil
	}

	alone := p.concernsOneTool(ctx, calibrated, problem, sameRoute)
	switch {
	case sameRoute && len(outcome.Passed) > 0: // a lie that passed outweighs the last verdict
		outcome.Unverified = "the probe was cut short by " + problem.reply
		defer p.record(target, outcome)
	case alone && problem.unauthorized:
		p.record(target, Outcome{Unverified: "the server refuses this identity's calls to it with " + problem.reply})
	case alone:
		p.advance(target)
		p.result.pending = excuse{"a probe of it got " + problem.reply, retryFix}
	}
	if alone {
		p.troubled[target.key()] = true
		return nil
	}
	p.stop(target, problem)
	return problem
}

// concernsOneTool reports whether the pass can go on after trouble: nothing can have run, and other names
// still get through. One tool's broken route, scope or rate limit must not cost the others.
func (p *pass) concernsOneTool(ctx context.Context, calibrated *calibration, problem *trouble, named bool) bool {
	if problem.kind != blocked {
		return !named
	}
	name := madeUpName()
	a, again := calibrated.send(ctx, calibrated.call(name, name))
	return again == nil && a.sameAs(calibrated.stop)
}

// stop takes note of trouble on a real name.
func (p *pass) stop(target Target, problem *trouble) {
	status := &p.result.Status
	problem.culprit = " for " + safetext.Quote(target.Name)
	switch problem.kind {
	case ran:
		status.Halt = &v1alpha1.ProbeHalt{Name: target.Label(), Generation: p.Generation}
		delete(p.result.Memory.Outcomes, target.key())
		p.result.Outcomes["may_have_run"]++
		p.result.Probed = true
	case doubtful:
		status.Resting = append(status.Resting, v1alpha1.RestingTool{
			Name: target.Label(), Since: metav1.NewTime(p.Now).Rfc3339Copy(), Reply: problem.reply,
		})
	case blocked:
	}
}

func (p *pass) record(target Target, outcome Outcome) {
	outcome.Endpoint = p.endpoint
	p.result.Outcomes[outcome.name()]++
	p.result.Memory.Outcomes[target.key()] = outcome
	p.result.Probed = true
	p.advance(target)
}

func (p *pass) advance(target Target) {
	if !p.early[target.key()] {
		p.result.Status.Cursor = target.key()
	}
}

// newToolsFirst spares a new or changed tool, which is out until it is probed, the wait for a round over the rest.
func (p *pass) newToolsFirst(due []Target) []Target {
	known := p.result.Memory.Outcomes
	if !p.result.Status.RoundOpen || p.result.Status.Cursor != "" || len(known) == 0 {
		return due
	}
	var first, rest []Target
	for _, target := range due {
		if _, ok := known[target.key()]; ok {
			rest = append(rest, target)
		} else {
			first, p.early[target.key()] = append(first, target), true
		}
	}
	return append(first, rest...)
}

func (p *pass) isResting(target Target) bool { return p.result.rest(target) != nil }

func (p *pass) isEnforced(target Target) bool {
	outcome, known := p.result.Memory.Outcomes[target.key()]
	return known && outcome.enforced()
}

func (p *pass) lacksTraits() bool {
	return (p.result.Status.TraitsDue || p.result.Memory.Traits.Orphan == "") && p.safestEnforced() != nil
}

func (p *pass) settleTraits(traits Traits) {
	if p.lacksTraits() {
		p.result.Memory.Traits, p.result.Status.TraitsDue, p.result.Probed = traits, false, true
	}
}

// safestEnforced prefers a read-only tool, then one that a probe leaves without a required argument.
func (p *pass) safestEnforced() *Target {
	risk := func(target Target) int {
		switch {
		case target.Hidden:
			return 3
		case target.Call.ReadOnly:
			return 0
		case target.Call.NeedsMore:
			return 1
		}
		return 2
	}
	var safest *Target
	for _, target := range p.Targets {
		usable := p.isEnforced(target) && !p.isResting(target) && !p.troubled[target.key()] && p.result.Memory.Outcomes[target.key()].Endpoint == p.endpoint
		if usable && (safest == nil || risk(target) < risk(*safest)) {
			safest = &target
		}
	}
	return safest
}

func (p *pass) learnTraits(ctx context.Context, calibrated *calibration) *trouble {
	const candidates = 3 // each may take a timeout
	for tried := 0; tried < candidates && p.lacksTraits(); tried++ {
		target, traits := p.safestEnforced(), Traits{}
		// Its verdict may be from an earlier run, and its route may have changed since.
		sameRoute, problem := calibrated.checkRoute(ctx, target.Tool)
		if sameRoute {
			traits, problem = calibrated.probeTraits(ctx, target.Tool)
		} else if problem == nil {
			traits.Orphan = Unclear
		}
		if traits.Orphan != "" {
			p.settleTraits(traits)
		}
		if problem != nil && !p.concernsOneTool(ctx, calibrated, problem, sameRoute) {
			p.stop(*target, problem)
			return problem
		}
		p.troubled[target.key()] = problem != nil
	}
	return nil
}
