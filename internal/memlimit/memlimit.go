// Package memlimit sets Go's garbage collector for a program that runs in a container.
package memlimit

import (
	"os"
	"runtime/debug"
	"strconv"
)

// Tune sets what GOGC and GOMEMLIMIT leave open. The container's limit is in CONTAINER_MEMORY_LIMIT, in bytes.
func Tune(gcPercent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	// The limit is soft, and covers neither the program's code nor its sockets, so it must be below the container's.
	limit, err := strconv.ParseInt(os.Getenv("CONTAINER_MEMORY_LIMIT"), 10, 64)
	if err == nil && limit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 4 * 3)
	}
}
