// Command guard stands between a gateway and one MCP server, and lets through only what the server's catalog admits.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcpadmit/mcpadmit/internal/guard"
	"github.com/mcpadmit/mcpadmit/internal/memlimit"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
	"github.com/mcpadmit/mcpadmit/internal/version"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "guard:", err)
		os.Exit(1)
	}
}

func run() error {
	s, err := parseFlags()
	if err != nil {
		return err
	}
	if s.printVersion {
		fmt.Println("mcpadmit guard", version.String())
		return nil
	}
	memlimit.Tune(50)
	// With its usual heap of a few MiB, the guard would collect garbage every hundred calls. Go has no setting for
	// a smallest heap. These pages are never touched, so they count for the collector and cost no memory.
	defer runtime.KeepAlive(make([]byte, min(24<<20, debug.SetMemoryLimit(-1)/8)))
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	s.guard.Log, s.guard.Metrics = slog.Default(), prometheus.DefaultRegisterer
	if s.logsCalls {
		callLog := newBatchWriter(os.Stdout)
		defer callLog.flush()
		s.guard.CallLog = callLog
	}
	g := guard.New(s.guard)

	// A missing catalog does not keep the guard from being ready.
	// As a sidecar it would keep the pod from being listed, and so from ever getting one.
	var isReady atomic.Bool
	onChange := func(c *catalog.Catalog, err error) {
		g.SetCatalog(c)
		isReady.Store(true)
		if err != nil {
			slog.Warn("There is no usable catalog, so no tool is admitted", "error", safetext.Line(err.Error(), 512),
				"audit", s.guard.Audit)
			return
		}
		index := c.Index()
		backend := safetext.Line(index.Backend.Namespace+"/"+index.Backend.Name, 320)
		slog.Info("A catalog is in force", "backend", backend, "tools", len(index.Tools), "guarded", len(index.Guarded),
			"digest", safetext.Line(index.Digest, 80))
	}
	if s.catalogDir != "" {
		catalog.Watch(context.Background(), s.catalogDir, onChange)
	} else if err := watchConfigMap(context.Background(), s.backend, onChange); err != nil {
		return err
	}
	return serve(s, g, &isReady)
}

// serve returns after a shutdown, or when a listener fails.
func serve(s *settings, g *guard.Guard, isReady *atomic.Bool) error {
	terminated, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	failed := make(chan error, 3)
	proxy, err := start(s.listen, g, failed)
	if err != nil {
		return err
	}
	admin := adminHandler(func() bool { return isReady.Load() && terminated.Err() == nil })
	_, adminErr := start(s.adminListen, admin, failed)
	_, pprofErr := start(s.pprofListen, http.HandlerFunc(profiles), failed)
	if err := errors.Join(adminErr, pprofErr); err != nil {
		return err
	}
	slog.Info("Serving", "version", version.String(), "listen", s.listen, "upstream", s.guard.Upstream.Host,
		"audit", s.guard.Audit)

	select {
	case err := <-failed:
		return err
	case <-terminated.Done():
	}
	stop() // a second signal ends the process at once
	slog.Info("Shutting down")
	time.Sleep(s.shutdownDelay)
	ctx, cancel := context.WithTimeout(context.Background(), s.shutdownTimeout)
	defer cancel()
	if err := proxy.stop(ctx, g.Drain); errors.Is(err, context.DeadlineExceeded) {
		slog.Warn("Requests were still under way after --shutdown-timeout, and are cut off")
	}
	return nil
}

func adminHandler(isReady func() bool) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !isReady() {
			http.Error(w,
				"The guard has not been able to look for its catalog, or is shutting down. Its log says which.",
				http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

func profiles(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/debug/pprof/profile" {
		pprof.Profile(w, r)
	} else {
		pprof.Index(w, r)
	}
}
