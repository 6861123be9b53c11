package cluster

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
)

var peakResident = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// PeakMiB returns the highest resident set of the process so far. It needs Linux.
func (p *Process) PeakMiB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid))
	match := peakResident.FindSubmatch(status)
	if match == nil {
		return 0, errors.Join(errors.New("the process has no peak memory"), err)
	}
	kibibytes, err := strconv.ParseFloat(string(match[1]), 64)
	return kibibytes / 1024, err
}
