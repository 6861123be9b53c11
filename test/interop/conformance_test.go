//go:build interop

package interop

import (
	"flag"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var node22 = flag.String("node22", "node", "Node.js 22 or later, which the conformance suite needs")

// startEverything runs go-sdk's server for the conformance suite. The suite changes it, so each run gets its own.
func startEverything(t *testing.T, isStateless bool) server {
	t.Helper()
	address, err := mcptest.ReservedAddress()
	must(t, err)
	process, err := cluster.StartProcess(bin+"everything-server", nil, "-http", address,
		fmt.Sprint("-stateless=", isStateless))
	must(t, err)
	t.Cleanup(process.Crash)
	await(t, "the server to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return server{url: "http://" + address + "/mcp"}
}

type conformanceCheck struct{ ID, Name, Status, ErrorMessage string }

var resultFolder = regexp.MustCompile(`server-([^/]+)-\d{4}-\d\d-\d\dT[^/]+/checks.json$`)

// runConformance returns the checks by scenario.
func runConformance(t *testing.T, s server, version string) map[string][]conformanceCheck {
	t.Helper()
	folder := t.TempDir()
	output, err := exec.CommandContext(t.Context(), *node22,
		"typescript/node_modules/@modelcontextprotocol/conformance/dist/index.js",
		"server", "--url", s.url, "--suite", "all", "--spec-version", version, "--output-dir", folder).CombinedOutput()
	files, _ := filepath.Glob(filepath.Join(folder, "*", "checks.json"))
	if len(files) == 0 { // it also exits with an error if a check fails
		t.Fatalf("the suite did not run: %v\n%s", err, output)
	}
	checks := map[string][]conformanceCheck{}
	for _, file := range files {
		checks[resultFolder.FindStringSubmatch(file)[1]] = readJSON[[]conformanceCheck](t, file)
	}
	return checks
}

// It is not parallel, since some checks give the server only a moment.
func TestGuardPassesTheConformanceSuite(t *testing.T) {
	admitted := startEverything(t, true).definitionsOn(t, modernVersion)
	for _, version := range []string{modernVersion, legacyVersion} {
		direct := runConformance(t, startEverything(t, version == modernVersion), version)
		guarded := runConformance(t, startEverything(t, version == modernVersion).behindGuard(t, admitted), version)
		passed := 0
		for scenario, checks := range direct {
			rest := guarded[scenario]
			for _, check := range checks {
				if check.Status != "SUCCESS" {
					continue
				}
				passed++
				i := slices.Index(rest, check)
				if i < 0 {
					t.Errorf("on %s, %s of %s passes only directly. Through the guard: %+v", version,
						check.Name, scenario, rest)
					continue
				}
				rest = slices.Delete(rest, i, i+1)
			}
		}
		t.Logf("On %s, %d checks pass directly.", version, passed)
		if passed < 50 {
			t.Errorf("that is too few to show anything")
		}
	}
}
