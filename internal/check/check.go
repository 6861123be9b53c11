// Package check is the one pipeline of the operator and the CLI: list, static rules, probes, verdict.
package check

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcpclient"
	"github.com/mcpadmit/mcpadmit/internal/policy"
	"github.com/mcpadmit/mcpadmit/internal/probe"
	"github.com/mcpadmit/mcpadmit/internal/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Phase is a stage of a check.
type Phase string

// The phases, in order.
const (
	Listing Phase = "list"
	Rules   Phase = "rules"
	Probing Phase = "probe"
)

// Input is one check to make.
type Input struct {
	// Spec must have its defaults.
	Spec   *v1alpha1.MCPBackendSpec
	Client *mcpclient.Client
	// Reference lists as hiddenTools.referenceAuth. If it could not be built, ReferenceFailure says why.
	Reference        *mcpclient.Client
	ReferenceFailure error
	// Hidden holds definitions of hidden tools beside those that the spec declares.
	Hidden [][]byte
	// Live names a tool that gets real lying calls.
	Live string
	// EveryFinding keeps all findings of a tool, not just the first of each rule.
	EveryFinding bool

	// Credentials, RequestedAt, Generation and Slice are those of probe.Plan.
	Credentials string
	RequestedAt string
	Generation  int64
	Slice       time.Duration

	Previous Previous
	Hooks    Hooks
}

// Previous is what the last check left. The zero value makes a first check.
type Previous struct {
	Cache           Cache
	ProtocolVersion string
	Verdict         policy.Verdict
	Memory          probe.Memory
	Probe           v1alpha1.ProbeStatus
}

// Hooks follow a check. Each may be nil.
type Hooks struct {
	Phase       func(Phase)
	Progress    func(done, total int)
	AwaitMemory func(ctx context.Context, class int) error
}

// Result is a check that got a whole listing.
type Result struct {
	Server  mcpclient.Server
	Verdict policy.Verdict
	Probe   probe.Result
	// ReferenceFailure is set if hiddenTools.referenceAuth could not list.
	ReferenceFailure *failure.Error
	Cache            Cache
	// Definition returns a listed tool's canonical form. It holds on to the whole listing.
	Definition func(*rule.Tool) []byte
}

// Static judges a saved listing by the static rules and the spec.
func Static(spec *v1alpha1.MCPBackendSpec, listed, hidden [][]byte) *Result {
	in := newInspector(context.Background(), Cache{}, nil, true)
	found := in.staticFindings(listed, declaredDefinitions(spec), hidden)
	return &Result{Verdict: policy.Decide(spec, found), Definition: in.definition}
}

func (in *inspector) staticFindings(listed [][]byte, hiddenSources ...[][]byte) policy.Verdict {
	tools := in.inspect(listed)
	found := policy.Verdict{Tools: make([]policy.Tool, len(tools))}
	for i, tool := range tools {
		found.Tools[i].Tool = tool
	}
	found.Hidden = in.hiddenTools(found.Tools, hiddenSources...)
	return found
}

// Run checks a live backend. Its errors are failures, but for a Live tool that cannot be probed.
func Run(ctx context.Context, input Input) (*Result, error) {
	input.enter(Listing)
	options := mcpclient.ListOptions{
		Timeout: input.Spec.Timeout.Duration, AwaitMemory: input.Hooks.AwaitMemory,
		WasModern: input.Previous.ProtocolVersion == mcpclient.ModernVersion,
	}
	listing, err := input.Client.List(ctx, options)
	input.Client.Close()
	if err != nil {
		return nil, err
	}
	result := &Result{Server: listing.Server}
	wider, widerSecrets, err := input.listAsReference(ctx, options)
	if err != nil {
		result.ReferenceFailure = failure.From(err)
	}

	input.enter(Rules)
	in := newInspector(ctx, input.Previous.Cache, slices.Concat(input.Client.Secrets(), widerSecrets), input.EveryFinding)
	found := policy.Decide(input.Spec, in.staticFindings(listing.Tools, declaredDefinitions(input.Spec), input.Hidden, wider))

	input.enter(Probing)
	if takesToolAway(input.Previous.Verdict, found) {
		input.Slice = min(input.Slice, urgentSlice)
	}
	if result.Probe, err = input.probe(ctx, listing.Server, &found, in); err != nil {
		return nil, err
	}
	if result.ReferenceFailure != nil {
		found.Hidden = withRemembered(found, input.Previous.Verdict.Hidden)
	}
	result.Verdict, result.Cache, result.Definition = policy.Decide(input.Spec, found), in.next, in.definition
	return result, nil
}

// urgentSlice keeps a long round of probes from delaying an exclusion that the listing alone has shown.
const urgentSlice = time.Second

func takesToolAway(previous, found policy.Verdict) bool {
	still := found.AdmittedNames()
	return slices.ContainsFunc(previous.AdmittedNames(), func(name string) bool {
		_, stays := slices.BinarySearch(still, name)
		return !stays
	})
}

func (input *Input) enter(phase Phase) {
	if input.Hooks.Phase != nil {
		input.Hooks.Phase(phase)
	}
}

func (input *Input) listAsReference(ctx context.Context, options mcpclient.ListOptions) ([][]byte, safetext.Secrets, error) {
	if input.Reference == nil {
		return nil, nil, input.ReferenceFailure
	}
	defer input.Reference.Close()
	listing, err := input.Reference.List(ctx, options)
	if err != nil {
		return nil, input.Reference.Secrets(), err
	}
	return listing.Tools, input.Reference.Secrets(), nil
}

// probe adds what probes show to the tools that nothing has excluded yet.
func (input *Input) probe(ctx context.Context, server mcpclient.Server, found *policy.Verdict, in *inspector) (probe.Result, error) {
	var targets []probe.Target
	var chosen []*policy.Tool
	choose := func(tools []policy.Tool, hidden bool) {
		for i := range tools {
			if tool := &tools[i]; len(tool.Headers) > 0 && (tool.Admitted || hidden && !isBroken(&tool.Tool)) {
				targets, chosen = append(targets, probe.Target{Tool: &tool.Tool, Hidden: hidden}), append(chosen, tool)
			}
		}
	}
	choose(found.Tools, false)
	choose(found.Hidden, true)
	live, err := input.liveTarget(targets, server)
	if err != nil {
		return probe.Result{}, err
	}

	spec := input.Spec
	result := probe.Run(ctx, input.Client, probe.Plan{
		Targets: targets, Server: server, Credentials: input.Credentials, RequestedAt: input.RequestedAt, Generation: input.Generation,
		Enabled: *spec.Probes.Enabled, Interval: spec.Probes.Interval.Duration, Timeout: spec.Timeout.Duration, Slice: input.Slice,
		Now: time.Now(), Memory: input.Previous.Memory, Status: input.Previous.Probe, Progress: input.Hooks.Progress,
	})
	if live != nil {
		result.SettleLive(ctx, input.Client, *live, spec.Timeout.Duration)
	}
	for i, tool := range chosen {
		var findings []rule.Finding
		findings, tool.Enforcement = result.Judge(targets[i])
		tool.Findings = slices.Concat(tool.Findings, findings)
		rule.Sort(tool.Findings)
		tool.Findings = in.thin(tool.Findings)
	}
	found.Findings = result.BackendFindings()
	return result, ctx.Err()
}

func (input *Input) liveTarget(targets []probe.Target, server mcpclient.Server) (*probe.Target, error) {
	i := slices.IndexFunc(targets, func(target probe.Target) bool { return target.Name == input.Live })
	switch {
	case input.Live == "":
		return nil, nil
	case i < 0:
		return nil, fmt.Errorf("--live: no listed or hidden tool named %s declares a header and passes the static rules and the policy", safetext.Quote(input.Live))
	case server.ProtocolVersion != mcpclient.ModernVersion:
		return nil, fmt.Errorf("--live: the server speaks only protocol %s, which never checks headers, so the call would just run the tool", server.ProtocolVersion)
	}
	return &targets[i], nil
}
