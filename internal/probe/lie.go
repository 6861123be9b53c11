package probe

import (
	"context"
	"maps"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// A replica checks no header of a tool that it lacks, and stops the spoiled call like any other. So a lie
// that is accepted counts only if the same connection then lists the tool.

const (
	// triesToMeetTool is how often a lie is told at once, in search of a replica that has the tool.
	triesToMeetTool = 24
	// listingsPastABalancer is how often the tool must be listed where a balancer may send each request on a
	// connection to another replica. Of two replicas, one is missed that often once in 65,000 times.
	listingsPastABalancer = 16
)

// askLie tells a lie about a listed or hidden tool. Its answer is the stop reply or has the code -32020.
func (p *prober) askLie(t evidence.Task, c call) (evidence.Answer, error) {
	if t.Target.Hidden {
		return p.askReal(t, c)
	}
	return p.ask(func() (evidence.Answer, error) {
		for try := range triesToMeetTool {
			a, counts, err := p.tellLie(t, c)
			if err != nil || counts {
				return a, err
			}
			// Tries of equal length could meet the same replicas of a round-robin balancer each time.
			if try%2 == 1 {
				if err := p.confirmCalibration(); err != nil {
					return evidence.Answer{}, err
				}
			}
		}
		return evidence.Answer{}, evidence.Noise("answers from a server that does not list the tool")
	})
}

func (p *prober) tellLie(t evidence.Task, c call) (_ evidence.Answer, counts bool, _ error) {
	connection, ctx := p.client.Connect(p.ctx)
	defer connection.Close()
	a, err := p.sendReal(t, func() (evidence.Answer, error) { return p.sendOn(ctx, connection, c) })
	if err != nil || a.Code == wire.CodeHeaderMismatch {
		return a, true, err
	}
	counts, err = p.listsTool(ctx, connection, t.Target.Name)
	return a, counts, err
}

func (p *prober) listsTool(ctx context.Context, connection *mcpclient.Connection, name string) (bool, error) {
	// No tool is named from here on, so an interrupt need not wait.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.madeUpCtx, cancel)()

	listings := 1
	if p.MayMeetReplicas() && !p.listedEverywhere[name] {
		listings = listingsPastABalancer
	}
	var common map[string]bool
	for range listings {
		names, err := p.listNames(ctx, connection)
		if err != nil || !names[name] {
			return false, err
		}
		if common == nil {
			common = names
		}
		maps.DeleteFunc(common, func(other string, _ bool) bool { return !names[other] })
	}
	if listings > 1 {
		p.listedEverywhere = common
	}
	return true, nil
}

func (p *prober) listNames(ctx context.Context, connection *mcpclient.Connection) (map[string]bool, error) {
	if p.pace.Wait(ctx) != nil {
		return nil, errBatchOver
	}
	bounded, cancel := context.WithTimeout(ctx, p.Timeout())
	defer cancel()
	var onRead func(int) error
	if p.options.Reserve != nil {
		var release func()
		onRead, release = p.options.Reserve(bounded, cancel)
		defer release()
	}
	names, err := connection.ListNames(bounded, onRead)
	switch {
	case ctx.Err() != nil:
		return nil, errBatchOver
	case err != nil:
		cause := failure.From(err)
		setback := evidence.Noise("no list of tools (" + string(cause.Reason) + ")")
		setback.RetryAfter = cause.RetryAfter
		return nil, setback
	}
	return names, nil
}
