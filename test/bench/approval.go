package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// incompressibleTools returns 400 tools of about that many bytes, whose descriptions are random Base64.
func incompressibleTools(seed, bytes int) string {
	source := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)})
	tools := make([]string, 400)
	for i := range tools {
		noise := make([]byte, (bytes/len(tools)-70)*3/4)
		_, _ = source.Read(noise)
		tools[i] = mcptest.Plain(fmt.Sprint("tool_", i), base64.StdEncoding.EncodeToString(noise))
	}
	return strings.Join(tools, ",")
}

// measureApproval holds every tool of a large fleet at once, so that all definitions move into the review records.
func measureApproval() error {
	const backends, listBytes = 700, 478 << 10
	for _, c := range []struct {
		kind string
		list func(seed int) string
	}{
		{"usual", func(seed int) string { return paddedTools(seed, 400, listBytes) }},
		{"incompressible", func(seed int) string { return incompressibleTools(seed, listBytes) }},
	} {
		lists := make([]string, backends)
		for i := range lists {
			lists[i] = c.list(i)
		}
		err := withFleet(newFleetServer(lists, false), 0, defaults, func(f *fleet) error {
			figure, err := f.requireApprovalAndRestart()
			report("Peak memory when 700 backends of 478 KiB of "+c.kind+" definitions come to require approval",
				figure, fmt.Sprintf("%.0f MiB of lists", mebibytes(lists)))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) requireApprovalAndRestart() (string, error) {
	if _, err := f.timeUntilReady(f.startManager); err != nil {
		return "", err
	}
	isHeld := func(backend *v1alpha1.MCPBackend) bool {
		return backend.Status.Tools != nil && backend.Status.Tools.Admitted == 0
	}
	took, err := f.timeUntil(isHeld, func() error {
		_, err := f.Apply("{apiVersion: mcpadmit.dev/v1alpha1, kind: MCPPolicy, metadata: {name: approval}, " +
			"spec: {namespaceSelector: {}, requireApproval: true}}")
		return err
	})
	held, peakErr := f.manager.PeakMiB()
	if err := errors.Join(err, peakErr); err != nil {
		return "", err
	}

	f.manager.Crash()
	if err := f.startManager(); err != nil {
		return "", err
	}
	err = cluster.Await(limit, func() error {
		time.Sleep(time.Second)
		if _, checks, err := f.counters(); err != nil || int(checks) < len(f.healthy) {
			return errors.Join(err, errors.New("not all have been listed again"))
		}
		return nil
	})
	restarted, peakErr := f.manager.PeakMiB()
	return fmt.Sprintf("%.0f MiB, with all held in %s; %.0f MiB after a restart", held, brief(took), restarted),
		errors.Join(err, peakErr)
}
