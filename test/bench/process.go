package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/mcpadmit/mcpadmit/test/cluster"
)

// cpuTicks matches fields 14 and 15 of proc_pid_stat(5), which count hundredths of a second.
var cpuTicks = regexp.MustCompile(`\) (?:\S+ ){11}(\d+ \d+) `)

// cpuTime returns what a process has used so far, in user and kernel mode.
func cpuTime(process *cluster.Process) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.Pid))
	match := cpuTicks.FindSubmatch(stat)
	if match == nil {
		return 0, errors.Join(errors.New("the process has no CPU time"), err)
	}
	var user, system int64
	_, err = fmt.Sscan(string(match[1]), &user, &system)
	return time.Duration(user+system) * 10 * time.Millisecond, err
}
