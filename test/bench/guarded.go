package main

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// measureGuardedFleet times the objects of 200 guards, and counts the writes while nothing changes.
func measureGuardedFleet() error {
	const backends, interval = 200, 10 * time.Second
	var figures []string
	for _, guard := range []*v1alpha1.Guard{{}, nil} {
		spec := v1alpha1.MCPBackendSpec{Interval: &metav1.Duration{Duration: interval}, Guard: guard}
		isDone := func(backend *v1alpha1.MCPBackend) bool {
			written := meta.FindStatusCondition(backend.Status.Conditions, v1alpha1.ConditionGuardReady)
			// Without a kubelet, no pod ever runs.
			return isReady(backend) &&
				(guard == nil || written != nil && written.Reason == v1alpha1.ReasonGuardUnavailable)
		}
		err := withFleet(newFleetServer(realisticLists(backends), false), 0, spec, func(f *fleet) error {
			took, err := f.timeUntil(isDone, f.startManager)
			if err != nil {
				return err
			}
			time.Sleep(interval)
			writesBefore, checksBefore, beforeErr := f.counters()
			time.Sleep(3 * interval)
			writes, checks, err := f.counters()
			peak, peakErr := f.manager.PeakMiB()
			figures = append(figures, fmt.Sprintf("%s and %.0f writes, then %.0f writes in %.0f checks; %.0f MiB",
				brief(took), writesBefore, writes-writesBefore, checks-checksBefore, peak))
			return errors.Join(beforeErr, err, peakErr)
		})
		if err != nil {
			return err
		}
	}
	report("The start of 200 backends with spec.guard, until all objects are written", figures[0],
		"without the field: "+figures[1])
	return nil
}
