package backend_test

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
)

func TestWhenTheNextListingIs(t *testing.T) {
	t.Parallel()
	spec := v1alpha1.MCPBackendSpec{Probes: v1alpha1.Probes{Enabled: new(false)}}
	p := policy.For(&v1alpha1.MCPBackend{ObjectMeta: metav1.ObjectMeta{Generation: 1}, Spec: *defaulted(spec)})
	listed := &backend.Outcome{
		Planned: backend.Planned{Request: p.Request}, Listing: &check.Listing{Tools: []*rule.Tool{{Name: "a"}}},
		Definitions: func(*rule.Tool) []byte { return []byte("{}") },
	}
	empty := &backend.Outcome{Planned: backend.Planned{Request: p.Request}, Listing: &check.Listing{}}
	failed := func(reason failure.Reason, retryAfter time.Duration) *backend.Outcome {
		return &backend.Outcome{
			Planned: backend.Planned{Request: p.Request},
			Failure: &failure.Error{Reason: reason, RetryAfter: retryAfter},
		}
	}
	refused := failed(failure.ConnectionRefused, 0)
	for name, c := range map[string]struct {
		outcomes []*backend.Outcome
		wait     time.Duration
		reported bool
	}{
		"a new backend":        {nil, 0, false},
		"a good listing":       {[]*backend.Outcome{listed}, 5 * time.Minute, false},
		"an empty list":        {[]*backend.Outcome{empty}, 2 * time.Second, false},
		"one that stays empty": {slices.Repeat([]*backend.Outcome{empty}, 9), 5 * time.Minute, false},
		"a first failure":      {[]*backend.Outcome{refused}, time.Second, true},
		"a stray failure":      {[]*backend.Outcome{listed, refused}, 250 * time.Millisecond, false},
		"a second failure":     {[]*backend.Outcome{listed, refused, refused}, 2 * time.Second, true},
		"a timeout":            {[]*backend.Outcome{listed, failed(failure.Timeout, 0)}, time.Second, true},
		"Retry-After": {
			[]*backend.Outcome{listed, failed(failure.RateLimited, 3*time.Minute)}, 3 * time.Minute, false,
		},
		"a long outage":        {slices.Repeat([]*backend.Outcome{refused}, 8), time.Minute, true},
		"an outdated listing":  {[]*backend.Outcome{{Listing: &check.Listing{}}}, 0, false},
		"the end of an outage": {[]*backend.Outcome{refused, refused, listed}, 5 * time.Minute, false},
	} {
		state, now := backend.Restore(orders, backend.Stored{}), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		state, next := backend.Step(state, backend.Input{Policy: p, Archive: emptyArchive{}, Now: now})
		for _, outcome := range c.outcomes {
			now = next.Listings[0].At
			ended := *outcome
			ended.Step = next.Listings[0].Step
			input := backend.Input{Policy: p, Outcomes: []*backend.Outcome{&ended}, Archive: emptyArchive{}, Now: now}
			state, next = backend.Step(state, input)
		}
		if wait := next.Listings[0].At.Sub(now); next.Probes != nil || wait > c.wait || wait < c.wait*9/10 ||
			(state.Report.Failure != nil) != c.reported {
			t.Errorf("%s: waits %s, and reports %v", name, wait, state.Report.Failure)
		}
	}
}

func defaulted(spec v1alpha1.MCPBackendSpec) *v1alpha1.MCPBackendSpec {
	spec.Default()
	return &spec
}

type emptyArchive struct{}

func (emptyArchive) Definition(*rule.Tool) []byte { return nil }
func (emptyArchive) Record() review.Record        { return review.Record{} }
func (emptyArchive) HasCatalog(string) bool       { return true }
