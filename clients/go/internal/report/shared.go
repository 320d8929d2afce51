// Package report has what an agent's callers and its goroutines have in common: its status and counts.
package report

import (
	"log/slog"
	"sync/atomic"
	"time"

	"flakelease/internal/layout"
	"flakelease/internal/mint"
	"flakelease/internal/wire"
)

// HaltCauses are the causes that count as a halt.
var HaltCauses = [...]mint.Cause{
	mint.LeaseLost, mint.LeaseExpired, mint.ClockBehind, mint.TickUsedUp, mint.LayoutExhausted,
}

// Status is an agent's state at one moment. Workers is empty with no lease, and must not be changed.
type Status struct {
	Halt        mint.Halt
	Epoch       uint64
	Workers     []uint32
	Layout      *layout.Layout
	TimeLeft    time.Duration
	LastFailure *wire.Failure
}

// Shared is one agent's state.
type Shared struct {
	Minter      *mint.Minter
	Pool        string
	Log         *slog.Logger
	LastFailure atomic.Pointer[wire.Failure]
	// Published changes when the agent halts, resumes or changes leases.
	Published Latest[Status]

	Acquisitions, Renewals, Adoptions, FailedRequests atomic.Uint64
	FailedMints, Segments, FailedCounterCalls         atomic.Uint64
	Halts                                             [len(HaltCauses)]atomic.Uint64

	// These are the cause that was last counted, and the one that was last published.
	observedCause, publishedCause atomic.Uint32
}

// NewShared makes the state of an agent that has done nothing.
func NewShared(minter *mint.Minter, pool string, log *slog.Logger) *Shared {
	s := &Shared{Minter: minter, Pool: pool, Log: log}
	s.store(s.Status())
	return s
}

// Status is worked out from the clock at each call, so a starved goroutine cannot leave it stale.
func (s *Shared) Status() Status {
	status := Status{LastFailure: s.LastFailure.Load(), Halt: s.Minter.Halt()}
	if w := s.Minter.Generator.Current(); w != nil {
		status.Layout = &w.Layout
		if !w.IsSealed() {
			status.Epoch, status.Workers, status.TimeLeft = w.Epoch(), w.Workers, w.TimeLeft(s.Minter.Now())
		}
	}
	return status
}

// CountFailedMint counts a call that failed for cause.
func (s *Shared) CountFailedMint(cause mint.Cause) {
	s.FailedMints.Add(1)
	if !s.awaitsFirstRenewal(cause) {
		s.observe(cause)
	}
}

// Publish tells the watchers and the log of a change, and gives the status. Only one goroutine at a
// time may call it.
func (s *Shared) Publish() Status {
	status := s.Status()
	before, _ := s.Published.Load()
	cause, was := status.Halt.Cause, before.Halt.Cause
	if s.awaitsFirstRenewal(cause) {
		return status
	}
	s.observe(cause)
	if cause == was && status.Epoch == before.Epoch {
		return status
	}
	if cause != mint.None && cause != mint.ShutDown {
		s.Log.Warn("minting halted", "cause", cause.String(), "error", status.Halt.String())
	} else if cause == mint.None && was != mint.None && was != mint.NoLease {
		s.Log.Info("minting resumed")
	}
	s.store(status)
	return status
}

func (s *Shared) store(status Status) {
	s.publishedCause.Store(uint32(status.Halt.Cause))
	s.Published.Store(status)
}

// awaitsFirstRenewal is true of a grant that came late, and needs a renewal before its first use.
// That is not a new halt.
func (s *Shared) awaitsFirstRenewal(cause mint.Cause) bool {
	was := mint.Cause(s.publishedCause.Load())
	return cause == mint.LeaseExpired && (was == mint.NoLease || was == mint.LeaseLost)
}

// observe counts a halt once, however many calls meet it.
func (s *Shared) observe(cause mint.Cause) {
	if s.observedCause.Swap(uint32(cause)) == uint32(cause) {
		return
	}
	for i, counted := range HaltCauses {
		if counted == cause {
			s.Halts[i].Add(1)
		}
	}
}
