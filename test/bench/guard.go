package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpadmit/mcpadmit/test/cluster"
)

func measureGuard() error {
	return withTestbed(func(b *testbed) error {
		for _, measure := range []func(guard, bare, vmcp *proxy) error{
			measureCalls, b.measureLists, measureLargeResult, measureOpenStreams, b.measureCatalogChange,
		} {
			if err := b.withProxies(measure); err != nil {
				return err
			}
		}
		return nil
	})
}

// load is what a proxy did under a number of callers that each wait for their reply.
type load struct {
	perSecond    float64
	p99, cpuEach time.Duration
}

func (p *proxy) underLoad(work func() error, callers int, length time.Duration) (load, error) {
	cpuBefore, err := cpuTime(p.Process)
	if err != nil {
		return load{}, err
	}
	times, errs := make([][]time.Duration, callers), make([]error, callers)
	var group sync.WaitGroup
	started := time.Now()
	for i := range callers {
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
// It returns the medians.
func inTurns(work func(*proxy) error, callers int, proxies ...*proxy) ([]load, error) {
	const turns, length = 9, time.Second
	medians := make([]load, len(proxies))
	rates, p99s, cpus := make([][]float64, len(proxies)), make([][]time.Duration, len(proxies)),
		make([][]time.Duration, len(proxies))
	for range turns {
		for i, p := range proxies {
			turn, err := p.underLoad(func() error { return work(p) }, callers, length)
			if err != nil {
				return nil, fmt.Errorf("%s: %w\n%s", p.name, err, p.Output())
			}
			rates[i], p99s[i], cpus[i] = append(rates[i], turn.perSecond), append(p99s[i], turn.p99),
				append(cpus[i], turn.cpuEach)
			medians[i] = load{median(rates[i]), median(p99s[i]), median(cpus[i])}
		}
	}
	return medians, nil
}

func (l load) String() string {
	return fmt.Sprintf("%.0f a second, p99 %s, %s of CPU each", l.perSecond, brief(l.p99),
		l.cpuEach.Round(time.Microsecond))
}

func reportLoads(work string, loads []load) {
	report(work,
		fmt.Sprintf("%s; %.0f%% of the bare proxy's rate", loads[0], 100*loads[0].perSecond/loads[1].perSecond),
		fmt.Sprintf("the bare proxy: %s; vMCP: %s", loads[1], loads[2]))
}

func measureCalls(guard, bare, vmcp *proxy) error {
	loads, err := inTurns((*proxy).callSmall, 16, guard, bare, vmcp)
	if err == nil {
		reportLoads("Small calls through the guard, from 16 callers", loads)
	}
	return err
}

func (b *testbed) measureLists(guard, bare, vmcp *proxy) error {
	loads, err := inTurns((*proxy).list, 1, guard, bare, vmcp)
	if err == nil {
		reportLoads("Lists of "+b.definitionsOrigin+" and two more through the guard, from one caller", loads)
	}
	return err
}

func measureLargeResult(guard, bare, vmcp *proxy) error {
	var figures []string
	for _, p := range []*proxy{guard, bare, vmcp} {
		var times []time.Duration
		var err error
		for i := 0; i < 5 && err == nil; i++ {
			started := time.Now()
			err = p.callLarge()
			times = append(times, time.Since(started))
		}
		peak, peakErr := peakMiB(p.Process)
		switch {
		case err != nil && p == vmcp:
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
	if idle, err = peakMiB(p.Process); err != nil {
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
	open, err = peakMiB(p.Process)
	return idle, open, err
}

// measureOpenStreams leaves out vMCP, which does not pass a caller's stream on to the server.
func measureOpenStreams(guard, bare, _ *proxy) error {
	idle, open, err := guard.peakWithStreams(1000)
	bareIdle, bareOpen, bareErr := bare.peakWithStreams(1000)
	if err := errors.Join(err, bareErr); err != nil {
		return err
	}
	report("The guard's peak memory with 1,000 open streams", fmt.Sprintf("%.0f MiB, and %.0f MiB without", open, idle),
		fmt.Sprintf("the bare proxy: %.0f MiB, and %.0f MiB without", bareOpen, bareIdle))
	return nil
}

func (b *testbed) measureCatalogChange(guard, _, _ *proxy) error {
	var writes, changes []time.Duration
	for i := range 20 {
		configMap, reply := catalogOf(b.definitions[1:]), "-32602"
		if i%2 == 1 {
			configMap, reply = catalogOf(b.definitions), "search ran"
		}
		started := time.Now()
		if err := b.cluster.Client.Update(background, configMap); err != nil {
			return err
		}
		writes = append(writes, time.Since(started))
		if err := cluster.Await(time.Minute, func() error { return guard.expectSmall(reply) }); err != nil {
			return err
		}
		changes = append(changes, time.Since(started))
	}
	report("A write of the catalog, until the guard's answer to a call changes", spread(changes),
		spread(writes)+" for the write alone")
	return nil
}
