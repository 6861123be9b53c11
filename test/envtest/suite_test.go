// Package envtest tests the built manager against a real API server, with the chart's RBAC.
package envtest

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/cluster"
)

var (
	shared                       *cluster.Cluster
	release                      *cluster.Release
	managerProgram, guardProgram string
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the tests mostly wait; a command-line value still wins
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	if shared, err = cluster.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shared.Stop()) }()

	var flags []string
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings,
		debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = []string{"-race"}
	}
	if managerProgram, err = shared.Build("manager", "./cmd/manager", flags...); err != nil {
		return err
	}
	if guardProgram, err = shared.Build("guard", "./cmd/guard", flags...); err != nil {
		return err
	}
	if _, err = shared.Build("kubectl-mcpadmit", "./cmd/mcpadmit"); err != nil {
		return err
	}
	if release, err = shared.Install(
		cluster.Chart,
		"mcpadmit",
		"mcpadmit-system",
		cluster.AllowLoopback,
		"--set=gateways.toolhive.enabled=true,gateways.agentgateway.enabled=true,readinessGates.enabled=true",
		"--set=guard.enabled=true",
	); err != nil {
		return err
	}
	if err := installGatewayCRDs(); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}

// realGatewayCRDs is a folder with the gateways' own CRDs. Without it, the tests use ones that accept anything.
var realGatewayCRDs = os.Getenv("MCPADMIT_GATEWAY_CRDS")

func installGatewayCRDs() error {
	source := realGatewayCRDs
	if source == "" {
		source = filepath.Join("test", "envtest", "testdata", "stand-in-crds.yaml")
	}
	if _, err := shared.Kubectl("apply", "--server-side", "-f", source); err != nil {
		return err
	}
	_, err := shared.Kubectl("wait", "--for=condition=Established", "-f", source)
	return err
}
