package main

import (
	"os"
	"runtime/debug"
	"strconv"
)

// tuneGarbageCollector sets what the environment does not.
func tuneGarbageCollector() {
	// Most of the heap is remembered verdicts, so the default of letting it double wastes more than it saves.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
	}
	// The limit is soft, and covers neither the program's code nor its sockets, so it must be below the container's.
	limit, err := strconv.ParseInt(os.Getenv("CONTAINER_MEMORY_LIMIT"), 10, 64)
	if err == nil && limit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 4 * 3)
	}
}
