// Package probe tests whether a server enforces the headers that its tools declare, without running them.
//
// Every call is spoiled so that the server stops after its header check and before dispatch, and a real
// tool is named only after the server has refused such calls for made-up names. docs/probe.md has the steps.
package probe

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/internal/rule"
)

// Target is a tool that declares headers.
type Target struct {
	*rule.Tool
	Hidden bool
}

// key identifies a target and orders a pass: read-only tools first, hidden ones last.
func (t Target) key() string {
	switch {
	case t.Hidden:
		return "c" + t.Digest
	case t.Call.ReadOnly:
		return "a" + t.Digest
	}
	return "b" + t.Digest
}

// Plan says what to probe, and what is known already.
type Plan struct {
	Targets []Target
	Server  mcpclient.Server
	// Credentials changes when a Secret does.
	Credentials string
	// RequestedAt forces a round each time it changes.
	RequestedAt string
	// Generation lifts a halt when it changes.
	Generation int64

	Enabled  bool
	Interval time.Duration
	Timeout  time.Duration
	// Slice, unless zero, ends the run after the tool that is being probed when it has passed.
	Slice time.Duration
	Now   time.Time

	Memory Memory
	Status v1alpha1.ProbeStatus
	// Progress, if set, is called before each tool.
	Progress func(done, total int)
}

// Result is what is known after a run. Pass its Memory and Status to the next.
type Result struct {
	Memory Memory
	Status v1alpha1.ProbeStatus
	// Probed holds if the run reached any verdict.
	Probed bool
	// Outcomes counts this run's probes of tools by how they ended.
	Outcomes map[string]int
	// Unfinished holds if the slice ended first. Run again at once.
	Unfinished bool
	// Lost holds if trouble left work that a retry may finish.
	Lost bool
	// Overdue holds if a round has failed for so long that the verdicts it should renew say little.
	Overdue bool

	// pending explains the targets that have no outcome.
	pending excuse
}

const overdueAfter = time.Hour

type excuse struct{ why, fix string }

// Run probes what the plan's memory does not cover, and everything when a round is due.
func Run(ctx context.Context, client *mcpclient.Client, plan Plan) Result {
	p := &pass{Plan: plan, sender: newSender(client, plan.Timeout), endpoint: hash(client.URL.String()), early: map[string]bool{}, troubled: map[string]bool{}}
	p.result = Result{Memory: plan.Memory, Status: *plan.Status.DeepCopy(), Outcomes: map[string]int{}}
	p.Targets = slices.SortedFunc(slices.Values(plan.Targets), func(a, b Target) int { return strings.Compare(a.key(), b.key()) })
	p.forgetOtherTools()
	p.schedule()

	switch status := &p.result.Status; {
	case !plan.Enabled:
		p.forgetAll(excuse{"probes are disabled", "Allow probes (spec.probes.enabled; in the CLI, drop --no-probes), or set HeaderUnverified to Warn in spec.rules."})
	case plan.Server.ProtocolVersion != mcpclient.ModernVersion:
		p.forgetAll(excuse{
			"the server speaks only protocol " + plan.Server.ProtocolVersion + ", which never checks headers",
			"Serve protocol " + mcpclient.ModernVersion + " (with go-sdk, set StreamableHTTPOptions.Stateless to true; in TypeScript, use SDK 2), or remove the annotation.",
		})
	case status.Halt == nil:
		p.run(ctx)
	}
	if halt := p.result.Status.Halt; halt != nil && plan.Enabled {
		p.result.pending = haltExcuse(halt)
	}
	if !p.result.Unfinished {
		// While a round at a new URL is under way the old verdicts bridge the gap, but they do not outlast it.
		maps.DeleteFunc(p.result.Memory.Outcomes, func(_ string, o Outcome) bool { return o.Endpoint != p.endpoint })
	}
	if status := p.result.Status; p.result.Lost && status.RoundOpen {
		p.result.Overdue = plan.Now.Sub(status.RoundStartTime.Time) > overdueAfter
	}
	p.forgetUnusedTraits()
	return p.result
}

func haltExcuse(halt *v1alpha1.ProbeHalt) excuse {
	return excuse{
		"a probe of " + halt.Name + " got a result, so that tool may have run with placeholder arguments, and probing has stopped (ProbeMayHaveRun)",
		"Make the server validate every call before dispatch. Then change the spec or the annotation mcpadmit.dev/requested-at.",
	}
}

func hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// schedule lifts what has expired, and opens a round if one is due.
func (p *pass) schedule() {
	status := &p.result.Status
	request := ""
	if p.RequestedAt != "" {
		request = hash(p.RequestedAt)
	}
	forced := request != "" && request != status.Request
	lifted := status.Halt != nil && (forced || status.Halt.Generation != p.Generation)
	if lifted {
		status.Halt = nil
	}
	status.Resting = slices.DeleteFunc(status.Resting, func(rest v1alpha1.RestingTool) bool {
		return forced || p.Now.Sub(rest.Since.Time) >= p.Interval
	})
	if status.Request = request; status.Halt != nil {
		return
	}

	subject := p.endpoint + hash(p.Server.Info.Name, p.Server.Info.Version, p.Credentials)
	moved := !strings.HasPrefix(status.Subject, p.endpoint)
	expired := status.RoundStartTime == nil || !status.RoundOpen && p.Now.Sub(status.RoundStartTime.Time) >= p.Interval
	// Replicas of two versions take turns to answer; restarting an open round each time would never finish it.
	if forced || lifted || expired || moved || subject != status.Subject && !status.RoundOpen {
		status.Subject, status.RoundOpen, status.TraitsDue, status.Cursor = subject, true, true, ""
		status.RoundStartTime = new(metav1.NewTime(p.Now).Rfc3339Copy())
	}
}

func (p *pass) forgetOtherTools() {
	known := map[string]Outcome{}
	for _, target := range p.Targets {
		if outcome, ok := p.Memory.Outcomes[target.key()]; ok {
			known[target.key()] = outcome
		}
	}
	p.result.Memory.Outcomes = known
}

func (p *pass) forgetAll(why excuse) {
	status := &p.result.Status
	p.result.Memory, p.result.pending = Memory{}, why
	*status = v1alpha1.ProbeStatus{Request: status.Request, Resting: status.Resting, Halt: status.Halt}
}

// forgetUnusedTraits leaves the memory as a first run on these targets would.
func (p *pass) forgetUnusedTraits() {
	memory := &p.result.Memory
	if !slices.ContainsFunc(p.Targets, p.isEnforced) {
		memory.Traits, p.result.Status.TraitsDue = Traits{}, false
	}
	if len(p.Targets) == 0 {
		memory.LegacyVersion = ""
	}
	if len(memory.Outcomes) == 0 {
		memory.Outcomes = nil
	}
}
