package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/cluster"
)

func measureGuard() error {
	return withTestbed(func(b *testbed) error {
		for _, t := range allTraffic {
			if err := b.measureTraffic(t); err != nil {
				return err
			}
		}
		return errors.Join(
			b.serveTools(100), b.withProxies(true, measureLargeResult),
			b.withProxies(false, measureOpenStreams), b.withProxies(false, b.measureCatalogChange))
	})
}

func (b *testbed) measureTraffic(t traffic) error {
	b.rules = nil
	if t.rule != "" {
		b.rules = []v1alpha1.CallRule{{Name: "bench", Tools: []v1alpha1.Pattern{smallTool}, Expression: t.rule}}
	}
	if err := b.serveTools(t.tools); err != nil {
		return err
	}
	for _, framing := range []string{"in JSON", "as an event stream"} {
		b.streams = framing != "in JSON"
		err := b.withProxies(t.withVMCP, func(proxies []*proxy) error {
			loads, err := inTurns(t, proxies)
			if err != nil {
				return err
			}
			baseline := fmt.Sprint("the bare proxy: ", loads[1].median())
			if t.withVMCP {
				baseline += fmt.Sprint("; vMCP: ", loads[2].median())
			}
			share := loads[0].shareOf(loads[1])
			report(t.name+" through the guard, "+framing,
				fmt.Sprintf("%s; %.2f of the bare proxy's rate", loads[0].median(), share), baseline)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// load is what a proxy did under a number of callers that each wait for their reply.
type load struct {
	perSecond    float64
	p99, cpuEach time.Duration
}

func (p *proxy) underLoad(t traffic, length time.Duration) (load, error) {
	const callers = 8
	cpuBefore, err := cpuTime(p.Process)
	if err != nil {
		return load{}, err
	}
	times, errs := make([][]time.Duration, callers), make([]error, callers)
	var group sync.WaitGroup
	started := time.Now()
	for i := range callers {
		work := t.of(p)
		group.Go(func() {
			for now := time.Now(); errs[i] == nil && now.Sub(started) < length; now = time.Now() {
				errs[i] = work()
				times[i] = append(times[i], time.Since(now))
			}
		})
	}
	group.Wait()
	took := time.Since(started)
	cpuAfter, err := cpuTime(p.Process)
	all := slices.Sorted(slices.Values(slices.Concat(times...)))
	return load{
		perSecond: float64(len(all)) / took.Seconds(), p99: all[len(all)*99/100],
		cpuEach: (cpuAfter - cpuBefore) / time.Duration(len(all)),
	}, errors.Join(append(errs, err)...)
}

// inTurns puts each proxy under load in turn, so that a slow moment of the machine hits all alike.
func inTurns(t traffic, proxies []*proxy) ([]turns, error) {
	const count, length = 15, 500 * time.Millisecond
	loads := make([]turns, len(proxies))
	for range count {
		for i, p := range proxies {
			turn, err := p.underLoad(t, length)
			if err != nil {
				return nil, fmt.Errorf("%s: %w\n%s", p.name, err, p.Output())
			}
			loads[i] = append(loads[i], turn)
		}
	}
	return loads, nil
}

// turns holds one proxy's loads, in order.
type turns []load

func (t turns) median() load {
	var rates []float64
	var p99s, cpus []time.Duration
	for _, turn := range t {
		rates = append(rates, turn.perSecond)
		p99s = append(p99s, turn.p99)
		cpus = append(cpus, turn.cpuEach)
	}
	return load{median(rates), median(p99s), median(cpus)}
}

// shareOf compares each turn with the baseline's next one, because the machine's speed drifts during a run.
func (t turns) shareOf(baseline turns) float64 {
	var shares []float64
	for i, turn := range t {
		shares = append(shares, turn.perSecond/baseline[i].perSecond)
	}
	return median(shares)
}

func (l load) String() string {
	return fmt.Sprintf("%.0f a second, p99 %s, %s of CPU each", l.perSecond, brief(l.p99),
		l.cpuEach.Round(time.Microsecond))
}

func measureLargeResult(proxies []*proxy) error {
	var figures []string
	for _, p := range proxies {
		var times []time.Duration
		var err error
		for i := 0; i < 5 && err == nil; i++ {
			started := time.Now()
			err = p.callLarge()
			times = append(times, time.Since(started))
		}
		peak, peakErr := p.PeakMiB()
		switch {
		case err != nil && p.toolPrefix != "":
			figures = append(figures, err.Error())
		case err != nil || peakErr != nil:
			return errors.Join(err, peakErr)
		default:
			figures = append(figures, fmt.Sprintf("%s, %.0f MiB", spread(times), peak))
		}
	}
	report("A streamed result of 100 MB through the guard", figures[0],
		fmt.Sprintf("the bare proxy: %s; vMCP: %s", figures[1], figures[2]))
	return nil
}

func (p *proxy) peakWithStreams(count int) (idle, open float64, err error) {
	if idle, err = p.PeakMiB(); err != nil {
		return 0, 0, err
	}
	for range count {
		stream, err := p.listen()
		if stream != nil {
			defer func() { _ = stream.Close() }()
		}
		if err != nil {
			return 0, 0, err
		}
	}
	open, err = p.PeakMiB()
	return idle, open, err
}

// measureOpenStreams leaves out vMCP, which does not pass a caller's stream on to the server.
func measureOpenStreams(proxies []*proxy) error {
	guard, bare := proxies[0], proxies[1]
	idle, open, err := guard.peakWithStreams(1000)
	bareIdle, bareOpen, bareErr := bare.peakWithStreams(1000)
	if err := errors.Join(err, bareErr); err != nil {
		return err
	}
	report("The guard's peak memory with 1,000 open streams", fmt.Sprintf("%.0f MiB, and %.0f MiB without", open, idle),
		fmt.Sprintf("the bare proxy: %.0f MiB, and %.0f MiB without", bareOpen, bareIdle))
	return nil
}

func (b *testbed) measureCatalogChange(proxies []*proxy) error {
	var writes, changes []time.Duration
	for i := range 20 {
		configMap, reply := b.catalogOf(b.definitions[1:]), "-32602"
		if i%2 == 1 {
			configMap, reply = b.catalogOf(b.definitions), "search ran"
		}
		started := time.Now()
		if err := b.cluster.Client.Update(background, configMap); err != nil {
			return err
		}
		writes = append(writes, time.Since(started))
		if err := cluster.Await(time.Minute, proxies[0].calling("small", smallArguments, reply)); err != nil {
			return err
		}
		changes = append(changes, time.Since(started))
	}
	report("A write of the catalog, until the guard's answer to a call changes", spread(changes),
		spread(writes)+" for the write alone")
	return nil
}
