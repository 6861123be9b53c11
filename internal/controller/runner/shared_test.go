package runner

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

func TestBackendsThatAskAtAboutOneTimeShareAListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all sharedListings
		var backends sync.WaitGroup
		shared, listings := all.of(audience{url: "a"}), 0
		for range 650 {
			time.Sleep(4 * time.Millisecond)
			changedAt := time.Now()
			backends.Go(func() {
				got := all.of(
					audience{url: "a"},
				).get(
					t.Context(),
					changedAt,
					time.Minute,
					func() (map[string]rule.Likeness, error) {
						listings++
						return nil, nil
					},
				)
				if got.startedAt.Before(changedAt) {
					t.Error("a backend got a listing from before its change")
				}
			})
		}
		backends.Wait()
		if listings != 4 || shared == all.of(audience{url: "a", namespace: "refused"}) {
			t.Errorf("2.6 seconds of changes took %d listings", listings)
		}
	})
}

func TestAFailureUnderAShortTimeoutIsNotThatOfAPatientBackend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := new(sharedListings).of(audience{})
		shared.get(t.Context(), time.Time{}, time.Second, func() (map[string]rule.Likeness, error) {
			return nil, errors.New("too slow")
		})
		succeed := func() (map[string]rule.Likeness, error) { return nil, nil }
		hasty := shared.get(t.Context(), time.Time{}, time.Second, succeed)
		patient := shared.get(t.Context(), time.Time{}, time.Minute, succeed)
		if hasty.failure == nil || patient.failure != nil {
			t.Errorf("got %v and %v", hasty.failure, patient.failure)
		}
	})
}
