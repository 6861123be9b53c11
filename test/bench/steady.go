package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const pollInterval = 30 * time.Second

// samples is how many edits and announcements are timed in each phase.
// Each has a backend of its own, or it would meet the limit on floods.
const samples = 12

// announcer is a backend on a go-sdk server.
type announcer struct {
	sdk     *mcptest.SDK
	backend *v1alpha1.MCPBackend
}

// measureSteadyState edits and announces while a fleet starts, and counts writes once it is quiet.
func measureSteadyState() error {
	spec := v1alpha1.MCPBackendSpec{Interval: &metav1.Duration{Duration: pollInterval}}
	return withFleet(newFleetServer(realisticLists(1000), false), 200, spec, func(f *fleet) error {
		if _, err := f.Kubectl("apply", "-f", "test/envtest/testdata/stand-in-crds.yaml"); err != nil {
			return err
		}
		exporting := v1alpha1.MCPBackendSpec{
			Gateways: []v1alpha1.Gateway{{Name: "export", ToolHive: &v1alpha1.ToolHive{}}}, Interval: spec.Interval,
		}
		if _, err := f.create("exporting", f.url+"/0", exporting); err != nil {
			return err
		}
		edited := f.healthy[len(f.healthy)-samples:]
		announcers := make([]announcer, samples)
		for i := range announcers {
			announcers[i].sdk = mcptest.NewSDK("announcing")
			server := mcptest.Serve(announcers[i].sdk.Stateless())
			defer server.Stop()
			var err error
			if announcers[i].backend, err = f.create(fmt.Sprint("announcing-", i), server.Endpoint().String(),
				defaults); err != nil {
				return err
			}
		}
		if err := errors.Join(f.startManager(), cluster.Await(limit, f.hasBegun)); err != nil {
			return err
		}
		// An edit takes these past the fleet. A backend that has had no check has no stream to announce on.
		if err := inParallel(samples, func(i int) error {
			_, err := f.timeEdit(announcers[i].backend, 49)
			return err
		}); err != nil {
			return err
		}

		busyEdits, busyAnnouncements, err := f.timeChanges(edited, announcers, 0)
		if err != nil {
			return err
		}
		if !f.isBusy() {
			return errors.New("the fleet was Ready before all changes had been timed")
		}
		if _, err := f.timeUntilReady(func() error { return nil }); err != nil {
			return err
		}
		if err := f.countQuietWrites(); err != nil {
			return err
		}
		edits, announcements, err := f.timeChanges(edited, announcers, 1)
		if err != nil {
			return err
		}
		worst := func(times []time.Duration) string {
			return fmt.Sprintf("%s at worst, and a median of %s, in %d", brief(slices.Max(times)),
				brief(median(times)), len(times))
		}
		report("A spec edit to Ready, while the fleet starts", worst(busyEdits), worst(edits)+" on the quiet fleet")
		report("An announced change to its catalog, while the fleet starts", worst(busyAnnouncements),
			worst(announcements)+" on the quiet fleet; polling would take up to 5m")
		return nil
	})
}

// timeChanges starts an edit and an announcement four times a second, so that all fall within the start of the fleet.
func (f *fleet) timeChanges(
	edited []*v1alpha1.MCPBackend, announcers []announcer, round int,
) (edits, announcements []time.Duration, _ error) {
	edits, announcements = make([]time.Duration, samples), make([]time.Duration, samples)
	var all errgroup.Group
	for i, a := range announcers {
		all.Go(func() (err error) {
			edits[i], err = f.timeEdit(edited[i], round)
			return err
		})
		all.Go(func() (err error) {
			announcements[i], err = f.timeAnnouncement(a.sdk, a.backend, fmt.Sprint("new_", round))
			return err
		})
		time.Sleep(250 * time.Millisecond)
	}
	return edits, announcements, all.Wait()
}

func (f *fleet) hasBegun() error {
	for i := range f.server.listings {
		if f.server.listings[i].Load() > 0 {
			return nil
		}
	}
	return errors.New("no backend has been listed")
}

// isBusy reports whether some backend has yet to be listed.
func (f *fleet) isBusy() bool {
	for i := range f.server.listings {
		if f.server.listings[i].Load() == 0 {
			return true
		}
	}
	return false
}

func (f *fleet) awaitReady(backend *v1alpha1.MCPBackend) error {
	return cluster.Await(limit, func() error {
		if err := f.Client.Get(context.Background(), client.ObjectKeyFromObject(backend), backend); err != nil ||
			!isReady(backend) {
			return errors.Join(fmt.Errorf("%s is not Ready", backend.Name), err)
		}
		return nil
	})
}

func (f *fleet) timeEdit(backend *v1alpha1.MCPBackend, round int) (time.Duration, error) {
	started := time.Now()
	patch := fmt.Appendf(nil, `{"spec":{"tools":{"exclude":["tool_*_%d"]}}}`, round)
	err := errors.Join(f.Client.Patch(context.Background(), backend, client.RawPatch(types.MergePatchType, patch)),
		f.awaitReady(backend))
	return time.Since(started), err
}

func (f *fleet) timeAnnouncement(sdk *mcptest.SDK, backend *v1alpha1.MCPBackend, tool string) (time.Duration, error) {
	started := time.Now()
	sdk.Put(mcptest.Plain(tool, ""))
	err := cluster.Await(limit, func() error {
		configMap := &corev1.ConfigMap{}
		err := f.Client.Get(context.Background(),
			client.ObjectKey{Namespace: namespace, Name: catalog.ConfigMapName(backend.Name)}, configMap)
		if err != nil || !strings.Contains(configMap.Data[catalog.IndexKey], tool) {
			return errors.Join(fmt.Errorf("%s is not in the catalog", tool), err)
		}
		return nil
	})
	return time.Since(started), err
}

var (
	writeCounter = regexp.MustCompile(
		`(?m)^rest_client_requests_total\{.*method="(?:POST|PUT|PATCH|DELETE)".*\} (\S+)$`)
	checkCounter = regexp.MustCompile(`(?m)^mcpadmit_checks_total\{.*\} (\S+)$`)
)

// counters returns how many writes and checks the manager has made.
func (f *fleet) counters() (writes, checks float64, err error) {
	metrics, err := get("http://" + f.metrics + "/metrics")
	return sumOf(writeCounter, string(metrics)), sumOf(checkCounter, string(metrics)), err
}

func (f *fleet) countQuietWrites() error {
	time.Sleep(40 * time.Second) // the hanging backends time out once, and additions to the export settle
	writesBefore, checksBefore, beforeErr := f.counters()
	time.Sleep(2 * pollInterval)
	writes, checks, err := f.counters()
	peak, peakErr := f.manager.PeakMiB()
	if err := errors.Join(beforeErr, err, peakErr); err != nil {
		return err
	}
	report("API writes of a quiet fleet, with one export",
		fmt.Sprintf("%.0f in %.0f checks over a minute; peak memory by then %.0f MiB", writes-writesBefore,
			checks-checksBefore, peak), fmt.Sprintf("%.0f until it was quiet", writesBefore))
	return nil
}
