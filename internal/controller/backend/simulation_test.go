package backend_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/controller/metrics"
	"github.com/mcpadmit/mcpadmit/internal/controller/publish"
	"github.com/mcpadmit/mcpadmit/internal/controller/runner"
	"github.com/mcpadmit/mcpadmit/internal/controller/status"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	debug.SetGCPercent(800) // the heap is tiny, and nearly all garbage
	m.Run()
}

// simulation is the operator without a cluster: the real Step, runner, publisher and status,
// against servers and an API server in memory, on the simulated clock of a synctest bubble.
type simulation struct {
	*testing.T
	server *mcptest.Server
	api    *apiServer
	object *v1alpha1.MCPBackend
	// policies are the MCPPolicies that select the backend.
	policies []*policy.Cluster
	// guardReady stands in for the controller of guards.
	guardReady metav1.Condition
	// cacheBudget takes effect at the next restart.
	cacheBudget publish.Budget
	// refuseDial, if set, is asked before each connection.
	refuseDial func() bool
	// afterStep, if set, is called at the end of each reconcile.
	afterStep func()

	// service is nil unless the URL names one, and pods are the servers behind it, by name.
	service   *backend.Service
	pods      map[string]*mcptest.Server
	addresses sync.Map
	// dialed has each address that the manager has asked for as a key. No connection leaves the process.
	dialed sync.Map

	*manager

	// published is the catalog in the cluster, and catalogs lists what each version of it admitted.
	published    *store.Catalog
	catalogs     []string
	statusWrites int
	// exports lists each change of the names that gateways may allow.
	exports          []string
	settledAtExport  map[string]bool
	events, eventIDs []string
}

// manager is what a restart loses.
type manager struct {
	state       backend.State
	runner      *runner.Runner
	worker      *runner.Worker
	publisher   *publish.Publisher
	unstepped   []*backend.Outcome
	lastOutcome backend.Planned
	woken       chan struct{}
	// pollsAtOnce brings the next listing forward.
	pollsAtOnce, isPolling bool
}

var orders = catalog.Backend{Namespace: "shop", Name: "orders"}

// simulate starts a backend with default settings. Nothing happens until time is run.
func simulate(t *testing.T, handler http.Handler, test func(s *simulation)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		api := &apiServer{configMaps: map[string]*corev1.ConfigMap{}, secretOrigins: "http://127.0.0.1"}
		s := &simulation{T: t, server: mcptest.ServeInMemory(handler), api: api, object: &api.backend}
		s.object.ObjectMeta = metav1.ObjectMeta{Namespace: orders.Namespace, Name: orders.Name, UID: "1", Generation: 1}
		s.object.Spec.URL = "http://127.0.0.1/mcp"
		s.object.Spec.Default()
		s.cacheBudget = publish.DefaultBudget
		defer s.server.Stop()
		defer s.stopPods()
		defer s.stopManager()
		s.restart()
		test(s)
	})
}

func (s *simulation) stopManager() {
	if s.manager != nil {
		s.worker.Stop()
		s.runner.ShutDown()
	}
}

// restart keeps only what was stored.
func (s *simulation) restart() {
	s.Helper()
	s.stopManager()
	s.api.crashAt = 0
	m := &manager{
		woken: make(chan struct{}, 1), publisher: &publish.Publisher{
			Cached: s.api, Live: s.api, Cache: publish.NewCache(s.cacheBudget),
		},
	}
	options := runner.Options{
		Network:    egress.Network{Dial: s.dial},
		Grants:     []egress.Grant{{Prefix: netip.MustParsePrefix("127.0.0.0/8")}},
		ProbeBatch: 10 * time.Second,
		Metrics:    metrics.NewFleet(),
	}
	m.runner = runner.New(options, s.api, func(types.NamespacedName, backend.Priority) {
		select {
		case m.woken <- struct{}{}:
		default:
		}
	})
	m.worker = m.runner.NewWorker(types.NamespacedName(orders))
	stored, err := m.publisher.Restore(s.Context(), s.object.DeepCopy())
	s.must(err)
	m.state = backend.Restore(orders, stored)
	s.manager = m
}

func (s *simulation) restoreFromBackup() {
	s.object.UID += "+"
	s.object.Generation = 1
	s.object.Status = v1alpha1.MCPBackendStatus{}
	s.restart()
}

// loseCatalog deletes the catalog while the manager is down.
func (s *simulation) loseCatalog() {
	delete(s.api.configMaps, catalog.ConfigMapName(orders.Name))
	s.restart()
}

func (s *simulation) dial(ctx context.Context, network, address string) (net.Conn, error) {
	s.dialed.Store(address, nil)
	if s.refuseDial != nil && s.refuseDial() {
		return nil, &net.OpError{Op: "dial", Err: syscall.EHOSTUNREACH}
	}
	if pod, ok := s.addresses.Load(address); ok {
		return pod.(*mcptest.Server).Dial(ctx, network, address)
	}
	return s.server.Dial(ctx, network, address)
}

// run lets time pass. Checks that are under way at the end go on in the next run.
func (s *simulation) run(d time.Duration) {
	s.Helper()
	end := time.Now().Add(d)
	for spins := 0; ; spins++ {
		began := time.Now()
		again := s.step()
		synctest.Wait()
		if len(s.woken) == 0 && !began.Before(end) {
			return
		}
		timer := time.NewTimer(time.Until(backend.Earliest(end, again)))
		select {
		case <-s.woken:
		case <-timer.C:
		}
		timer.Stop()
		synctest.Wait()
		if time.Since(began) > 0 {
			spins = 0
		}
		if spins > 1000 {
			s.Fatalf("the backend is checked without pause, last for %+v", s.lastOutcome)
		}
	}
}

func (s *simulation) policy() *policy.Policy {
	return policy.For(s.object).Under(s.policies, policy.BackendOf(s.object), time.Now())
}

// step is one reconcile. It returns when the next is due, or zero.
func (s *simulation) step() time.Time {
	s.Helper()
	again := s.reconcile()
	s.noteCatalog()
	if s.api.hasCrashed() {
		s.restart()
		return time.Now()
	}
	if s.afterStep != nil {
		s.afterStep()
	}
	if s.state.Wanted.Catalog != nil && s.writeGates() { // as in the reconciler
		return time.Now()
	}
	return again
}

func (s *simulation) reconcile() time.Time {
	now, p, object := time.Now(), s.policy(), s.object.DeepCopy()
	outcomes, release := s.worker.Take(p)
	defer release()
	for _, outcome := range outcomes {
		outcome.Announced = s.isPolling
		s.lastOutcome = outcome.Planned
	}
	input := backend.Input{Policy: p, Service: s.service, Outcomes: slices.Concat(s.unstepped, outcomes), Now: now}
	output, err := s.publisher.Step(s.Context(), object, &s.state, input)
	if err != nil {
		s.unstepped = backend.WithoutDefinitions(input.Outcomes)
		return now.Add(time.Second)
	}
	s.unstepped = nil
	next := output.Next
	if s.pollsAtOnce && len(next.Listings) > 0 {
		next.Listings[0].At, next.Listings[0].Urgent = now, true
	}
	s.pollsAtOnce = false
	again := backend.Earliest(next.StepAt, s.worker.Schedule(&object.Spec, next, now))
	if s.state.Wanted.Catalog == nil {
		return again
	}
	published := s.publisher.Publish(s.Context(), object, s.state.Wanted, output)
	if s.api.hasCrashed() {
		return now
	}
	s.must(errors.Join(published.Catalog, published.Review))
	s.noteExport(p)
	written := status.Written{GuardReady: s.guardReady}
	if s.object.Spec.Guard.IsManaged() {
		written.Guard = &v1alpha1.GuardStatus{}
	}
	built := status.Build(s.object.Status, s.state, p, written, now)
	for _, event := range slices.Concat(built.Events, built.ChangeEvents) {
		// The API server refuses a second Event of one name.
		if id := string(object.UID) + event.ID; event.ID == "" || !slices.Contains(s.eventIDs, id) {
			s.eventIDs = append(s.eventIDs, id)
			s.events = append(s.events, event.Reason+" "+event.Tool)
		}
	}
	s.state.News = backend.News{}
	if status.NeedsWrite(s.object.Status, built.Status, p) {
		object.Status = built.Status
		_ = s.api.Status().Update(s.Context(), object) // it fails only by a crash
		s.statusWrites++
	}
	return backend.Earliest(again, built.RebuildAt)
}

func (s *simulation) noteCatalog() {
	payload := s.api.payload(catalog.ConfigMapName(orders.Name))
	if payload.Data == nil ||
		s.published != nil && strings.Contains(payload.Data[catalog.IndexKey], s.published.Digest) {
		return
	}
	var err error
	s.published, err = store.Decode(payload)
	s.must(err)
	s.catalogs = append(s.catalogs, s.admitted())
}

func (s *simulation) noteExport(p *policy.Policy) {
	allowed := s.state.Allowance(p, time.Now())
	names := strings.Join(allowed.Names, " ")
	if allowed.Confirmed && (len(s.exports) == 0 || s.exports[len(s.exports)-1] != names) {
		s.exports = append(s.exports, names)
		s.settledAtExport = allowed.Settled
	}
}

// poll lists at once, as an announcement would have it.
func (s *simulation) poll() {
	s.Helper()
	s.run(0)
	s.pollsAtOnce, s.isPolling = true, true
	s.run(0)
	s.isPolling = false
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

// rotateSecret gives the backend a credential, or a new version of it.
func (s *simulation) rotateSecret() {
	synctest.Wait()
	s.object.Spec.Auth = headerFromSecret("X-Key", "secret")
	s.api.secretVersion += "1"
}

func headerFromSecret(header string, secret v1alpha1.ObjectName) *v1alpha1.Auth {
	return &v1alpha1.Auth{
		Headers: []v1alpha1.SecretHeader{{Name: header, ValueFrom: v1alpha1.KeyRef{Name: secret, Key: "value"}}},
	}
}

// record reads the review record from the cluster.
func (s *simulation) record() review.Record {
	s.Helper()
	payload := s.api.payload(review.ConfigMapName(orders.Name))
	if payload.BinaryData == nil {
		return review.Record{}
	}
	record, err := review.Decode(payload)
	s.must(err)
	return record
}
