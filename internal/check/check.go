// Package check lists a backend, runs the static rules, and joins their findings with those of probes.
// The operator takes these steps one at a time; Run and Static take them all, for the CLI.
package check

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/probe"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Options are those of a check by the CLI.
type Options struct {
	// Live names a tool that gets real lying calls.
	Live string
	// Progress, if set, is called before each tool is probed.
	Progress func(done, total int)
}

// Result is a whole check.
type Result struct {
	Server  wire.Server
	Verdict policy.Verdict
	// SuspectedRuns is set if a probe may have run a tool.
	SuspectedRuns *evidence.SuspectedRuns
	Definition    func(*rule.Tool) []byte
	// Covers is as in the listing.
	Covers func(name string) bool
	// ToolsWithUnreadViews counts those that name a view which the check has not tried to read.
	ToolsWithUnreadViews int
}

func newResult(listing *Listing, verdict policy.Verdict, definitions func(*rule.Tool) []byte) *Result {
	result := &Result{Server: listing.Server, Verdict: verdict, Definition: definitions, Covers: listing.Covers}
	if !slices.Contains(listing.SkippedContent, wire.View) {
		return result
	}
	listed := Names(listing.Tools)
	isUnread := func(uri string) bool { return !listed[rule.ContentName(wire.View.Prefix+uri)] }
	for _, tool := range listing.OnlyTools() {
		if slices.ContainsFunc(wire.ViewsNamedBy(definitions(tool)), isUnread) {
			result.ToolsWithUnreadViews++
		}
	}
	return result
}

// Static judges a saved listing by the static rules, the spec and the cluster policies. It uses no client.
func Static(input Input, listed *mcpclient.Listing) *Result {
	ctx := context.Background()
	in, listing := newInspector(ctx, Cache{}, nil, true), &Listing{Server: listed.Server}
	listing.inspect(in, input, listed, nil)
	if input.OnListed != nil {
		input.OnListed(listed, nil)
	}
	return input.StaticResult(ctx, listing, in.definition)
}

// StaticResult judges a listing without probes.
func (input *Input) StaticResult(ctx context.Context, listing *Listing, definitions func(*rule.Tool) []byte) *Result {
	return newResult(listing, listing.StaticVerdict(input.policyFor(ctx, listing, definitions)), definitions)
}

// policyFor returns the policy, with its validations evaluated on a listing.
func (input *Input) policyFor(
	ctx context.Context, listing *Listing, definitions func(*rule.Tool) []byte,
) *policy.Policy {
	p := policy.FromSpec(input.Spec).Under(input.Policies, input.Backend, time.Now())
	p.Known.Reviews = p.Review(policy.Review{Tools: listing.Tools, Definitions: definitions})
	p.Known.Evaluations, _ = p.Evaluate(ctx, policy.Evaluation{Tools: listing.Tools, Definitions: definitions})
	return p
}

// ContentToList returns the kinds that the operator would list, or all if the listing is to be saved.
func (input *Input) ContentToList() []*wire.Kind {
	if input.OnListed != nil {
		return wire.ContentKinds
	}
	return policy.FromSpec(input.Spec).Under(input.Policies, input.Backend, time.Now()).ContentToList()
}

// maxWait is the longest Retry-After that a person is made to sit through.
const maxWait = time.Minute

// Run lists a live backend, and makes one round of probes.
// Its errors are failures, but for a Live tool that cannot be probed.
func Run(ctx context.Context, input Input, options Options) (*Result, error) {
	input.alwaysRepeats, input.Content = true, input.ContentToList()
	listing, definitions, err := List(ctx, input)
	if err != nil {
		return nil, err
	}
	p := input.policyFor(ctx, listing, definitions)
	subject := listing.ForProbes(listing.StaticVerdict(p))
	live, err := liveTarget(subject, options.Live)
	if err != nil {
		return nil, err
	}

	ledger := evidence.Ledger{}.Observe(subject, p, time.Now())
	for ledger.InProgress() && awaitTurn(ctx, ledger) {
		ledger = probe.Run(ctx, input.Client, ledger, probe.Options{Progress: options.Progress}).Ledger
	}
	if live != nil {
		ledger = probe.SettleLive(ctx, input.Client, ledger, *live)
	}
	verdict := policy.Decide(p, policy.Observation{Endpoints: []policy.Endpoint{listing.Facts(ledger)}})
	result := newResult(listing, verdict, definitions)
	result.SuspectedRuns = ledger.Memory().SuspectedRuns
	return result, ctx.Err()
}

func awaitTurn(ctx context.Context, ledger evidence.Ledger) bool {
	at, _ := ledger.NextProbe(time.Now())
	if time.Until(at) > maxWait {
		return false
	}
	select {
	case <-time.After(time.Until(at)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func liveTarget(listing evidence.Listing, name string) (*evidence.Target, error) {
	i := slices.IndexFunc(listing.Targets, func(target evidence.Target) bool { return target.Name == name })
	switch {
	case name == "":
		return nil, nil
	case i < 0:
		return nil,
			fmt.Errorf("--live cannot test %s: it must be a listed or hidden tool that declares a header, "+
				"and that passes the static rules and the policy", safetext.Quote(name))
	case listing.Server.ProtocolVersion != wire.ModernVersion:
		return nil,
			fmt.Errorf("--live: the server speaks only protocol %s, which never checks headers, "+
				"so the call would just run the tool", listing.Server.ProtocolVersion)
	}
	return &listing.Targets[i], nil
}
