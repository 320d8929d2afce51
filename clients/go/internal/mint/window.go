package mint

import (
	"math/bits"
	"sync/atomic"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/layout"
)

// Window is one lease, as the minting goroutines see it.
type Window struct {
	// The padding keeps the cursor, which every mint writes, off the lines that every mint reads.
	_      [128]byte
	cursor atomic.Uint64
	_      [120]byte

	// shortcut is the wall time at which the shortcut was opened, or zero.
	shortcut atomic.Uint64
	// These three only rise, so a goroutine that reads an old value errs on the safe side.
	epoch, ceiling, deadline atomic.Uint64

	floor layout.Tick
	// above is the tick after the last that was minted under earlier leases.
	above layout.Tick
	// These repeat the layout, in the form that a mint needs.
	origin, end clock.Wall
	tickMs      uint64
	// firstEpoch is the epoch of the grant. An adoption leaves it alone.
	firstEpoch uint64
	Space
	// sealedAt is the cursor that sealing found.
	sealedAt Cursor
}

// Load gives the cursor. A mint is Load, a reading of the clock, Plan and Commit, in that order.
func (w *Window) Load() Cursor { return Cursor(w.cursor.Load()) }

// Commit takes run, unless the cursor has moved on from seen.
func (w *Window) Commit(seen Cursor, run Run) bool {
	return w.cursor.CompareAndSwap(uint64(seen), uint64(run.last()))
}

// claim mints up to want IDs of one tick.
//
// The clock is read after the cursor is loaded. The other way round, a goroutine that had merely
// been overtaken would conclude that the clock had stepped back.
func (w *Window) claim(want uint64, readClock func() clock.Now) (Run, Halt) {
	for {
		seen := w.Load()
		run, halt := w.Plan(seen, readClock(), want)
		if halt.Cause != None || w.Commit(seen, run) {
			return run, halt
		}
		if run = w.claimWithin(run, want); run.Len > 0 {
			return run, Halt{}
		}
	}
}

// claimWithin takes up to want positions in the tick of a planned run that another goroutine has
// taken first. Reading the clock again would give that goroutine time to win again.
func (w *Window) claimWithin(planned Run, want uint64) Run {
	tick, _ := w.tickOf(planned.First)
	for {
		seen := w.Load()
		// The special cursors fail this test too: their top bit lies above every tick.
		if last, _ := w.tickOf(seen); last != tick {
			return Run{}
		}
		if run := w.continueTick(seen, want); run.Len == 0 || w.Commit(seen, run) {
			return run
		}
	}
}

// Plan says what may be minted after seen at now. It changes nothing.
func (w *Window) Plan(seen Cursor, now clock.Now, want uint64) (Run, Halt) {
	if seen == sealed {
		return Run{}, Halt{Cause: LeaseLost}
	}
	if now.Mono >= w.Deadline() {
		return Run{}, Halt{Cause: LeaseExpired}
	}
	last, used := w.tickOf(seen)
	floor := max(w.floor, w.above)
	switch {
	case now.Wall < w.origin && used:
		return Run{}, w.until(last, ClockBehind, now)
	case now.Wall < w.origin:
		return Run{}, w.until(floor, ClockBehind, now)
	case now.Wall >= w.end && w.ceilingTick() == w.Layout.EndTick():
		return Run{}, Halt{Cause: LayoutExhausted}
	case now.Wall >= w.end:
		// The cluster's time is nowhere near the end, so this clock is wrong.
		return Run{}, Halt{Cause: LeaseExpired}
	}

	tick := layout.Tick(now.Wall - w.origin)
	if w.tickMs != 1 {
		tick /= layout.Tick(w.tickMs)
	}
	switch {
	case tick >= w.ceilingTick():
		return Run{}, Halt{Cause: LeaseExpired}
	case used && tick < last:
		return Run{}, w.until(last, ClockBehind, now)
	case tick+1 == floor:
		// A lease can begin in the very tick in which the one before it ended.
		return Run{}, w.until(floor, TickUsedUp, now)
	case tick < floor:
		return Run{}, w.until(floor, ClockBehind, now)
	case used && tick == last:
		if run := w.continueTick(seen, want); run.Len > 0 {
			return run, Halt{}
		}
		return Run{}, w.until(tick+1, TickUsedUp, now)
	}
	random := Scatter(uint64(tick) ^ bits.RotateLeft64(w.firstEpoch, -20))
	return w.startTick(seen, tick, want, random), Halt{}
}

// until gives a halt that lasts until tick starts.
func (w *Window) until(tick layout.Tick, cause Cause, now clock.Now) Halt {
	return Halt{cause, w.Layout.TimeOf(tick).Since(now.Wall)}
}

// Epoch gives the epoch of every ID that was taken before this call.
func (w *Window) Epoch() uint64 { return w.epoch.Load() }

// Deadline gives the monotonic time at which minting ends, unless the lease is renewed.
func (w *Window) Deadline() clock.Mono { return clock.Mono(w.deadline.Load()) }

func (w *Window) ceilingTick() layout.Tick { return layout.Tick(w.ceiling.Load()) }

// TimeLeft says how long minting can go on with no renewal.
func (w *Window) TimeLeft(now clock.Now) time.Duration {
	return min(w.Layout.TimeOf(w.ceilingTick()).Since(now.Wall), w.Deadline().Since(now.Mono))
}

// IsSealed says whether minting under this lease has ended for good.
func (w *Window) IsSealed() bool { return w.Load() == sealed }

func (w *Window) seal() {
	if found := Cursor(w.cursor.Swap(uint64(sealed))); found != sealed {
		w.sealedAt = found
	}
}

func (w *Window) lastTick() (tick layout.Tick, used bool) {
	if cursor := w.Load(); cursor != sealed {
		return w.tickOf(cursor)
	}
	return w.tickOf(w.sealedAt)
}
