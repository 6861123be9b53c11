package backend_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/status"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/internal/probe"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// simulation is the operator without a cluster: the real Step, listing, probes and
// status, against a server in memory, on the simulated clock of a synctest bubble.
type simulation struct {
	*testing.T
	server *mcptest.Server
	object v1alpha1.MCPBackend
	state  backend.State
	// policies are the MCPPolicies that select the backend.
	policies []*policy.Cluster
	// credentials stands for the versions of Secrets, and reference for hiddenTools.referenceAuth.
	credentials string
	reference   http.Header
	// refuseDial, if set, is asked before each connection.
	refuseDial func() bool

	// service is nil unless the URL names one, and pods are the servers behind it, by name.
	service *backend.Service
	pods    map[string]*mcptest.Server

	// catalogs lists what each version of the catalog admitted.
	catalogs     []string
	published    *store.Catalog
	statusWrites int
	// exports lists each change of the names that gateways may allow.
	exports []string
	events  []string
}

var orders = catalog.Backend{Namespace: "shop", Name: "orders"}

// simulate starts a backend with default settings. Nothing happens until time is run.
func simulate(t *testing.T, handler http.Handler, test func(s *simulation)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{T: t, server: mcptest.ServeInMemory(handler), state: backend.Restore(orders, backend.Stored{})}
		defer s.server.Stop()
		defer s.stopPods()
		s.object.Generation, s.object.Spec.URL = 1, "http://127.0.0.1/mcp"
		s.object.Spec.Default()
		test(s)
	})
}

// run lets time pass, with one check at a time. A check that is under way at the end is finished.
func (s *simulation) run(d time.Duration) {
	s.Helper()
	end := time.Now().Add(d)
	var outcomes []*backend.Outcome
	for spins := 0; ; spins++ {
		next := s.step(outcomes...)
		outcomes = nil
		first, isProbes := firstCheck(next)
		due := backend.Earliest(end, next.StepAt, first.At)
		if time.Until(due) > 0 {
			spins = 0
		}
		time.Sleep(time.Until(due))
		switch {
		case !time.Now().Before(end):
			return
		case spins > 1000:
			s.Fatalf("the backend is checked without pause: %+v", first.Target)
		case first.At.IsZero() || time.Now().Before(first.At):
		case isProbes:
			outcomes = append(outcomes, s.probe(next.Request, first))
		default:
			outcomes = append(outcomes, s.list(next.Request, first))
		}
	}
}

func firstCheck(next backend.Next) (first backend.Check, isProbes bool) {
	for _, listing := range next.Listings {
		if !listing.At.IsZero() && (first.At.IsZero() || listing.At.Before(first.At)) {
			first = listing
		}
	}
	if slice := next.Probes; slice != nil && (first.At.IsZero() || slice.At.Before(first.At)) {
		return *slice, true
	}
	return first, false
}

func (s *simulation) policy() *policy.Policy {
	return policy.For(&s.object).Under(s.policies, expression.Backend{Namespace: orders.Namespace, Name: orders.Name, URL: string(s.object.Spec.URL)}, time.Now())
}

func (s *simulation) step(outcomes ...*backend.Outcome) backend.Next {
	p := s.policy()
	var next backend.Next
	s.state, next = backend.Step(s.state, p, s.service, outcomes, time.Now())
	c := s.state.Wanted.Catalog
	if c == nil {
		return next
	}
	if s.published == nil || c.Digest != s.published.Digest {
		s.catalogs = append(s.catalogs, strings.Join(c.Verdict.AdmittedNames(), " "))
	}
	s.published = c
	built := status.Build(s.object.Status, s.state, p, status.Written{}, time.Now())
	if status.NeedsWrite(s.object.Status, built.Status, p) {
		s.object.Status = built.Status
		s.statusWrites++
	}
	for _, event := range built.Events {
		s.events = append(s.events, event.Reason+" "+event.Tool)
	}
	s.state.News = backend.News{}
	s.noteExport(p)
	if s.openGates() {
		return s.step()
	}
	return next
}

func (s *simulation) noteExport(p *policy.Policy) {
	allowed := s.state.Allowance(p, time.Now())
	if names := strings.Join(allowed.Names, " "); allowed.Confirmed && (len(s.exports) == 0 || s.exports[len(s.exports)-1] != names) {
		s.exports = append(s.exports, names)
	}
}

func (s *simulation) client(to backend.Target, header http.Header) *mcpclient.Client {
	target, _ := url.Parse(string(s.object.Spec.URL))
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if s.refuseDial != nil && s.refuseDial() {
			return nil, &net.OpError{Op: "dial", Err: syscall.EHOSTUNREACH}
		}
		if to.Pod != "" {
			return s.pods[to.Pod].Dial(ctx, network, address)
		}
		return s.server.Dial(ctx, network, address)
	}
	return mcpclient.New(egress.New(egress.Network{Dial: dial}, target, nil, egress.Identity{Header: header}))
}

func (s *simulation) probe(request policy.Request, slice backend.Check) *backend.Outcome {
	result := probe.Run(s.Context(), s.client(slice.Target, nil), slice.Ledger, probe.Options{Slice: 10 * time.Second})
	return &backend.Outcome{Request: request, Priority: slice.Priority, Target: slice.Target, Cohort: slice.Cohort, Probes: &result}
}

func (s *simulation) list(request policy.Request, listing backend.Check) *backend.Outcome {
	outcome := &backend.Outcome{Request: request, Priority: listing.Priority, Target: listing.Target}
	input := check.Input{Spec: &s.object.Spec, Client: s.client(listing.Target, nil), Credentials: s.credentials, Cache: listing.Cache, LastVersion: listing.LastVersion}
	if s.reference != nil {
		input.Reference = s.client(listing.Target, s.reference)
	}
	var err error
	outcome.Listing, outcome.Definitions, err = check.List(s.Context(), input)
	if err != nil {
		outcome.Failure = failure.From(err)
		return outcome
	}
	outcome.Evaluations, _ = listing.Governance.Evaluate(s.Context(), policy.Evaluation{Tools: outcome.Listing.Tools, Definitions: outcome.Definitions})
	return outcome
}

// poll lists at once, as an announcement would have it.
func (s *simulation) poll() {
	next := s.step()
	outcome := s.list(next.Request, next.Listings[0])
	outcome.Announced = true
	s.step(outcome)
}

// settle runs past the rounds that confirm a change, and then starts to count writes from zero.
func (s *simulation) settle(admitted string) {
	s.Helper()
	s.run(11 * time.Minute)
	s.expectAdmitted(admitted)
	s.catalogs, s.statusWrites, s.events, s.exports = nil, 0, nil, []string{admitted}
}

func (s *simulation) edit(change func(*v1alpha1.MCPBackendSpec)) {
	s.object.Spec = *s.object.Spec.DeepCopy()
	change(&s.object.Spec)
	s.object.Generation++
}

func (s *simulation) requestCheck() {
	s.object.Annotations = map[string]string{v1alpha1.RequestedAtAnnotation: time.Now().String()}
}

// restart keeps only what was stored, through its stored forms.
func (s *simulation) restart() {
	var stored backend.Stored
	text, err := json.Marshal(s.object.Status)
	s.must(err)
	s.must(json.Unmarshal(text, &stored.Status))
	if s.published != nil {
		stored.Catalog, err = store.Decode(s.published.Payload())
		s.must(err)
	}
	s.state = backend.Restore(orders, stored)
}

func (s *simulation) restoreFromBackup() {
	s.object.Generation, s.object.Status = 1, v1alpha1.MCPBackendStatus{}
	s.restart()
}

func (s *simulation) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *simulation) expect(what string, got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Fatalf("%s: got %v, want %v\ncatalogs: %q\nEvents: %q\nstatus: %+v", what, got, want, s.catalogs, s.events, s.object.Status)
	}
}

func (s *simulation) admitted() string {
	return strings.Join(s.published.Verdict.AdmittedNames(), " ")
}

func (s *simulation) expectAdmitted(names string) {
	s.Helper()
	s.expect("admitted", s.admitted(), names)
}

// expectExcluded takes the rule, and a part of the message.
func (s *simulation) expectExcluded(tool, rule, text string) {
	s.Helper()
	cause := s.published.Verdict.ByLabel()[tool].Cause()
	if cause == nil || cause.Rule != rule || !strings.Contains(cause.Message(), text) {
		s.Fatalf("%s: got %+v, want %s with %q", tool, cause, rule, text)
	}
}

// expectCondition takes "Status/Reason".
func (s *simulation) expectCondition(conditionType, want string) {
	s.Helper()
	got := meta.FindStatusCondition(s.object.Status.Conditions, conditionType)
	if got == nil {
		got = &metav1.Condition{}
	}
	s.expect(conditionType, string(got.Status)+"/"+got.Reason, want)
}

func (s *simulation) expectNoCatalogWrite() {
	s.Helper()
	s.expect("catalog writes", len(s.catalogs), 0)
}

func (s *simulation) calls() int { return len(s.server.Requests("tools/call")) }

// annotated is a strict server whose tools all declare a header.
func annotated(names ...string) *mcptest.Mock {
	mock := &mcptest.Mock{}
	for _, name := range names {
		mock.Tools = append(mock.Tools, mcptest.Annotated(name))
	}
	return mock
}

func numbered(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("t%03d", i)
	}
	return names
}

// nth matches one request, counted from 1.
func nth(n int) func(mcptest.Request) bool {
	return func(mcptest.Request) bool {
		n--
		return n == 0
	}
}

func until(end time.Time) func(mcptest.Request) bool {
	return func(mcptest.Request) bool { return time.Now().Before(end) }
}
