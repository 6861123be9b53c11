package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/cluster"
)

var defaults v1alpha1.MCPBackendSpec

// floor is the least that any operator must do: one ConfigMap and one status write a backend.
func (f *fleet) floor() error {
	return inParallel(len(f.healthy), func(i int) error {
		backend := f.healthy[i]
		backend.Status.ObservedGeneration = backend.Generation
		backend.Status.Conditions[0].Status = metav1.ConditionTrue
		configMap := &corev1.ConfigMap{
			// With a catalog's name and label, the chart's admission policy judges it like the operator's.
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: catalog.ConfigMapName(backend.Name),
				Labels: map[string]string{catalog.Label: "true"},
			},
			Data: map[string]string{"tools.json": f.server.lists[i]},
		}
		return errors.Join(f.Client.Create(context.Background(), configMap),
			f.Client.Status().Update(context.Background(), backend))
	})
}

// started is how a manager's start went.
type started struct {
	took time.Duration
	peak float64
	// cost is that of one backend.
	cost string
}

// start measures a manager's start on a fresh cluster. prepare may be nil.
func start(server *fleetServer, prepare func(*fleet) error) (time.Duration, float64, error) {
	s, err := startInDetail(server, prepare)
	return s.took, s.peak, err
}

func startInDetail(server *fleetServer, prepare func(*fleet) error) (s started, err error) {
	err = withFleet(server, len(server.lists)/5, defaults, func(f *fleet) (err error) {
		if prepare != nil {
			if err := prepare(f); err != nil {
				return err
			}
		}
		s.took, s.cost, err = f.timeAndCost(func() error {
			return errors.Join(f.startManager(), f.saveProfile("profile?seconds=8", "cpu"))
		})
		if err != nil {
			return err
		}
		cpu, cpuErr := cpuTime(f.manager)
		s.cost += fmt.Sprintf(", %s of the operator's", brief(cpu/time.Duration(len(f.healthy))))
		time.Sleep(3 * time.Second) // streams open, and bring one more check
		s.peak, err = f.manager.PeakMiB()
		return errors.Join(cpuErr, err, f.saveProfile("heap?gc=1", "heap"))
	})
	return s, err
}

func get(url string) (body []byte, err error) {
	err = cluster.Await(time.Minute, func() error {
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
		return err
	})
	return body, err
}

func (f *fleet) saveProfile(path, name string) error {
	if *profiles == "" {
		return nil
	}
	profile, err := get("http://" + f.profile + "/debug/pprof/" + path)
	return errors.Join(err, os.WriteFile(filepath.Join(*profiles, name+".pprof"), profile, 0o644))
}

func measureStart() error {
	lists := realisticLists(1000)
	var floors, times []time.Duration
	var peaks []float64
	var cost, floorCost string
	for range *rounds {
		if err := withFleet(newFleetServer(lists, false), 200, defaults, func(f *fleet) error {
			took, cost, err := f.timeAndCost(f.floor)
			floors, floorCost = append(floors, took), cost
			return err
		}); err != nil {
			return err
		}
		s, err := startInDetail(newFleetServer(lists, false), nil)
		if err != nil {
			return err
		}
		times, peaks = append(times, s.took), append(peaks, s.peak)
		cost = s.cost
	}
	report("1,000 backends of 50 tools beside 200 that hang: start to all Ready",
		fmt.Sprintf("%s, %.1f times the floor", spread(times), float64(median(times))/float64(median(floors))),
		spread(floors)+" for one ConfigMap and one status write each")
	report("The cost of each backend in the last such run", cost, floorCost)
	report("Peak memory in that run",
		fmt.Sprintf("%.0f MiB (at most %.0f)", median(peaks), slices.Max(peaks)),
		fmt.Sprintf("%.0f MiB of tool definitions", mebibytes(lists)))
	return nil
}

func (f *fleet) addUnrelated() error {
	filler := strings.Repeat("x", 500_000)
	return inParallel(300, func(i int) error {
		metadata := metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("unrelated-", i)}
		return errors.Join(
			f.Client.Create(context.Background(), &corev1.ConfigMap{
				ObjectMeta: metadata, Data: map[string]string{"filler": filler},
			}),
			f.Client.Create(context.Background(), &corev1.Secret{
				ObjectMeta: metadata, StringData: map[string]string{"filler": filler},
			}))
	})
}

func measureMemory() error {
	lists := realisticLists(1000)
	_, small, smallErr := start(newFleetServer(lists[:100], false), nil)
	took, plain, plainErr := start(newFleetServer(lists, false), nil)
	_, crowded, crowdedErr := start(newFleetServer(lists, false), (*fleet).addUnrelated)
	tookStreaming, streaming, streamingErr := start(newFleetServer(lists, true), nil)
	if err := errors.Join(smallErr, plainErr, crowdedErr, streamingErr); err != nil {
		return err
	}
	report("Growth of peak memory from 100 to 1,000 backends",
		fmt.Sprintf("%.0f to %.0f MiB: %.1f times, or %.0f MiB more", small, plain, plain/small, plain-small),
		fmt.Sprintf("the definitions grow %.1f times, by %.0f MiB", mebibytes(lists)/mebibytes(lists[:100]),
			mebibytes(lists[100:])))
	report("Peak memory beside 300 MB of unrelated Secrets and ConfigMaps", fmt.Sprintf("%.0f MiB", crowded),
		fmt.Sprintf("%.0f MiB without them", plain))
	report("The start when all 1,000 backends also keep a stream of changes open",
		fmt.Sprintf("%s and %.0f MiB", brief(tookStreaming), streaming),
		fmt.Sprintf("%s and %.0f MiB without streams", brief(took), plain))
	return nil
}
