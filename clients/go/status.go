package flakelease

import (
	"context"
	"slices"
	"time"

	"flakelease/internal/mint"
	"flakelease/internal/report"
)

// Status is an agent's state at one moment.
type Status struct {
	// Halt is the [*MintError] that NextID fails with, or nil. An agent for counters only has none
	// until it is shut down.
	Halt error
	// Epoch is the lease's. It is zero before the first lease, between two, and after the shutdown.
	Epoch uint64
	// Workers are the lease's, lowest first.
	Workers []uint32
	// Layout is the pool's. It is nil until the first lease, and never changes after it.
	Layout *Layout
	// TimeLeft is how long minting can go on with no further renewal.
	TimeLeft time.Duration
	// LastFailure says why the last request to the cluster failed, or is nil if it succeeded. A
	// refusal is an [*APIError].
	LastFailure error
}

// Ready says whether the agent can mint.
func (s Status) Ready() bool { return s.Halt == nil }

func statusOf(s report.Status) Status {
	status := Status{Halt: haltError(s.Halt), Epoch: s.Epoch, Workers: slices.Clone(s.Workers),
		TimeLeft: s.TimeLeft, LastFailure: failureError(s.LastFailure)}
	if s.Layout != nil {
		layout := layoutOf(*s.Layout)
		status.Layout = &layout
	}
	return status
}

// Status gives the agent's state now.
func (a *Agent) Status() Status { return statusOf(a.backing.Shared.Status()) }

// Watch follows the agent from now on as it halts, resumes and changes leases. Call it first and
// [Agent.Status] second to miss nothing. A change shows within about 100 ms, and a reader that falls
// behind gets only the latest. The channel is closed after the shutdown, or when the context ends.
func (a *Agent) Watch(ctx context.Context) <-chan Status {
	published, changes := &a.backing.Shared.Published, make(chan Status, 1)
	latest, changed := published.Load()
	go func() {
		defer close(changes)
		for latest.Halt.Cause != mint.ShutDown {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
			latest, changed = published.Load()
			select {
			case <-changes:
			default:
			}
			changes <- statusOf(latest)
		}
	}()
	return changes
}
