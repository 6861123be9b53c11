package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func measureReport() error {
	return withFleet(newFleetServer(realisticLists(1000), false), 0, v1alpha1.MCPBackendSpec{}, func(f *fleet) error {
		program, err := f.Build("mcpadmit", "./cmd/mcpadmit")
		if err != nil {
			return err
		}
		if _, err := f.timeUntilReady(f.startManager); err != nil {
			return err
		}
		var page string
		var reports, baselines []time.Duration
		for range *rounds {
			started := time.Now()
			if page, err = f.Run("", program, "report", "-A"); err != nil {
				return err
			}
			reports = append(reports, time.Since(started))
			started = time.Now()
			if _, err := f.Kubectl("get", "mcpbackends,configmaps", "-o", "json"); err != nil {
				return err
			}
			baselines = append(baselines, time.Since(started))
		}
		report(
			"The HTML report on 1,000 backends of 50 tools",
			fmt.Sprintf("%s, %d MiB", spread(reports), len(page)>>20),
			spread(baselines)+" for kubectl get of the same objects",
		)
		if *profiles == "" {
			return nil
		}
		return os.WriteFile(filepath.Join(*profiles, "report.html"), []byte(page), 0o600)
	})
}
