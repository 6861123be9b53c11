package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

const (
	namespace = "default"
	writers   = 16
	limit     = 10 * time.Minute
)

// fleet is a fresh cluster with backends, whose manager has not started.
type fleet struct {
	*cluster.Cluster
	server           *fleetServer
	url              string
	healthy          []*v1alpha1.MCPBackend
	release          *cluster.Release
	program          string
	manager          *cluster.Process
	metrics, profile string
	// created is the resource version from which timeUntil watches.
	created string
}

func realisticLists(count int) []string {
	lists := make([]string, count)
	for i := range lists {
		lists[i] = realisticTools(i, 50)
	}
	return lists
}

func inParallel(count int, work func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(writers)
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	return group.Wait()
}

// withFleet creates the hanging backends first, and names them so that they are listed first too.
func withFleet(server *fleetServer, hanging int, spec v1alpha1.MCPBackendSpec, measure func(*fleet) error) (err error) {
	f := &fleet{server: server, healthy: make([]*v1alpha1.MCPBackend, len(server.lists))}
	if f.Cluster, err = cluster.Start(); err != nil {
		return err
	}
	listener := httptest.NewServer(server)
	defer func() {
		if f.manager != nil {
			f.manager.Crash()
		}
		listener.Close()
		err = errors.Join(err, f.Stop())
	}()
	f.url = listener.URL
	if f.program, err = f.Build("manager", "./cmd/manager"); err != nil {
		return err
	}
	if f.release, err = f.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback,
		"--set=gateways.toolhive.enabled=true,guard.enabled=true"); err != nil {
		return err
	}
	if err := inParallel(hanging+len(f.healthy), func(i int) (err error) {
		if i < hanging {
			_, err = f.create(fmt.Sprint("a-hangs-", i), f.url+"/hang", spec)
		} else {
			f.healthy[i-hanging], err = f.create(fmt.Sprint("backend-", i-hanging),
				fmt.Sprint(f.url, "/", i-hanging), spec)
		}
		return err
	}); err != nil {
		return err
	}
	if err := f.watchFromNow(); err != nil {
		return err
	}
	return measure(f)
}

// watchFromNow keeps timeUntil from going through the changes so far.
func (f *fleet) watchFromNow() error {
	list := &v1alpha1.MCPBackendList{}
	err := f.Client.List(context.Background(), list, client.Limit(1))
	f.created = list.ResourceVersion
	return err
}

func (f *fleet) create(name, url string, spec v1alpha1.MCPBackendSpec) (*v1alpha1.MCPBackend, error) {
	backend := &v1alpha1.MCPBackend{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: *spec.DeepCopy(),
	}
	backend.Spec.URL = v1alpha1.URL(url)
	return backend, f.Client.Create(context.Background(), backend)
}

func (f *fleet) startManager() (err error) {
	if f.metrics, err = mcptest.ReservedAddress(); err != nil {
		return err
	}
	if f.profile, err = mcptest.ReservedAddress(); err != nil {
		return err
	}
	args := []string{"--leader-elect=false", "--metrics-secure=false", "--metrics-bind-address=" + f.metrics}
	if *profiles != "" {
		args = append(args, "--pprof-bind-address="+f.profile)
	}
	f.manager, err = f.release.StartManager(f.program, args...)
	return err
}

func isReady(backend *v1alpha1.MCPBackend) bool {
	return backend.Status.ObservedGeneration == backend.Generation &&
		meta.IsStatusConditionTrue(backend.Status.Conditions, v1alpha1.ConditionReady)
}

// timeUntilReady runs work, and returns how long it took from its start until every healthy backend was Ready.
func (f *fleet) timeUntilReady(work func() error) (time.Duration, error) {
	return f.timeUntil(isReady, work)
}

// timeUntil is timeUntilReady for any state of a backend.
func (f *fleet) timeUntil(holds func(*v1alpha1.MCPBackend) bool, work func() error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	started, worked := time.Now(), make(chan error, 1)
	go func() {
		err := work()
		if worked <- err; err != nil {
			cancel()
		}
	}()
	ready := map[string]bool{}
	for version := f.created; len(ready) < len(f.healthy); {
		watch, err := f.Client.Watch(ctx, &v1alpha1.MCPBackendList{}, &client.ListOptions{
			Raw: &metav1.ListOptions{ResourceVersion: version},
		})
		if err != nil {
			return 0, errors.Join(fmt.Errorf("%d backends have got there: %w", len(ready), err), <-worked)
		}
		for event := range watch.ResultChan() {
			if backend, ok := event.Object.(*v1alpha1.MCPBackend); ok {
				version = backend.ResourceVersion
				if holds(backend) && strings.HasPrefix(backend.Name, "backend-") {
					ready[backend.Name] = true
				}
			}
			if len(ready) == len(f.healthy) {
				break
			}
		}
		watch.Stop()
	}
	took := time.Since(started)
	return took, <-worked
}

func mebibytes(lists []string) (total float64) {
	for _, list := range lists {
		total += float64(len(list)) / (1 << 20)
	}
	return total
}
