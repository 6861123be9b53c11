package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// measureDiff times the built CLI on lists in which every tool has changed. The baseline checks both lists.
func measureDiff() error {
	dir, err := os.MkdirTemp("", "mcpadmit-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	program, older, newer := filepath.Join(
		dir,
		"mcpadmit",
	), filepath.Join(
		dir,
		"old.json",
	), filepath.Join(dir, "new.json")
	if output, err := exec.Command("go", "build", "-o", program, "./cmd/mcpadmit").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	timeOf := func(commands ...[]string) (time.Duration, error) {
		var times []time.Duration
		for range 5 {
			started := time.Now()
			for _, args := range commands {
				if err := exec.Command(program, args...).Run(); err != nil {
					return 0, fmt.Errorf("%v: %w", args, err)
				}
			}
			times = append(times, time.Since(started))
		}
		return median(times), nil
	}
	// Each description is reworded, and each string gets a bound.
	edit := strings.NewReplacer(`"description":"`, `"description":"Now `, `"type":"string"`,
		`"type":"string","maxLength":99`)
	for _, count := range []int{100, 5000} {
		list := "[" + realisticTools(0, count) + "]"
		if err := errors.Join(
			os.WriteFile(older, []byte(list), 0o600),
			os.WriteFile(newer, []byte(edit.Replace(list)), 0o600),
		); err != nil {
			return err
		}
		took, err := timeOf([]string{"diff", "--base", older, "--from", newer})
		baseline, baselineErr := timeOf([]string{"check", older}, []string{"check", newer})
		if err := errors.Join(err, baselineErr); err != nil {
			return err
		}
		report(fmt.Sprintf("diff on %d changed tools", count),
			fmt.Sprintf("%s, or %d µs a tool", brief(took), took.Microseconds()/int64(count)),
			fmt.Sprintf("%s for check on both lists", brief(baseline)))
	}
	return nil
}
