package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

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

// measureSteadyState edits and announces while a fleet starts, and counts writes once it is quiet.
func measureSteadyState() error {
	spec := v1alpha1.MCPBackendSpec{Interval: &metav1.Duration{Duration: pollInterval}}
	return withFleet(newFleetServer(realisticLists(1000), false), 200, spec, func(f *fleet) error {
		sdk := mcptest.NewSDK("announcing")
		server := mcptest.Serve(sdk.Stateless())
		defer server.Stop()
		if _, err := f.Kubectl("apply", "-f", "test/envtest/testdata/stand-in-crds.yaml"); err != nil {
			return err
		}
		exporting := v1alpha1.MCPBackendSpec{Gateways: []v1alpha1.Gateway{{Name: "export", ToolHive: &v1alpha1.ToolHive{}}}, Interval: spec.Interval}
		edited, editedErr := f.create("edited", f.url+"/0", exporting)
		announcing, announcingErr := f.create("announcing", server.Endpoint().String(), defaults)
		if err := errors.Join(editedErr, announcingErr, f.startManager()); err != nil {
			return err
		}
		// An edit takes these two past the fleet, once the manager is at work.
		if err := cluster.Await(limit, f.hasBegun); err != nil {
			return err
		}
		for _, backend := range []*v1alpha1.MCPBackend{edited, announcing} {
			if _, err := f.timeEdit(backend, 49); err != nil {
				return err
			}
		}

		var edits, announcements [2][]time.Duration
		for phase := range 2 {
			if phase == 1 {
				if _, err := f.timeUntilReady(func() error { return nil }); err != nil {
					return err
				}
				if err := f.countQuietWrites(); err != nil {
					return err
				}
			}
			// More announcements in a row would meet the limit on floods.
			for i := 0; i < 4 && (phase == 1 || f.isBusy()); i++ {
				edit, editErr := f.timeEdit(edited, 10*phase+i)
				announcement, err := f.timeAnnouncement(sdk, announcing, fmt.Sprint("new_", phase, i))
				if err := errors.Join(editErr, err); err != nil {
					return err
				}
				edits[phase], announcements[phase] = append(edits[phase], edit), append(announcements[phase], announcement)
			}
		}
		if len(edits[0]) == 0 {
			return errors.New("the fleet was Ready before anything could be timed")
		}
		worst := func(times []time.Duration) string {
			return fmt.Sprintf("%s (the worst of %d)", brief(slices.Max(times)), len(times))
		}
		report("A spec edit to Ready, while the fleet starts (target: 2 s)", worst(edits[0]), worst(edits[1])+" on the quiet fleet")
		report("An announced change to its catalog, while the fleet starts (target: 2 s)", worst(announcements[0]),
			worst(announcements[1])+" on the quiet fleet; polling would take up to 5m")
		return nil
	})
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
		if err := f.Client.Get(context.Background(), client.ObjectKeyFromObject(backend), backend); err != nil || !isReady(backend) {
			return errors.Join(fmt.Errorf("%s is not Ready", backend.Name), err)
		}
		return nil
	})
}

func (f *fleet) timeEdit(backend *v1alpha1.MCPBackend, tool int) (time.Duration, error) {
	started := time.Now()
	patch := fmt.Appendf(nil, `{"spec":{"tools":{"exclude":["tool_0_%d"]}}}`, tool)
	err := errors.Join(f.Client.Patch(context.Background(), backend, client.RawPatch(types.MergePatchType, patch)), f.awaitReady(backend))
	return time.Since(started), err
}

func (f *fleet) timeAnnouncement(sdk *mcptest.SDK, backend *v1alpha1.MCPBackend, tool string) (time.Duration, error) {
	started := time.Now()
	sdk.Put(mcptest.Plain(tool, ""))
	err := cluster.Await(limit, func() error {
		configMap := &corev1.ConfigMap{}
		err := f.Client.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: catalog.ConfigMapName(backend.Name)}, configMap)
		if err != nil || !strings.Contains(configMap.Data[catalog.IndexKey], tool) {
			return errors.Join(fmt.Errorf("%s is not in the catalog", tool), err)
		}
		return nil
	})
	return time.Since(started), err
}

var (
	writeCounter = regexp.MustCompile(`(?m)^rest_client_requests_total\{.*method="(?:POST|PUT|PATCH|DELETE)".*\} (\S+)$`)
	checkCounter = regexp.MustCompile(`(?m)^mcpadmit_checks_total\{.*\} (\S+)$`)
)

// counters returns how many writes and checks the manager has made.
func (f *fleet) counters() (writes, checks float64, err error) {
	metrics, err := get("http://" + f.metrics + "/metrics")
	sum := func(counter *regexp.Regexp) (total float64) {
		for _, match := range counter.FindAllSubmatch(metrics, -1) {
			value, _ := strconv.ParseFloat(string(match[1]), 64)
			total += value
		}
		return total
	}
	return sum(writeCounter), sum(checkCounter), err
}

func (f *fleet) countQuietWrites() error {
	time.Sleep(40 * time.Second) // the hanging backends time out once, and additions to the export settle
	writesBefore, checksBefore, beforeErr := f.counters()
	time.Sleep(2 * pollInterval)
	writes, checks, err := f.counters()
	peak, peakErr := f.peakMiB()
	if err := errors.Join(beforeErr, err, peakErr); err != nil {
		return err
	}
	report("API writes of a quiet fleet, with one export (target: none)",
		fmt.Sprintf("%.0f in %.0f checks over a minute; peak memory by then %.0f MiB", writes-writesBefore, checks-checksBefore, peak), fmt.Sprintf("%.0f until it was quiet", writesBefore))
	return nil
}
