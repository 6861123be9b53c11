package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/check"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

// sampleList is GitHub's list if it is at hand, and else a generated one of as many tools.
func sampleList() (list, name string, err error) {
	dir := os.Getenv("MCPADMIT_REAL_CATALOGS")
	if dir == "" {
		return realisticTools(0, 117), "117 generated tools", nil
	}
	file, err := os.Open(filepath.Join(dir, "github.json"))
	if err != nil {
		return "", "", err
	}
	defer file.Close()
	saved, err := mcpclient.ReadSaved(file)
	if err != nil {
		return "", "", err
	}
	return string(bytes.Join(saved.Tools, []byte(","))), fmt.Sprintf("GitHub's %d tools", len(saved.Tools)), nil
}

// measureChecks times the pipeline against go-sdk's client, in turns,
// on one server and with a new connection each time.
func measureChecks() error {
	list, name, err := sampleList()
	if err != nil {
		return err
	}
	var requests atomic.Int64
	backend := newFleetServer([]string{list}, false)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	target, _ := egress.ParseURL(server.URL + "/0")
	spec := &v1alpha1.MCPBackendSpec{Probes: v1alpha1.Probes{Enabled: new(false)}}
	spec.Default()

	var cache check.Cache
	ours := func(previous check.Cache) error {
		client := mcpclient.New(egress.New(egress.SystemNetwork(), target, nil, egress.Identity{}))
		listing, _, err := check.List(context.Background(), check.Input{Spec: spec, Client: client, Cache: previous})
		if err == nil {
			cache = listing.Cache
			listing.StaticVerdict(policy.FromSpec(spec))
		}
		return err
	}
	sdk := func() error {
		defer server.Client().CloseIdleConnections()
		transport := &mcp.StreamableClientTransport{Endpoint: target.String(), HTTPClient: server.Client()}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).
			Connect(context.Background(), transport, nil)
		if err != nil {
			return err
		}
		_, err = session.ListTools(context.Background(), nil)
		return errors.Join(err, session.Close())
	}

	var times [3][]time.Duration
	var sent [3]int64
	for range 200 {
		for i, work := range []func() error{
			sdk, func() error { return ours(check.Cache{}) }, func() error { return ours(cache) },
		} {
			started := time.Now()
			if err := work(); err != nil {
				return err
			}
			times[i] = append(times[i], time.Since(started))
			sent[i] = requests.Swap(0)
		}
	}
	baseline := median(times[0])
	for i, work := range []string{"The first static check of %s", "Checking %s again, unchanged"} {
		took := median(times[i+1])
		report(fmt.Sprintf(work, name),
			fmt.Sprintf("%s, %.2f times the baseline", brief(took), float64(took)/float64(baseline)),
			fmt.Sprintf("%s for go-sdk's Connect and ListTools", brief(baseline)))
	}
	report("Requests in one check of a server without content", fmt.Sprint(sent[1]),
		fmt.Sprintf("%d for go-sdk's Connect and ListTools", sent[0]))
	return nil
}
