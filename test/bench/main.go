// Command bench measures the figures of docs/performance.md, each beside its baseline.
// It reads /proc, so it needs Linux.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
)

var (
	rounds = flag.Int("rounds", 3, "how often to repeat the fleet's start; the median counts")
	only   = flag.String("only", "",
		"run only these parts, with commas: "+
			"check, diff, start, memory, steady, large, stalls, pods, policy, approval, guarded, guard, report")
	profiles = flag.String("profiles", "",
		"write the manager's CPU and heap profiles of the fleet's start, and the report, to this `folder`")
)

func main() {
	flag.Parse()
	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, part := range []struct {
		name    string
		measure func() error
	}{
		{"check", measureChecks}, {"diff", measureDiff},
		{"start", measureStart}, {"memory", measureMemory}, {"steady", measureSteadyState},
		{"large", measureLargeListings}, {"stalls", measureStalls}, {"pods", measurePods}, {"policy", measurePolicy},
		{"approval", measureApproval}, {"guarded", measureGuardedFleet}, {"guard", measureGuard},
		{"report", measureReport},
	} {
		if *only != "" && !slices.Contains(strings.Split(*only, ","), part.name) {
			continue
		}
		if err := part.measure(); err != nil {
			fmt.Fprintf(os.Stderr, "bench: %s: %v\n", part.name, err)
			os.Exit(1)
		}
	}
}

func report(work, figure, baseline string) {
	fmt.Printf("\n%s\n  measured  %s\n  baseline  %s\n", work, figure, baseline)
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func spread(d []time.Duration) string {
	return fmt.Sprintf("%s (%s to %s)", brief(median(d)), brief(slices.Min(d)), brief(slices.Max(d)))
}

func brief(d time.Duration) time.Duration {
	if d >= time.Second {
		return d.Round(10 * time.Millisecond)
	}
	return d.Round(100 * time.Microsecond)
}
