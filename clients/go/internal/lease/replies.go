package lease

import (
	"fmt"

	"flakelease/internal/clock"
	"flakelease/internal/mint"
	"flakelease/internal/wire"
)

// onReply says what reply means for the generator.
func (k *keeper) onReply(now clock.Now, request *Request, reply Reply) Effect {
	if !k.isCurrent(request, reply) {
		return Effect{}
	}
	switch {
	case k.phase == abandoning && reply.Lease != nil:
		k.record = granted(reply)
		k.release(now, nil)
	case k.phase == abandoning:
		k.phase = stopped
	case reply.Failure != nil:
		return k.onFailure(now, request, reply.Failure)
	case k.phase == acquiring && reply.Lease != nil:
		return k.onGrant(now, request, reply)
	case k.phase == holding && reply.Lease != nil:
		return k.onRenewal(now, request, reply)
	case k.phase == releasing && reply.IsReleased():
		k.startOver(now.Mono.Add(unusablePause))
	}
	return Effect{}
}

// isCurrent says whether reply is about the present acquisition or lease.
func (k *keeper) isCurrent(request *Request, reply Reply) bool {
	ours := &k.record.lease
	switch k.phase {
	case acquiring, abandoning:
		return request.Call == Acquire && request.Token == k.tokens.present.token
	case holding:
		isOther := reply.Lease != nil && (reply.Lease.Epoch != ours.Epoch || reply.Lease.Layout != ours.Layout) &&
			!k.record.isAdoptedBy(reply)
		return request.Call == Renew && request.Epoch == ours.Epoch && k.tokens.matches(request) && !isOther
	case releasing:
		return request.Call == Release && request.Epoch == ours.Epoch && k.tokens.matches(request)
	}
	return false
}

func (k *keeper) onGrant(now clock.Now, request *Request, reply Reply) Effect {
	lease, drawnAt := reply.Lease, k.tokens.drawnAt()
	k.record, k.tokens.rotates = granted(reply), rotates(reply)
	if reason := k.faultOf(lease); reason != "" {
		k.release(now, nil)
		return Effect{Action: Reject, Reason: reason}
	}
	k.layout, k.ttl = &lease.Layout, lease.TTL()
	k.phase, k.ceiling = holding, k.usableCeiling(now, drawnAt, lease)
	k.schedule.succeeded(now.Mono, request.Sent.Mono, drawnAt.Mono, k.ttl)
	if k.isCutShort(now, lease) {
		k.schedule.restart(now.Mono)
	}
	return k.effect(Install, lease, drawnAt.Mono)
}

func (k *keeper) onRenewal(now clock.Now, request *Request, reply Reply) Effect {
	lease, action := reply.Lease, Extend
	if k.record.isAdoptedBy(reply) {
		k.record, k.ttl, action = granted(reply), lease.TTL(), Adopt
	} else {
		k.record.renewed(reply)
	}

	// With no rotation there is never a newer token, so the reply cannot be held to its age.
	usable := lease.NotAfter
	if request.OffersToken() || rotates(reply) {
		usable = k.usableCeiling(now, k.tokens.drawnAt(), lease)
	}
	k.ceiling = max(k.ceiling, usable)
	k.tokens.renewed(request.OffersToken(), rotates(reply))

	k.schedule.succeeded(now.Mono, request.Sent.Mono, request.Sent.Mono, k.ttl)
	if k.tokens.isRotating() {
		// The pair is still to be confirmed. The pause is for a node that refuses it again.
		k.schedule.restart(now.Mono.Add(k.schedule.replyWait(k.ttl)))
	} else if k.isCutShort(now, lease) {
		k.schedule.restart(now.Mono)
	}
	return k.effect(action, lease, request.Sent.Mono)
}

func (k *keeper) onFailure(now clock.Now, request *Request, failure *wire.Failure) Effect {
	awaited := k.schedule.awaits(request.Sent.Mono)
	// Deleting a pool ends its leases.
	isClosed := failure.Has(wire.LeaseClosed, wire.UnknownPool)
	switch k.phase {
	case holding:
		isAnothers := k.tokens.refused(request.OffersToken(), failure.Code, now.Wall >= k.ceiling)
		if isAnothers {
			k.record.dropClaim()
		}
		// There is no release: a copy of this agent may be minting under the lease.
		if isAnothers || isClosed {
			k.startOver(now.Mono)
			return Effect{Action: Lose, IsToClone: isAnothers}
		}
	case releasing:
		if k.tokens.refused(request.OffersToken(), failure.Code, false) || isClosed {
			k.startOver(now.Mono.Add(unusablePause))
			return Effect{}
		}
	case acquiring:
		// The token's lease was closed, or a copy of this agent has rotated the token away.
		if awaited && failure.Has(wire.LeaseClosed) {
			k.tokens = tokens{}
		}
	}
	if awaited {
		retryAfter, known := failure.RetryAfter()
		if !known {
			retryAfter = clock.Forever
		}
		k.schedule.failed(now.Mono, k.ttl, retryAfter)
	}
	return Effect{}
}

// rotates says whether to rotate the token after this answer.
func rotates(reply Reply) bool { return reply.Stamp != "" }

// usableCeiling says how much of lease may be used, in a reply to a token drawn at drawnAt.
func (k *keeper) usableCeiling(now, drawnAt clock.Now, lease *wire.Lease) clock.Wall {
	limit := drawnAt.Wall.Add(k.ttl)
	switch {
	case limit >= lease.NotAfter:
		return lease.NotAfter
	case limit.Since(now.Wall) < k.ttl/10:
		// The agent would start to mint, only to halt before the next renewal is answered.
		return lease.NotBefore
	}
	return limit
}

// isCutShort says whether a renewal now would give the agent much more of lease than it has.
func (k *keeper) isCutShort(now clock.Now, lease *wire.Lease) bool {
	gain := min(lease.NotAfter, now.Wall.Add(k.ttl)).Since(k.ceiling)
	return gain >= min(realCut, k.ttl/10)
}

// faultOf says why lease cannot be used, or nothing if it can.
func (k *keeper) faultOf(lease *wire.Lease) string {
	switch {
	case k.layout != nil && *k.layout != lease.Layout:
		return fmt.Sprintf("the pool's layout changed from %v to %v, and the IDs of the two could "+
			"collide; restart this service if the change is meant", k.layout, lease.Layout)
	case !mint.Fits(lease.Layout, lease.Workers):
		return "its workers are missing, out of order or outside its layout"
	case lease.TTLMs == 0 || lease.NotAfter < lease.NotBefore:
		return "its TTL is zero, or its window ends before it starts"
	}
	return ""
}

// effect gives the generator lease up to the keeper's ceiling, and for one TTL after from.
func (k *keeper) effect(action Action, lease *wire.Lease, from clock.Mono) Effect {
	usable := *lease
	usable.NotAfter = k.ceiling
	return Effect{Action: action, Lease: usable, Deadline: from.Add(k.ttl)}
}
