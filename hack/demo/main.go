// Command demo runs the operator against a local API server and go-sdk backends, and shows what it does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/mcpadmit/mcpadmit/test/cluster"
)

func main() {
	keep := flag.Bool("keep", false, "keep running until interrupted, and print a kubeconfig")
	flag.Parse()
	if err := run(*keep); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(keep bool) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // clean up even when piped into head

	heading("Starting etcd and kube-apiserver")
	c, err := cluster.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()

	heading("Building the manager, the kubectl plugin and the guard")
	for name, pkg := range map[string]string{
		"manager": "./cmd/manager", "mcpadmit": "./cmd/mcpadmit", "kubectl-mcpadmit": "./cmd/mcpadmit",
		"guard": "./cmd/guard",
	} {
		if _, err := c.Build(name, pkg); err != nil {
			return err
		}
	}

	heading("Installing the chart with Helm, and running the manager under its ServiceAccount")
	release, err := c.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback,
		"--set=guard.enabled=true")
	if err != nil {
		return err
	}
	backends := startBackends()
	for _, b := range backends {
		defer b.server.Stop()
	}
	manager, err := release.StartManager(filepath.Join(c.Dir, "manager"))
	if err != nil {
		return err
	}
	defer manager.Crash()

	t := &tour{ctx: ctx, cluster: c}
	t.showVerdicts(backends)
	t.showGuard(backends[2])
	t.showApproval(backends[0])
	t.showPolicy()
	if t.err != nil {
		return fmt.Errorf("%w\n\nThe manager's log:\n%s", t.err, manager.Output())
	}

	if keep {
		heading("Still running; Ctrl-C cleans up. In another terminal")
		fmt.Printf("export KUBECONFIG=%s\nexport PATH=%s:%s:$PATH\nkubectl get mcpbe -o wide\n", c.Kubeconfig, c.Dir,
			filepath.Dir(c.KubectlPath()))
		<-ctx.Done()
	}
	heading("Cleaning up")
	return nil
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }
