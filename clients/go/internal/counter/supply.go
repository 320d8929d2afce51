package counter

import (
	"cmp"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/wire"
)

// The first pause after a failure is the longest, halved this many times.
const (
	pauseDoublings = 6
	firstPause     = retryWithin >> pauseDoublings
)

// retry says when a request that got no answer is made again.
type retry struct {
	due clock.Mono
	// latest is the serial of the latest request.
	latest   uint64
	attempts uint64
}

func (r *retry) sent(now clock.Mono, serial uint64) {
	wait := retryWithin
	// After four tries, assume an overloaded cluster and not hung nodes.
	if r.attempts >= 4 {
		wait *= 2
	}
	*r = retry{now.Add(wait), serial, r.attempts + 1}
}

func (r *retry) failed(now clock.Mono, serial uint64) {
	if serial == r.latest {
		r.due = now.Add(firstPause << min(clock.Excess(r.attempts, 1), pauseDoublings))
	}
}

func (r *retry) answered(nextDue clock.Mono) { r.due, r.attempts = nextDue, 0 }

func (r *retry) isUnderWay() bool { return r.attempts > 0 }

// Supply decides when one counter needs a segment, and of what size.
//
// It asks when it holds less than the reserve plus what callers are waiting for, and then for a
// fifth of the reserve more. A counter that nobody uses asks for nothing, and neither does one that
// was refused, until it is used again.
type Supply struct {
	Outlook   Outlook
	stock     *Stock
	meter     meter
	maxPerDay uint64
	retry     retry
	// highest is the highest value that was ever put in the stock.
	highest *uint64
	// added is how many were put there, less those that were dropped.
	added uint64
	// If isAtRest, takenAtRest values had been taken when the reserve was last topped up, or refused.
	isAtRest    bool
	takenAtRest uint64
	// Nothing is fetched ahead before aheadDue, since the cluster has little or nothing to give.
	aheadDue clock.Mono
	// These are the demand's calls when the latest request was made, and when it was last seen.
	callsAtRequest, calls uint64
	// takenAtRequest is how many values had been taken when the latest request was made.
	takenAtRequest uint64
}

// HasHadValues says whether a segment has ever come.
func (s *Supply) HasHadValues() bool { return s.highest != nil }

// Due says when a request that is needed now may be made.
func (s *Supply) Due() clock.Mono { return s.retry.due }

// poll gives the request to make now as number serial, if one is due.
func (s *Supply) poll(
	now clock.Mono, serial uint64, readDemand func() Demand, reserveSpan time.Duration,
) (request wire.TakeSegment, isDue bool) {
	// In this order, since a caller withdraws its demand before it takes its values.
	held := s.stock.Held()
	demand := readDemand()
	taken := clock.Excess(s.added, held)
	reserve := s.meter.reserve(now, taken, reserveSpan, s.maxPerDay)
	s.calls = demand.Calls
	isAwaited := held < demand.Values || held == 0 && demand.Calls > s.Outlook.AnsweredCalls
	runsLow := held < reserve && !(s.isAtRest && s.takenAtRest == taken) && now >= s.aheadDue
	// A request is repeated until it is answered, or callers would not learn that an outage ended.
	if now < s.retry.due || !(isAwaited || runsLow || s.retry.isUnderWay()) {
		return request, false
	}
	s.retry.sent(now, serial)
	s.callsAtRequest, s.takenAtRequest = demand.Calls, taken
	if !s.Outlook.isSilent {
		s.Outlook.isSilent, s.Outlook.silentSince = true, now
	}
	wanted := clock.Excess(clock.Sum(demand.Values, reserve+(reserve+4)/5), held)
	request = wire.TakeSegment{Count: min(max(wanted, 1), wire.MaxSegment), After: s.highest}
	if short := clock.Excess(demand.Values, held); demand.IsOneCall && short > 1 {
		request.Needed = short
	}
	return request, true
}

// risesTo says whether segment lies above every earlier one. One that was overtaken is only a gap.
func (s *Supply) risesTo(segment wire.Segment) bool {
	return s.highest == nil || *s.highest < segment.First
}

func (s *Supply) onSegment(now clock.Mono, asked wire.TakeSegment, segment wire.Segment) {
	wasCutShort, highest := segment.Count < asked.Count, segment.First+segment.Count-1
	s.Outlook = Outlook{AnsweredCalls: s.calls, WasCutShort: wasCutShort}
	s.maxPerDay = cmp.Or(segment.MaxPerDay, s.maxPerDay)
	s.stock.Add(segment.First, segment.Count)
	s.highest, s.added = &highest, s.added+segment.Count
	// After a burst the reserve goes on growing with time, which is no reason to fetch more.
	s.isAtRest, s.takenAtRest = !wasCutShort && segment.Count < wire.MaxSegment, s.takenAtRequest
	if wasCutShort {
		s.holdOff(now, 0)
	} else {
		s.retry.answered(now)
	}
}

func (s *Supply) onFailure(now clock.Mono, serial uint64, failure *wire.Failure) {
	if !s.retry.isUnderWay() {
		return
	}
	s.Outlook.Failure = failure
	if !failure.IsVerdict() {
		s.retry.failed(now, serial)
		return
	}
	s.Outlook.AnsweredCalls, s.Outlook.isSilent = s.callsAtRequest, false
	retryAfter, known := failure.RetryAfter()
	if !known {
		s.isAtRest, s.takenAtRest = true, s.takenAtRequest
	}
	s.holdOff(now, retryAfter)
}

// dropSegments gives up the values in hand, and any that are on their way.
func (s *Supply) dropSegments(now clock.Mono) {
	held := s.stock.Held()
	taken := clock.Excess(s.added, held)
	s.stock.Clear()
	s.added, s.meter = taken, newMeter(now, taken)
	s.isAtRest = s.isAtRest && held == 0
	s.Outlook.isSilent = false
	s.retry.answered(now)
}

// holdOff is for a cluster that has no more for now. A waiting caller may ask again soon, and the
// reserve later.
func (s *Supply) holdOff(now clock.Mono, retryAfter time.Duration) {
	s.retry.answered(now.Add(clock.Clamp(retryAfter, firstPause, retryWithin)))
	s.aheadDue = now.Add(clock.Clamp(retryAfter, retryWithin, contactEvery))
}
