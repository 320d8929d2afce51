package lease

import (
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/mint"
)

// Holder joins the keeper to the generator: it is an agent with no I/O. The driver and the replay
// of traces both go through it, from one goroutine.
type Holder struct {
	keeper    keeper
	Generator *mint.Generator
}

// NewHolder makes a holder with no lease. The seed spreads the timing of its requests.
func NewHolder(terms Terms, seed uint64) *Holder {
	return &Holder{keeper: newKeeper(terms, seed), Generator: new(mint.Generator)}
}

// Poll gives the request that is due, or nil. It calls draw if that needs a new token.
func (h *Holder) Poll(now clock.Now, draw Draw) *Request {
	if !h.keeper.isDue(now) {
		return nil
	}
	request := h.keeper.send(now, draw)
	h.apply(Effect{})
	return request
}

// OnReply takes a reply, and says what it changed.
func (h *Holder) OnReply(now clock.Now, request *Request, reply Reply) Effect {
	effect := h.keeper.onReply(now, request, reply)
	h.apply(effect)
	return effect
}

// Stop ends minting, and starts to hand back the lease.
func (h *Holder) Stop(now clock.Now) {
	// The cluster grants the ticks after the last one used again at once, so that must be final.
	h.Generator.Finish()
	h.keeper.stop(now, h.Generator.LastUsed())
	h.apply(Effect{})
}

// WakeAt says when a request is next due, unless the holder has stopped.
func (h *Holder) WakeAt() (at clock.Mono, running bool) { return h.keeper.wakeAt() }

// TTL gives the lease's TTL, or a guess before the first.
func (h *Holder) TTL() time.Duration { return h.keeper.ttl }

// Attempts says how many requests were made since the last success.
func (h *Holder) Attempts() int { return h.keeper.schedule.attempts }

func (h *Holder) apply(effect Effect) {
	switch effect.Action {
	case Install:
		h.Generator.Install(&effect.Lease, effect.Deadline)
	case Extend:
		h.Generator.Extend(effect.Lease.NotAfter, effect.Deadline)
	case Adopt:
		h.Generator.Adopt(&effect.Lease, effect.Deadline)
	case Lose:
		h.Generator.Seal()
	}
	if _, running := h.WakeAt(); !running {
		h.Generator.Finish()
	}
}
