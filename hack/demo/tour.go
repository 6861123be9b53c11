package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpadmit/mcpadmit/test/cluster"
)

// tour runs the steps of the demo, and skips the rest once one has not shown what it should.
type tour struct {
	ctx     context.Context
	cluster *cluster.Cluster
	err     error
}

func (t *tour) step(do func() error) {
	t.err = cmp.Or(t.err, t.ctx.Err())
	if t.err == nil {
		t.err = do()
	}
}

// kubectl shows a command and its output, which must hold the expected texts.
func (t *tour) kubectl(line string, expected ...string) {
	t.step(func() error {
		output, err := t.cluster.Run("", "sh", "-c", "kubectl "+line)
		var indented bytes.Buffer
		if json.Indent(&indented, []byte(output), "", "  ") == nil {
			output = indented.String() + "\n"
		}
		fmt.Printf("\n$ kubectl %s\n%s", line, output)
		for _, text := range expected {
			if err == nil && !strings.Contains(output, text) {
				err = fmt.Errorf("the output lacks %q", text)
			}
		}
		return err
	})
}

func (t *tour) showVerdicts(backends []*backend) {
	heading("Applying an MCPBackend for each of four go-sdk servers")
	for _, b := range backends {
		t.step(func() error {
			output, err := t.cluster.Apply(b.manifest())
			fmt.Print(output)
			return err
		})
	}
	t.kubectl("wait --for=condition=Ready mcpbe --all --timeout=60s")
	t.kubectl("get mcpbe", "CatalogPublished")

	heading("A bad annotation costs that tool alone")
	t.kubectl("mcpadmit why inventory move_stock", "is excluded", "InvalidHeaderName")
	heading("The header check is off for a hidden tool")
	t.kubectl(`get mcpbe jobs -o jsonpath='{range .status.conditions[*]}{.type}={.status} ({.reason}){"\n"}{end}'`,
		"HiddenToolsGuarded=False")
	t.kubectl("mcpadmit why jobs purge_job", "HiddenToolUnchecked")
	heading("A header that the only caller cannot send")
	t.kubectl("mcpadmit why repos ui_get", "is admitted", "AppOnlyToolRequiresHeaders")
	heading("The catalog that gateways read")
	t.kubectl(`get configmap inventory-catalog -o jsonpath='{.data.catalog\.json}'`, `"enforcement": "Enforced"`)

	t.step(func() error {
		probes, runs := 0, int64(0)
		for _, b := range backends {
			probes, runs = probes+len(b.server.Requests("tools/call")), runs+b.sdk.Runs.Load()
		}
		if fmt.Printf("\nThe probes sent %d tools/call requests, and the servers' handlers ran %d times.\n",
			probes, runs); runs > 0 {
			return errors.New("a probe ran a tool")
		}
		return nil
	})
}
