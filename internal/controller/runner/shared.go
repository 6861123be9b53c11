package runner

import (
	"context"
	"crypto/sha256"
	"maps"
	"sync"
	"time"
	"weak"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/controller/verify"
	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// audience names the backends that share the listings of a gateway.
type audience struct {
	url      string
	identity [sha256.Size]byte
	// namespace is set if the address policy objects to something there.
	namespace string
}

// sharedListings forgets a gateway once no backend refers to it.
type sharedListings struct {
	mutex      sync.Mutex
	byAudience map[audience]weak.Pointer[sharedListing]
}

func (s *sharedListings) of(key audience) *sharedListing {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if known := s.byAudience[key].Value(); known != nil {
		return known
	}
	if s.byAudience == nil {
		s.byAudience = map[audience]weak.Pointer[sharedListing]{}
	}
	maps.DeleteFunc(s.byAudience, func(_ audience, p weak.Pointer[sharedListing]) bool { return p.Value() == nil })
	shared := &sharedListing{turn: make(chan struct{}, 1)}
	s.byAudience[key] = weak.Make(shared)
	return shared
}

// gatewayListing is how one listing of a gateway ended.
type gatewayListing struct {
	startedAt time.Time
	served    map[string]rule.Likeness
	failure   *failure.Error
}

// sharedListing lists one gateway, one listing at a time.
type sharedListing struct {
	// turn is full while a backend reads or changes the other fields.
	turn chan struct{}
	last gatewayListing
	// timeout is what the last listing was allowed, and nextAt is when another may start.
	timeout time.Duration
	nextAt  time.Time
}

// get returns a listing that has started after a time. It calls list unless another backend has made one.
func (s *sharedListing) get(
	ctx context.Context, after time.Time, timeout time.Duration, list func() (map[string]rule.Likeness, error),
) gatewayListing {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return gatewayListing{}
	}
	wasHasty := s.last.failure != nil && s.timeout < timeout
	if s.last.startedAt.After(after) && !wasHasty {
		return s.last
	}
	// During the pause, the backends that a change of the whole fleet has woken gather for the same listing.
	select {
	case <-time.After(time.Until(s.nextAt)):
	case <-ctx.Done():
		return gatewayListing{}
	}
	listing := gatewayListing{startedAt: time.Now()}
	served, err := list()
	listing.served = served
	if err != nil {
		listing.failure = failure.From(err)
	}
	if ctx.Err() == nil {
		s.last, s.timeout = listing, timeout
		// A gateway with a long list gets longer pauses.
		s.nextAt = listing.startedAt.Add(verify.MinPause * time.Duration(1+len(served)/1000))
	}
	return listing
}
