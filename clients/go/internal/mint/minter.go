package mint

import (
	"runtime"
	"sync/atomic"
	"time"

	"flakelease/internal/clock"
)

const (
	// A shortcut lasts for this many milliseconds of the wall clock.
	shortcutMs = 100
	// There is no shortcut unless the deadline is at least this far off.
	shortcutMargin = time.Second

	// A wait gives up when the clock has not moved for this long.
	stallLimit = 100 * time.Millisecond
	// A long wait is broken up, since the clock may step forward again, or the agent shut down.
	longestSleep = 10 * time.Millisecond
	// A sleep can last a millisecond too long, and would then miss a whole tick. So one goroutine
	// stays awake for the end of a wait, and the others sleep in short steps.
	longestSpin   = 2 * time.Millisecond
	shortestSleep = 100 * time.Microsecond
)

// DefaultBackwardStep is the largest step of the clock that is waited out, unless another is set.
const DefaultBackwardStep = 10 * time.Millisecond

// Minter gives a Generator a clock, and waits out short delays.
//
// Of the two clocks, a mint needs the monotonic one only for the deadline. So where the system's wall
// clock can be read alone, a mint that has found the deadline far off opens a shortcut. For the next
// 100 ms of the wall clock, mints make every other check, and take the deadline as met. To pass it
// unseen, the wall clock would have to step back by most of a second or more, into those very
// 100 ms, with no call and no look at the status meanwhile. Uniqueness does not rest on the deadline.
type Minter struct {
	Generator *Generator
	// Now reads the agent's clocks.
	Now             func() clock.Now
	takesShortcuts  bool
	hasWorkers      bool
	maxBackwardStep time.Duration
	isSpinning      atomic.Bool
}

// NewMinter makes a minter that reads source, or the system's clocks if that is nil. An agent for
// counters only has no workers.
func NewMinter(g *Generator, source clock.Source, maxBackwardStep time.Duration, hasWorkers bool) *Minter {
	m := &Minter{Generator: g, Now: clock.System, takesShortcuts: source == nil && clock.HasCheapWall, hasWorkers: hasWorkers,
		maxBackwardStep: maxBackwardStep}
	if source != nil {
		m.Now = func() clock.Now { return clock.Read(source) }
	}
	return m
}

// Try mints up to want IDs of one tick, and never waits. Want is at least 1.
func (m *Minter) Try(want uint64) (*Window, Run, Halt) {
	w := m.Generator.Current()
	if w == nil {
		return m.tryWithBothClocks(want)
	}
	from := clock.Wall(w.shortcut.Load())
	if from == 0 {
		return m.tryWithBothClocks(want)
	}
	seen := w.Load()
	var run Run
	switch wall := clock.SystemWall(); {
	case wall-from >= shortcutMs:
	case w.isInTick(seen, wall):
		// This needs no check, since a cursor is only ever in a tick that passed them all.
		run = w.continueTick(seen, want)
	default:
		run, _ = w.Plan(seen, clock.Now{Wall: wall}, want)
	}
	if run.Len > 0 && !w.Commit(seen, run) {
		run = w.claimWithin(run, want)
	}
	if run.Len == 0 {
		return m.tryWithBothClocks(want)
	}
	return w, run, Halt{}
}

func (m *Minter) tryWithBothClocks(want uint64) (*Window, Run, Halt) {
	var now clock.Now
	w, run, halt := m.Generator.Claim(want, func() clock.Now {
		now = m.Now()
		return now
	})
	if halt.Cause == NoLease && !m.hasWorkers {
		halt.Cause = NoWorker
	}
	if w != nil && m.takesShortcuts {
		if halt.Cause != None || w.Deadline().Since(now.Mono) < shortcutMargin {
			now.Wall = 0
		}
		if w.shortcut.Load() != uint64(now.Wall) {
			w.shortcut.Store(uint64(now.Wall))
		}
	}
	return w, run, halt
}

// Wait is like Try, but waits out a used-up tick or a small backward step. It gives up when done,
// which may be nil, is closed.
func (m *Minter) Wait(want uint64, done <-chan struct{}) (*Window, Run, Halt) {
	// The cursor that is in the way, and the real time at which to give up on it.
	var blocked Cursor
	var since, giveUp clock.Mono
	for {
		// Taken before the attempt, so that a goroutine that was merely slow tries once more.
		started := clock.SystemMono()
		w, run, halt := m.Try(want)
		if !m.IsDelay(halt) {
			return w, run, halt
		}
		select {
		case <-done:
			return w, run, halt
		default:
		}
		if cursor := w.Load(); giveUp == 0 || cursor != blocked {
			// Other goroutines are minting, so the clock does move.
			longest := min(halt.Delay, clock.Forever/4) + w.Layout.TickLength()
			blocked, since = cursor, clock.SystemMono()
			giveUp = since.Add(2*longest + stallLimit)
		} else if started > giveUp {
			return w, run, halt
		}
		m.pause(halt.Delay, started.Since(since) < w.Layout.TickLength()+longestSpin)
	}
}

// pause lets up to delay pass. It spins only while the clock may be expected to move.
func (m *Minter) pause(delay time.Duration, maySpin bool) {
	if delay > longestSpin || !maySpin || !m.isSpinning.CompareAndSwap(false, true) {
		time.Sleep(clock.Clamp(delay-longestSpin, shortestSleep, longestSleep))
		return
	}
	defer m.isSpinning.Store(false)
	wall, limit := m.Now().Wall, clock.SystemMono().Add(shortestSleep)
	for m.Now().Wall == wall && clock.SystemMono() < limit {
		runtime.Gosched()
	}
}

// IsDelay says whether halt is something to wait out.
func (m *Minter) IsDelay(halt Halt) bool {
	return halt.Cause == TickUsedUp || halt.Cause == ClockBehind && halt.Delay <= m.maxBackwardStep
}

// Halt says why a call that waits would fail now, if it would. An agent for counters only has no
// halt until it is shut down.
func (m *Minter) Halt() Halt {
	// The agent's own goroutine comes here every 100 ms, so a shortcut cannot outlive an idle spell.
	if w := m.Generator.Current(); w != nil {
		w.shortcut.Store(0)
	}
	halt := m.Generator.Check(m.Now)
	if m.IsDelay(halt) || halt.Cause == NoLease && !m.hasWorkers {
		return Halt{}
	}
	return halt
}
