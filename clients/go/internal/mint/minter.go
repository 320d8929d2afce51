package mint

import (
	"runtime"
	"sync/atomic"
	"time"

	"flakelease/internal/clock"
)

const (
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
	if w, run := m.Generator.ByShortcut(want); run.Len > 0 {
		return w, run, Halt{}
	}
	var now clock.Now
	w, run, halt := m.Generator.Claim(want, func() clock.Now {
		now = m.Now()
		return now
	})
	switch {
	case halt.Cause == NoLease && !m.hasWorkers:
		halt.Cause = NoWorker
	case halt.Cause == None && m.takesShortcuts:
		w.openShortcut(now)
	default:
		w.closeShortcut()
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
	m.Generator.Current().closeShortcut()
	halt := m.Generator.Check(m.Now)
	if m.IsDelay(halt) || halt.Cause == NoLease && !m.hasWorkers {
		return Halt{}
	}
	return halt
}
