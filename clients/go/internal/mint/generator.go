// Package mint makes IDs inside the window of a lease, from any number of goroutines, with no
// lock. Only the Minter and the shortcut read a clock, and nothing here knows where a lease comes
// from.
//
// Why an ID cannot repeat:
//   - No other lease covers these workers in these ticks, and every mint checks its tick against
//     the floor and the acknowledged ceiling. It does so itself, since the goroutine that keeps
//     the lease may not get to run.
//   - Within a lease, each mint moves one cursor strictly upwards, by compare-and-swap.
//   - Sealing swaps that cursor for a value that no mint accepts. A goroutine that was paused
//     half-way fails its swap, so the tick that sealing found is the last for good.
//   - Each lease has a cursor of its own, so a paused goroutine cannot take a later lease's for it.
//
// An adoption keeps the window and its cursor, so no mint notices it. It writes the new epoch
// before it raises the ceiling, and a mint reads the epoch after it has taken its ID. So an ID
// beyond the old ceiling never carries the old epoch.
package mint

import (
	"slices"
	"sync"
	"sync/atomic"

	"flakelease/internal/clock"
	"flakelease/internal/wire"
)

// Generator holds one agent's leases, one after another. Any goroutine may mint, check and
// Finish. Only one at a time may change the lease in other ways.
type Generator struct {
	current atomic.Pointer[Window]
	// finished is set once no lease will follow.
	finished atomic.Bool
	// mu orders installing, sealing and reading what sealing found. No mint takes it.
	mu sync.Mutex
}

// Current gives the latest lease, or nil before the first.
func (g *Generator) Current() *Window { return g.current.Load() }

// Claim mints up to want IDs of one tick, with every check. It gives the window that they are from.
func (g *Generator) Claim(want uint64, readClock func() clock.Now) (*Window, Run, Halt) {
	w := g.Current()
	if w == nil {
		return nil, Run{}, g.Explain(Halt{Cause: NoLease})
	}
	run, halt := w.claim(want, readClock)
	return w, run, g.Explain(halt)
}

// Check says why Claim would fail now, if it would. It mints nothing.
func (g *Generator) Check(readClock func() clock.Now) Halt {
	w := g.Current()
	if w == nil {
		return g.Explain(Halt{Cause: NoLease})
	}
	seen := w.Load()
	_, halt := w.Plan(seen, readClock(), 1)
	return g.Explain(halt)
}

// Explain gives halt, or ShutDown if it is for want of a lease and none will follow.
func (g *Generator) Explain(halt Halt) Halt {
	if (halt.Cause == NoLease || halt.Cause == LeaseLost) && g.finished.Load() {
		return Halt{Cause: ShutDown}
	}
	return halt
}

// Install replaces the lease. The keeper has checked its workers and its layout. After Finish, the
// new lease is sealed before any mint can see it.
func (g *Generator) Install(lease *wire.Lease, deadline clock.Mono) {
	l := lease.Layout
	w := &Window{
		// Both edges are rounded inwards: a tick that is only partly ours is not ours.
		floor:      l.RoundUp(lease.NotBefore),
		origin:     l.Origin(),
		end:        l.End(),
		tickMs:     uint64(l.TickLength().Milliseconds()),
		firstEpoch: lease.Epoch,
		Space:      newSpace(l, lease.Workers),
	}
	w.cursor.Store(uint64(unused))
	w.epoch.Store(lease.Epoch)
	w.ceiling.Store(uint64(l.RoundDown(lease.NotAfter)))
	w.deadline.Store(uint64(deadline))
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.finished.Load() {
		w.seal()
	}
	if old := g.Current(); old != nil {
		old.seal()
		w.above = old.above
		if last, used := old.lastTick(); used {
			w.above = last + 1
		}
	}
	g.current.Store(w)
}

// Extend raises the limits of the installed lease.
func (g *Generator) Extend(notAfter clock.Wall, deadline clock.Mono) {
	w := g.Current()
	w.ceiling.Store(uint64(max(w.ceilingTick(), w.Layout.RoundDown(notAfter))))
	w.deadline.Store(uint64(max(w.Deadline(), deadline)))
}

// Adopt carries the installed lease on as lease, which has the same workers, layout and floor.
func (g *Generator) Adopt(lease *wire.Lease, deadline clock.Mono) {
	w := g.Current()
	if lease.Epoch <= w.Epoch() || !slices.Equal(lease.Workers, w.Workers) {
		panic("flakelease: an adoption must keep the workers, and raise the epoch")
	}
	w.epoch.Store(lease.Epoch)
	g.Extend(lease.NotAfter, deadline)
}

// Seal ends minting under the present lease, for good.
func (g *Generator) Seal() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.Current(); w != nil {
		w.seal()
	}
}

// Finish seals, with no lease to follow.
func (g *Generator) Finish() {
	g.finished.Store(true)
	g.Seal()
}

// LastUsed gives the time in the last ID of the present lease, or nil if it has none. That is
// final only once the lease is sealed.
func (g *Generator) LastUsed() *clock.Wall {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.Current(); w != nil {
		if tick, used := w.lastTick(); used {
			at := w.Layout.TimeOf(tick)
			return &at
		}
	}
	return nil
}
