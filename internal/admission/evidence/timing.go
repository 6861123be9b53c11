package evidence

import (
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
)

const (
	// MaxGrace is the longest that old evidence bridges a renewal that fails.
	MaxGrace = 15 * time.Minute
	// maxMissing is how long evidence outlasts its tool while lists stay incomplete, as when a name keeps changing.
	maxMissing = 5 * time.Minute
	// earlyRepeat and lateRepeat follow a round that found a change. They outlast a quick rollout and a slow one.
	earlyRepeat, lateRepeat = 2 * time.Minute, 10 * time.Minute

	// firstRetry and maxRetry space the retries of a probe that got noise.
	firstRetry, maxRetry = 250 * time.Millisecond, 5 * time.Minute
	// lastingAfter is how long retries must fail before the noise is taken for more than a stray reply.
	lastingAfter = time.Second
	// lastRetryLead is how long before its expiry evidence gets one more try, however long the backoff is.
	lastRetryLead = time.Second

	// secondOpinionAfter lets a server that is starting finish, before it costs tools that were admitted.
	secondOpinionAfter = 5 * time.Second
	// noiseLastsFor is how long an odd reply to a made-up name explains the same reply to a real one.
	noiseLastsFor = 24 * time.Hour
)

// Grace is how long old evidence bridges a renewal that fails, under a policy.
func Grace(p *policy.Policy) time.Duration { return min(MaxGrace, p.ProbeInterval) }
