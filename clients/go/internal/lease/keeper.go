// Package lease decides when to acquire, renew and release. It is pure: time, tokens and replies go
// in, and requests and effects on the generator come out. Start reading at the keeper.
//
// The keeper never waits for a reply. A request that stays unanswered for a while is followed by
// another, and whichever answer comes first counts. So replies may be lost, late, repeated or out
// of order, and each is applied only to the token and the epoch that it is about.
//
// Copies of an agent, as from a VM snapshot, can share a request that was under way, and the
// cluster answers them all. So a reply is used only up to one TTL past the time at which its token
// was drawn. To go further an agent needs a new token, which only one copy can get accepted.
package lease

import (
	"cmp"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/layout"
)

const (
	// ReleaseLimit is how long a release is tried for. It covers a change of leader, and a lease
	// that is not released just lapses.
	ReleaseLimit = 3 * time.Second
	// assumedTTL paces the retries until the cluster has named a TTL.
	assumedTTL = 3 * time.Second
	// Each unusable lease costs the cluster two writes, and is unlikely to be the last.
	unusablePause = 5 * time.Second
	// A window that is cut short by this much, or by a tenth of the TTL, is renewed at once.
	realCut = time.Second
)

type phase uint8

const (
	// In acquiring, the first attempt draws the token. A retry may be answered with that attempt's
	// lease, so the deadline counts from then.
	acquiring phase = iota
	holding
	// In abandoning, the agent has stopped with an acquisition under way, whose lease must be handed
	// back if it comes.
	abandoning
	releasing
	stopped
)

type keeper struct {
	terms Terms
	// layout is the first lease's. IDs of another layout could collide with those already minted.
	layout   *layout.Layout
	ttl      time.Duration
	record   record
	stopping bool
	schedule schedule

	phase  phase
	tokens tokens
	// ceiling is the one that the generator has, while holding.
	ceiling clock.Wall
	// until ends abandoning and releasing.
	until    clock.Mono
	lastUsed *clock.Wall
}

func newKeeper(terms Terms, seed uint64) keeper {
	return keeper{terms: terms, ttl: cmp.Or(terms.TTL, assumedTTL), schedule: schedule{seed: seed}}
}

// wakeAt says when a request is next due, unless the keeper has stopped.
func (k *keeper) wakeAt() (at clock.Mono, running bool) {
	switch k.phase {
	case acquiring, holding:
		return k.schedule.due, true
	case abandoning:
		return k.until, true
	case releasing:
		return min(k.until, k.schedule.due), true
	}
	return 0, false
}

// isDue says whether to call send.
func (k *keeper) isDue(now clock.Now) bool {
	// A wall clock that steps forward reaches the ceiling before the timer expects it to.
	ceilingIsNear := k.phase == holding && k.ceiling.Since(now.Wall) < k.ttl/3 &&
		k.schedule.isIdle(now.Mono, k.ttl)
	at, running := k.wakeAt()
	return ceilingIsNear || running && now.Mono >= at
}

// send gives the next request, or nil. Making one early is harmless. If it needs a new token and
// draw gives none, the keeper tries again after a pause.
func (k *keeper) send(now clock.Now, draw Draw) *Request {
	request := &Request{Sent: now}
	switch {
	case k.phase == acquiring:
		if k.tokens.present.token == "" {
			k.tokens.present = drawn{draw(), now}
		}
		if k.tokens.present.token == "" {
			return k.retryLater(now)
		}
		request.Call, request.Terms, request.Evidence = Acquire, k.terms, k.record.evidence()
	case k.phase == holding:
		// A renewal with no new token would succeed for every copy of this agent.
		if !k.tokens.prepare(now, draw) {
			return k.retryLater(now)
		}
		request.Call, request.Epoch, request.Evidence = Renew, k.record.lease.Epoch, k.record.evidence()
	case k.phase != stopped && now.Mono >= k.until:
		k.startOver(now.Mono.Add(unusablePause))
		return nil
	case k.phase == releasing:
		request.Call, request.Epoch, request.LastUsed = Release, k.record.lease.Epoch, k.lastUsed
	default:
		return nil
	}
	request.Token, request.NextToken = k.tokens.pair()
	k.schedule.sent(now.Mono, k.ttl)
	return request
}

// stop hands back the lease. The generator is sealed, and lastUsed is what that found.
func (k *keeper) stop(now clock.Now, lastUsed *clock.Wall) {
	k.stopping = true
	switch {
	case k.phase == holding:
		k.release(now, lastUsed)
	case k.phase == acquiring && k.tokens.present.token != "" && k.schedule.isAwaiting():
		k.phase, k.until = abandoning, now.Mono.Add(k.schedule.replyWait(k.ttl))
	case k.phase == acquiring:
		k.phase = stopped
	}
}

// startOver moves on from a lease: to a new acquisition at due, or to the end.
func (k *keeper) startOver(due clock.Mono) {
	k.phase, k.tokens = acquiring, tokens{}
	if k.stopping {
		k.phase = stopped
	}
	k.schedule.restart(due)
}

// retryLater counts an attempt that had no token to send as one that failed.
func (k *keeper) retryLater(now clock.Now) *Request {
	k.schedule.sent(now.Mono, k.ttl)
	k.schedule.failed(now.Mono, k.ttl, clock.Forever)
	return nil
}

// release starts to hand back the lease in the record.
func (k *keeper) release(now clock.Now, lastUsed *clock.Wall) {
	k.record.dropClaim()
	k.tokens.next.mode = offer
	k.phase, k.lastUsed, k.until = releasing, lastUsed, now.Mono.Add(ReleaseLimit)
	k.schedule.restart(now.Mono)
}
