package failure

import "time"

// Backoff returns the wait after one or more failures in a row. It starts at first, and doubles up to limit.
func Backoff(failures int, first, limit time.Duration) time.Duration {
	const maxDoublings = 16 // more could overflow
	return min(first<<min(failures-1, maxDoublings), limit)
}
