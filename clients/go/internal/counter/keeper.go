// Package counter keeps an agent's counters supplied, and hands out their values. It is pure: time
// and replies go in, and requests come out. Start reading at the Stock.
//
// A segment is the agent's for good, whatever becomes of the cluster, so replies may be lost, late,
// repeated or out of order. Only a copy of the agent can repeat its values. So the keeper drops its
// segments whenever it may have been copied, along with the answers to all earlier requests.
package counter

import (
	"cmp"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/wire"
)

const (
	// retryWithin is how long to wait for an answer, and the longest pause after a failure.
	retryWithin = time.Second
	// A longer time than suspendAfter between two polls, by either clock, is taken for a suspend.
	suspendAfter = 2 * time.Second
	// The cluster hears the agent's evidence at least this often.
	contactEvery = 20 * time.Second
)

// Keeper keeps all of an agent's counters. Only one goroutine may use it.
type Keeper struct {
	Supplies map[string]*Supply
	reserve  time.Duration
	// stamp is the last segment's, or a later contact's.
	stamp wire.Stamp
	// contact says when to show it next. It is nil while there is no reason to call the cluster.
	contact    *retry
	hasPolled  bool
	lastPoll   clock.Now
	lastSerial uint64
	// Segments in answer to requests up to droppedThrough are not used.
	droppedThrough uint64
}

// NewKeeper makes a keeper whose values in hand should last for reserve. With zero, it fetches only
// what a caller waits for.
func NewKeeper(reserve time.Duration) *Keeper {
	return &Keeper{Supplies: map[string]*Supply{}, reserve: reserve}
}

// MakeContact calls the cluster at once, as an agent with no lease does to learn whether it is there.
func (k *Keeper) MakeContact() { k.contact = new(retry) }

// Open begins to keep a counter, unless the keeper does already.
func (k *Keeper) Open(now clock.Now, name string, stock *Stock) {
	if k.Supplies[name] == nil {
		k.Supplies[name] = &Supply{stock: stock, meter: newMeter(now.Mono, 0), aheadDue: now.Mono}
	}
}

// PollCounter gives the request for one open counter, or nil if none is due.
func (k *Keeper) PollCounter(now clock.Now, name string, readDemand func() Demand) *Request {
	k.noticeSuspend(now)
	take, isDue := k.Supplies[name].poll(now.Mono, k.lastSerial+1, readDemand, k.reserve)
	if !isDue {
		return nil
	}
	return k.request(name, take)
}

// PollContact gives the request that only shows evidence, or nil if none is due.
func (k *Keeper) PollContact(now clock.Now) *Request {
	k.noticeSuspend(now)
	if k.contact == nil || now.Mono < k.contact.due {
		return nil
	}
	k.contact.sent(now.Mono, k.lastSerial+1)
	return k.request("", wire.TakeSegment{})
}

// OnReply takes a reply, and says whether it added a segment to a stock.
func (k *Keeper) OnReply(now clock.Now, request *Request, reply Reply) (added bool) {
	k.noticeSuspend(now)
	if request.IsContact() {
		k.onContact(now, request, reply)
		return false
	}
	supply := k.Supplies[request.Name]
	if supply == nil {
		return false
	}
	if reply.Failure == nil {
		reply.Failure = faultOf(request.Take, reply.Segment)
	}
	if reply.Failure != nil {
		supply.onFailure(now.Mono, request.Serial, reply.Failure)
		return false
	}
	if request.Serial <= k.droppedThrough || !supply.risesTo(reply.Segment) {
		return false
	}
	supply.onSegment(now.Mono, request.Take, reply.Segment)
	k.heard(now, reply.Stamp)
	return true
}

func (k *Keeper) onContact(now clock.Now, request *Request, reply Reply) {
	switch {
	case reply.Failure != nil && k.contact != nil && k.contact.isUnderWay():
		k.contact.failed(now.Mono, request.Serial)
	// The stamp of a later segment must not be replaced before it has been shown.
	case reply.Failure == nil && request.Stamp == k.stamp:
		k.heard(now, reply.Stamp)
	}
}

// RefusedAsClone notes that the cluster has given the agent's lease to a copy of it.
func (k *Keeper) RefusedAsClone(now clock.Now) { k.dropSegments(now) }

// noticeSuspend looks for a snapshot, which is taken of a machine that stands still. Its copies
// resume from there, and their monotonic clocks may go on as if nothing had happened.
func (k *Keeper) noticeSuspend(now clock.Now) {
	gap := max(now.Mono.Since(k.lastPoll.Mono), now.Wall.Since(k.lastPoll.Wall))
	if k.hasPolled && gap > suspendAfter {
		k.dropSegments(now)
	}
	k.hasPolled, k.lastPoll = true, now
}

func (k *Keeper) dropSegments(now clock.Now) {
	k.droppedThrough = k.lastSerial
	for _, supply := range k.Supplies {
		supply.dropSegments(now.Mono)
	}
}

func (k *Keeper) heard(now clock.Now, stamp wire.Stamp) {
	k.stamp = cmp.Or(stamp, k.stamp)
	// The margin is for a late poll, and for a first try that is lost.
	k.contact = &retry{due: now.Mono.Add(contactEvery - contactEvery/10)}
}

func (k *Keeper) request(name string, take wire.TakeSegment) *Request {
	k.lastSerial++
	return &Request{Serial: k.lastSerial, Name: name, Take: take, Stamp: k.stamp}
}

// faultOf gives a failure if segment is not an answer to what was asked.
func faultOf(asked wire.TakeSegment, segment wire.Segment) *wire.Failure {
	fits := segment.Count > 0 && segment.Count <= asked.Count && clock.Sum(segment.First, segment.Count) <= 1<<63
	if fits && (asked.After == nil || *asked.After < segment.First) {
		return nil
	}
	return wire.Failf(wire.Unreachable, "the answer has %d values from %d, which is not what was asked "+
		"for; check that the endpoints are flakelease nodes", segment.Count, segment.First)
}
