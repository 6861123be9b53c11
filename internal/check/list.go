package check

import (
	"context"
	"slices"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Input is one listing to make.
type Input struct {
	// Spec must have its defaults.
	Spec   *v1alpha1.MCPBackendSpec
	Client *mcpclient.Client
	// Credentials changes when a Secret does.
	Credentials string
	// Reference lists as hiddenTools.referenceAuth. If it could not be built, ReferenceFailure says why.
	Reference        *mcpclient.Client
	ReferenceFailure error
	// Hidden holds definitions of hidden tools beside those that the spec declares.
	Hidden [][]byte
	// Policies govern the backend, in Run and Static. Backend is what they see of it.
	Policies []*policy.Cluster
	Backend  expression.Backend
	// Content has the kinds to list beside the tools.
	Content []*wire.Kind
	// EveryFinding keeps all findings of a tool, not just the first of each rule.
	EveryFinding bool

	// ReachesOnePod is true if no balancer can be in the way.
	ReachesOnePod bool
	// SkipsTurn is as in the options of the client.
	SkipsTurn bool
	// alwaysRepeats looks for unstable definitions even without a last listing.
	alwaysRepeats bool

	// Cache and LastVersion are those of the last listing, if any.
	Cache       Cache
	LastVersion string

	// Reserve, if set, is told of each piece of a reply before it is kept. Its wait does not count against the timeout.
	Reserve func(ctx context.Context, bytes int) error
	// OnDecode, if set, is told when a reply is being decoded.
	OnDecode mcpclient.DecodeHook
	// Received, if set, is called between the last reply and the static rules.
	Received func()
	// OnListed, if set, is given the server's own words, and the secrets that they may echo.
	OnListed func(*mcpclient.Listing, safetext.Secrets)
}

// List lists a live backend, and runs the static rules. Its errors are failures. It also returns
// a function that gives the definitions of the tools, and so holds on to every reply.
func List(ctx context.Context, input Input) (*Listing, func(*rule.Tool) []byte, error) {
	listed, err := input.list(ctx, input.Client, mcpclient.ListOptions{
		Repeat: input.shouldRepeat, Content: input.Content, Unlisted: input.Spec.Content.Unlisted,
		KeepsResults: input.OnListed != nil,
	})
	if err != nil {
		return nil, nil, err
	}
	if input.OnListed != nil {
		input.OnListed(listed, input.Client.Secrets())
	}
	listing := &Listing{
		URL: input.Client.URL.String(), Server: listed.Server, Credentials: input.Credentials,
		HasReference: input.Reference != nil,
	}
	wider, err := input.listAsReference(ctx)
	if err != nil {
		listing.ReferenceFailure = failure.From(err)
	}
	secrets := input.Client.Secrets()
	if input.Reference != nil {
		secrets = slices.Concat(secrets, input.Reference.Secrets())
	}
	if input.Received != nil {
		input.Received()
	}

	in := newInspector(ctx, input.Cache, secrets, input.EveryFinding)
	listing.inspect(in, input, listed, wider)
	listing.markUnstable(in, rule.Inspect, listed.Repeats, input.repeatsNeeded())
	listing.markUnstable(in, rule.InspectContent, listed.Content.Repeats, input.repeatsNeeded())
	listing.followInstructions(input.Cache.instructions, input.Spec.Interval.Duration, time.Now())
	return listing, in.definition, ctx.Err()
}

// inspect also takes the tools that hiddenTools.referenceAuth was listed, if any.
func (l *Listing) inspect(in *inspector, input Input, listed *mcpclient.Listing, wider [][]byte) {
	tools := in.inspect(listed.Tools, rule.Inspect)
	l.Tools = rule.Collate(append(tools, in.inspect(listed.Content.Definitions, rule.InspectContent)...))
	l.ContentFailures, l.SkippedContent = listed.Content.Failures, listed.Content.Skipped
	l.HasSkills = wire.Skill.IsDeclaredIn(jsonscan.Member(listed.Greeting, "capabilities"))
	l.expect(input.Spec.Content.Unlisted)
	l.applyProtocol()
	l.Hidden = in.hiddenTools(l.Tools, declaredDefinitions(input.Spec), input.Hidden, wider)
	l.Cache, l.thin = in.next, rule.FirstOfEachRule
	if in.everyFinding {
		l.thin = slices.Clip
	}
}

func (input *Input) list(
	ctx context.Context, client *mcpclient.Client, options mcpclient.ListOptions,
) (*mcpclient.Listing, error) {
	limits := Limits{Timeout: input.Spec.Timeout.Duration, Reserve: input.Reserve, OnDecode: input.OnDecode}
	options.LastVersion, options.SkipsTurn = input.LastVersion, input.SkipsTurn
	return fetch(ctx, client, limits, options)
}

// Limits bound one listing. Reserve and OnDecode are as in Input, and may be nil.
type Limits struct {
	Timeout  time.Duration
	Reserve  func(ctx context.Context, bytes int) error
	OnDecode mcpclient.DecodeHook
}

// ListServed returns the tools that a gateway lists, by name. One that declares no tools lists none.
// Its errors are failures.
func ListServed(ctx context.Context, client *mcpclient.Client, limits Limits) (map[string]rule.Likeness, error) {
	served := map[string]rule.Likeness{}
	listed, err := fetch(ctx, client, limits, mcpclient.ListOptions{})
	if failure.Is(err, failure.NoToolsCapability) {
		return served, nil
	}
	if err != nil {
		return nil, err
	}
	for _, tool := range listed.Tools {
		var likeness rule.Likeness
		if len(tool) <= 4*rule.MaxToolBytes {
			likeness = rule.LikenessOf(tool)
		}
		served[safetext.Bound(wire.NameOf(tool), 2*rule.MaxNameBytes)] = likeness // with room for a prefix
	}
	return served, nil
}

func fetch(
	ctx context.Context, client *mcpclient.Client, limits Limits, options mcpclient.ListOptions,
) (*mcpclient.Listing, error) {
	defer client.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.Now().Add(limits.Timeout)
	clock := time.AfterFunc(time.Until(deadline), func() { cancel(context.DeadlineExceeded) })
	defer clock.Stop()

	options.Timeout, options.OnDecode = limits.Timeout, limits.OnDecode
	if limits.Reserve != nil {
		options.OnRead = func(bytes int) error {
			clock.Stop()
			left := time.Until(deadline)
			err := limits.Reserve(ctx, bytes)
			deadline = time.Now().Add(left)
			clock.Reset(left)
			return err
		}
	}
	return client.List(ctx, options)
}

func (input *Input) listAsReference(ctx context.Context) ([][]byte, error) {
	if input.Reference == nil {
		return nil, input.ReferenceFailure
	}
	listing, err := input.list(ctx, input.Reference, mcpclient.ListOptions{})
	if err != nil && failure.From(err).MayBeStray() && failure.From(err).RetryAfter == 0 {
		listing, err = input.list(ctx, input.Reference, mcpclient.ListOptions{})
	}
	if err != nil {
		return nil, err
	}
	return listing.Tools, nil
}
