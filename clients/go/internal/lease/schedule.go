package lease

import (
	"math"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/mint"
)

const (
	// A cluster hears each agent's evidence at least this often, whatever the TTL.
	maxRenewalInterval = 20 * time.Second
	firstBackoff       = 10 * time.Millisecond
	// The longest backoff is a tenth of the TTL, held between these.
	lowestBackoffCap, highestBackoffCap = 200 * time.Millisecond, time.Second
	// The first wait for an answer is a tenth of the TTL, held between these.
	shortestFirstWait, longestFirstWait = 50 * time.Millisecond, time.Second
	maxReplyWait                        = 2 * time.Second
	// After this many unanswered requests in a row, assume an overloaded cluster and not hung nodes.
	hungNodes = 4
)

// schedule says when the next request is due. No guarantee rests on it, since a request is safe at
// any time.
type schedule struct {
	seed          uint64
	due, lastSent clock.Mono
	// attempts counts the requests since the last success, and unanswered those since the last answer.
	attempts, unanswered int
	// roundTrip is how long the newest request that succeeded took, and measured is when it was made.
	roundTrip time.Duration
	measured  clock.Mono
}

// isAwaiting says whether the latest request is under way.
func (s *schedule) isAwaiting() bool { return s.unanswered > 0 }

// awaits says whether the request made at sent is the latest, and is still under way.
func (s *schedule) awaits(sent clock.Mono) bool { return s.isAwaiting() && sent == s.lastSent }

// isIdle says whether the last request succeeded, and was made a while ago.
func (s *schedule) isIdle(now clock.Mono, ttl time.Duration) bool {
	return s.attempts == 0 && now.Since(s.lastSent) >= s.replyWait(ttl)
}

// restart begins a new kind of request.
func (s *schedule) restart(due clock.Mono) {
	s.due, s.attempts, s.unanswered = due, 0, 0
}

func (s *schedule) sent(now clock.Mono, ttl time.Duration) {
	s.lastSent = now
	s.attempts, s.unanswered = min(s.attempts+1, math.MaxUint8), min(s.unanswered+1, math.MaxUint8)
	s.due = now.Add(s.replyWait(ttl) + s.backoff(now, ttl))
}

// failed takes a failure, after which the cluster asks for a pause of retryAfter. A release can free
// a worker sooner than the cluster foresees, so a long one does not stop the agent from asking.
func (s *schedule) failed(now clock.Mono, ttl, retryAfter time.Duration) {
	s.due = now.Add(min(s.backoff(now, ttl), max(retryAfter, firstBackoff)))
	s.unanswered = 0
}

// succeeded notes that the request made at sent has earned one ttl, counted from from.
func (s *schedule) succeeded(now, sent, from clock.Mono, ttl time.Duration) {
	// A retry that was overtaken must not start a second series of renewals beside the first.
	overtaken := sent < s.measured.Add(s.roundTrip)
	if sent >= s.measured {
		s.roundTrip, s.measured = now.Since(sent), sent
	}
	renewAt := from.Add(s.jitter(min(maxRenewalInterval, ttl/3), 5, from))
	if s.attempts == 0 {
		// A late answer must not undo what a newer one has earned.
		s.due = max(s.due, renewAt)
	} else if sent == s.lastSent || (renewAt > now && !overtaken) || !s.isAwaiting() {
		s.restart(renewAt)
	}
	// Otherwise the next renewal is under way. Following each late answer with another request
	// would keep a slow cluster slow.
}

// replyWait says how long to wait for an answer before asking again. At first it is short, so that
// several nodes that hang fit in the two thirds of the TTL that are left.
func (s *schedule) replyWait(ttl time.Duration) time.Duration {
	doubled := clock.Clamp(ttl/10, shortestFirstWait, longestFirstWait) << doublings(s.unanswered-hungNodes)
	return min(max(doubled, 2*min(s.roundTrip, maxReplyWait)), maxReplyWait)
}

func (s *schedule) backoff(now clock.Mono, ttl time.Duration) time.Duration {
	longest := clock.Clamp(ttl/10, lowestBackoffCap, highestBackoffCap)
	return s.jitter(min(firstBackoff<<doublings(s.attempts-1), longest), 2, now)
}

func doublings(count int) int { return min(max(count, 0), 8) }

// jitter gives span, less up to one part in parts, so that a fleet does not ask in step.
func (s *schedule) jitter(span, parts time.Duration, salt clock.Mono) time.Duration {
	share := time.Duration(mint.Scatter(s.seed^uint64(salt)) % 1024)
	return span - span/parts/1024*share
}
