package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func measurePods() error {
	return errors.Join(withFleet(newFleetServer(nil, false), 0, defaults, measureNewPods), measureUnrelatedPods())
}

// podBench is a backend on a Service, with the controller in this process so that pods' addresses lead
// to servers in memory.
type podBench struct {
	*fleet
	workload *cluster.Workload
	backend  *v1alpha1.MCPBackend
	tools    []string
}

func measureNewPods(f *fleet) (err error) {
	b := &podBench{
		fleet: f, workload: &cluster.Workload{
			Client: f.Client, Network: &cluster.PodNetwork{}, Namespace: namespace, Name: "orders",
		},
	}
	for i := range 5 {
		b.tools = append(b.tools, mcptest.Annotated(fmt.Sprint("tool_", i)))
	}
	stable := mcptest.ServeInMemory(&mcptest.Mock{Tools: b.tools})
	defer stable.Stop()
	if err := errors.Join(b.workload.CreateService(context.Background()),
		b.addPods(stable, "stable-a", "stable-b", "stable-c")); err != nil {
		return err
	}
	if b.backend, err = f.create("orders", b.workload.URL(), defaults); err != nil {
		return err
	}
	stop, err := f.release.RunInProcess(namespace, b.workload.Network.Network())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	if err := b.await(func(s v1alpha1.MCPBackendStatus) bool { return s.FirstSuccessTime != nil }); err != nil {
		return err
	}
	return errors.Join(b.timeCanaries(), b.countScaling(stable))
}

func (b *podBench) addPods(server *mcptest.Server, names ...string) error {
	for _, name := range names {
		if err := b.workload.AddPod(context.Background(), name, server, false); err != nil {
			return err
		}
	}
	return b.workload.Sync(context.Background())
}

// await polls more often than cluster.Await does, since it is timed. The status is written after the catalog.
func (b *podBench) await(holds func(v1alpha1.MCPBackendStatus) bool) error {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if err := b.Client.Get(context.Background(), client.ObjectKeyFromObject(b.backend), b.backend); err != nil ||
			holds(b.backend.Status) {
			return err
		}
	}
	return fmt.Errorf("gave up on the status %+v", b.backend.Status)
}

func (b *podBench) awaitAdmitted(count int) error {
	return b.await(func(s v1alpha1.MCPBackendStatus) bool { return int(s.Tools.Admitted) == count })
}

// timeCanaries adds pods that check no header, one at a time, and each of a new revision.
func (b *podBench) timeCanaries() error {
	var totals, probes, rest []time.Duration
	for i := range samples {
		var firstCall, lastCall atomic.Pointer[time.Time]
		lax := &mcptest.Mock{Tools: b.tools, SkipParamHeaders: true}
		canary := mcptest.ServeInMemory(
			mcptest.Divert(mcptest.IsCall, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				firstCall.CompareAndSwap(nil, new(time.Now()))
				lastCall.Store(new(time.Now()))
				lax.ServeHTTP(w, r)
			}), lax))
		defer canary.Stop()

		name, started := fmt.Sprint("canary", i, "-a"), time.Now()
		if err := errors.Join(b.addPods(canary, name), b.awaitAdmitted(0)); err != nil {
			return err
		}
		total, probing := time.Since(started), lastCall.Load().Sub(*firstCall.Load())
		totals, probes, rest = append(totals, total), append(probes, probing), append(rest, total-probing)
		if err := errors.Join(b.workload.RemovePods(context.Background(), name),
			b.awaitAdmitted(len(b.tools))); err != nil {
			return err
		}
	}
	report("A new pod of a new revision to the catalog, beside its probes",
		fmt.Sprintf("%s at worst, and a median of %s, in %d; %s with the probes", brief(slices.Max(rest)),
			brief(median(rest)), samples, brief(median(totals))),
		fmt.Sprintf("the paced probes of its %d tools take %s", len(b.tools), brief(median(probes))))
	return nil
}

func (b *podBench) countScaling(stable *mcptest.Server) error {
	calls, listings, started := len(stable.Requests("tools/call")), stable.Listings(), time.Now()
	for i := range 47 {
		if err := b.addPods(stable, fmt.Sprint("stable-", i)); err != nil {
			return err
		}
	}
	created := time.Now()
	if err := b.await(func(s v1alpha1.MCPBackendStatus) bool { return s.Replicas.Listed == 50 }); err != nil {
		return err
	}
	lag := time.Since(created)
	time.Sleep(5 * time.Second) // for any probe that is still to come
	report("Scaling one revision from 3 to 50 pods",
		fmt.Sprintf("%d probes and %d listings; all were listed %s after the last, which took %s to create",
			len(stable.Requests("tools/call"))-calls, stable.Listings()-listings, brief(lag),
			brief(created.Sub(started))),
		fmt.Sprintf("%d probes for the first 3 pods", calls))
	return nil
}

const unrelatedServices, podsPerService = 500, 10

func measureUnrelatedPods() error {
	lists := realisticLists(100)
	_, plain, plainErr := start(newFleetServer(lists, false), nil)
	_, crowded, crowdedErr := start(newFleetServer(lists, false), (*fleet).addUnrelatedPods)
	if err := errors.Join(plainErr, crowdedErr); err != nil {
		return err
	}
	report("Peak memory of 100 backends beside 5,000 unrelated pods in 500 Services",
		fmt.Sprintf("%.0f MiB, or %.0f MiB more", crowded, crowded-plain), fmt.Sprintf("%.0f MiB without them", plain))
	return nil
}

func (f *fleet) addUnrelatedPods() error {
	ctx := context.Background()
	return inParallel(unrelatedServices, func(i int) error {
		name := fmt.Sprint("unrelated-service-", i)
		service := &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
			Spec: corev1.ServiceSpec{
				ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": name},
				Ports: []corev1.ServicePort{{Name: "http", Port: 80}},
			},
		}
		slice := cluster.NewSlice(namespace, name, name, discoveryv1.AddressTypeIPv4, map[string]int32{"http": 8080})
		for j := range podsPerService {
			pod := realisticPod(fmt.Sprint(name, "-7d9f8b6c5d-", j), name)
			address := netip.AddrFrom4([4]byte{10, byte(i / 250), byte(i % 250), byte(j + 1)}).String()
			if err := cluster.RunPod(ctx, f.Client, pod, address); err != nil {
				return err
			}
			slice.Endpoints = append(slice.Endpoints, cluster.NewEndpoint(pod.Name, address, true))
		}
		return errors.Join(f.Client.Create(ctx, service), f.Client.Create(ctx, slice))
	})
}

// realisticPod has an owner, and enough variables to make it about 8 KB as JSON.
func realisticPod(name, owner string) *corev1.Pod {
	pod := cluster.NewPod(namespace, name)
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: types.UID(owner), Controller: new(true)},
	}
	for i := range 40 {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{
			Name: fmt.Sprint("SETTING_", i), Value: strings.Repeat("x", 80),
		})
	}
	return pod
}
