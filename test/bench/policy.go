package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// editFloor is the least that a stricter policy must cost: one update of a ConfigMap and one of a
// status for each backend.
func (f *fleet) editFloor() (time.Duration, error) {
	backends, configMaps := &v1alpha1.MCPBackendList{}, &corev1.ConfigMapList{}
	ctx := context.Background()
	catalogs := client.HasLabels{catalog.Label}
	if err := errors.Join(f.Client.List(ctx, backends), f.Client.List(ctx, configMaps, catalogs),
		f.watchFromNow()); err != nil {
		return 0, err
	}
	mark := time.Now().String()
	return f.timeUntil(func(b *v1alpha1.MCPBackend) bool {
		return b.Status.LastHandledRequestedAt == mark
	}, func() error {
		return inParallel(len(backends.Items), func(i int) error {
			configMaps.Items[i].Data[catalog.DefinitionsKey] += " "
			backends.Items[i].Status.LastHandledRequestedAt = mark
			return errors.Join(f.Client.Update(ctx, &configMaps.Items[i]),
				f.Client.Status().Update(ctx, &backends.Items[i]))
		})
	})
}

func (s *fleetServer) allListings() (count int64) {
	for i := range s.listings {
		count += s.listings[i].Load()
	}
	return count
}

// watchCatalogs returns a function that waits until every catalog has been written, and says when that was,
// or zero if the watch failed.
func (f *fleet) watchCatalogs() (await func() time.Time, _ error) {
	catalogs := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	watch, err := f.Client.Watch(context.Background(), catalogs, client.HasLabels{catalog.Label}, &client.ListOptions{
		Raw: &metav1.ListOptions{ResourceVersion: f.created},
	})
	if err != nil {
		return nil, err
	}
	ended := make(chan time.Time, 1)
	go func() {
		defer close(ended)
		defer watch.Stop()
		written := map[string]bool{}
		for event := range watch.ResultChan() {
			if object, ok := event.Object.(client.Object); ok {
				written[object.GetName()] = true
			}
			if len(written) == len(f.healthy) {
				ended <- time.Now()
				return
			}
		}
	}()
	return func() time.Time { return <-ended }, nil
}

// tightenPolicy has the policy exclude the first few tools of every backend.
// It returns the times until every catalog, and every status, shows that.
func (f *fleet) tightenPolicy(policy *v1alpha1.MCPPolicy, tools int32) (catalogs, statuses time.Duration, _ error) {
	before := policy.DeepCopy()
	policy.Spec.Validations[0].Expression = fmt.Sprintf("!tool.name.matches('_[0-%d]$')", tools-1)
	if err := f.watchFromNow(); err != nil {
		return 0, 0, err
	}
	awaitCatalogs, err := f.watchCatalogs()
	if err != nil {
		return 0, 0, err
	}
	started := time.Now()
	statuses, err = f.timeUntil(func(b *v1alpha1.MCPBackend) bool {
		return b.Status.Tools.Excluded == tools
	}, func() error {
		return f.Client.Patch(context.Background(), policy, client.MergeFrom(before))
	})
	if err != nil {
		return 0, 0, err
	}
	written := awaitCatalogs()
	if written.IsZero() {
		return 0, 0, errors.New("the watch of the catalogs ended early")
	}
	return written.Sub(started), statuses, nil
}

func measurePolicy() error {
	server := newFleetServer(realisticLists(1000), false)
	spec := v1alpha1.MCPBackendSpec{Interval: &metav1.Duration{Duration: time.Hour}}
	return withFleet(server, 0, spec, func(f *fleet) error {
		policy := &v1alpha1.MCPPolicy{ObjectMeta: metav1.ObjectMeta{Name: "all"}, Spec: v1alpha1.MCPPolicySpec{
			NamespaceSelector: &metav1.LabelSelector{}, Validations: []v1alpha1.Validation{
				{Name: "v", Expression: "hints.readOnly || hints.openWorld"},
			},
		}}
		if err := f.Client.Create(context.Background(), policy); err != nil {
			return err
		}
		if _, err := f.timeUntilReady(f.startManager); err != nil {
			return err
		}
		listings := server.allListings()
		go func() { _ = f.saveProfile("profile?seconds=20", "policy-cpu") }()
		var times, statusTimes, floors []time.Duration
		for round := range int32(min(*rounds, 9)) {
			time.Sleep(3 * time.Second) // Events are written in the background
			took, statuses, err := f.tightenPolicy(policy, round+1)
			if err != nil {
				return err
			}
			times, statusTimes = append(times, took), append(statusTimes, statuses)
		}
		peak, err := f.manager.PeakMiB()
		if err != nil {
			return err
		}
		listings = server.allListings() - listings

		f.manager.Crash()
		for range *rounds {
			took, err := f.editFloor()
			if err != nil {
				return err
			}
			floors = append(floors, took)
		}
		report("A policy edit that takes one tool from each of 1,000 backends: until every catalog shows it",
			fmt.Sprintf("%s, %.1f times the floor; %d listings; %.0f MiB at the peak", spread(times),
				float64(median(times))/float64(median(floors)), listings, peak),
			spread(floors)+" for one ConfigMap update and one status write each")
		report("The same edit, until every status and review record shows it too",
			fmt.Sprintf("%s, %.1f times the floor", spread(statusTimes),
				float64(median(statusTimes))/float64(median(floors))), "the same")
		return nil
	})
}
