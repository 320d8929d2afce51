package flakelease

import (
	"context"
	"fmt"
	"time"

	"flakelease/internal/mint"
)

// A call that waits out a halt tries again this often.
const haltPoll = 10 * time.Millisecond

// Fenced is an ID, with what a downstream store needs to refuse the writes of a holder that was
// replaced. That store keeps the highest epoch that it has seen for each worker of a pool.
type Fenced struct {
	ID int64
	// Epoch is that of the lease that the ID was minted under.
	Epoch uint64
	// Worker is the worker in the ID.
	Worker uint32
}

// NextID gives the next ID, with no I/O, lock or allocation. It waits out a used-up tick, or a
// backward step of the clock up to MaxBackwardStep.
//
// While the agent is halted, it fails at once with a [*MintError].
func (a *Agent) NextID() (id int64, err error) {
	w, run := a.generator.ByShortcut(1)
	if run.Len == 0 {
		if w, run, err = a.mint(1); err != nil {
			return 0, err
		}
	}
	return w.IDAt(run.First), nil
}

// NextFenced is like [Agent.NextID], and also gives the ID's epoch and worker.
func (a *Agent) NextFenced() (Fenced, error) {
	w, run, err := a.mint(1)
	if err != nil {
		return Fenced{}, err
	}
	id := w.IDAt(run.First)
	_, worker, _, _ := w.Layout.Decode(uint64(id))
	return Fenced{ID: id, Epoch: w.Epoch(), Worker: worker}, nil
}

// Fill fills ids with rising IDs, waiting for as many ticks as that takes.
//
// It fails with a [*MintError] if the agent is halted, or halts on the way. Use none of ids then.
func (a *Agent) Fill(ids []int64) error {
	for len(ids) > 0 {
		w, run, err := a.mint(uint64(len(ids)))
		if err != nil {
			return err
		}
		w.Write(run, ids)
		ids = ids[run.Len:]
	}
	return nil
}

// TryNextID gives the next ID, with no wait at all.
//
// It fails as [Agent.NextID] does, and for the delays that NextID would wait out.
func (a *Agent) TryNextID() (int64, error) {
	var id [1]int64
	_, _, err := a.TryFill(id[:])
	return id[0], err
}

// TryFill fills the start of ids from the present tick, with no wait. It says how many it wrote,
// which is at least one unless ids is empty, and the epoch that they were all minted under.
//
// It fails as [Agent.TryNextID] does.
func (a *Agent) TryFill(ids []int64) (count int, epoch uint64, err error) {
	if len(ids) == 0 {
		status := a.Status()
		return 0, status.Epoch, status.Halt
	}
	w, run, halt := a.minter.Try(uint64(len(ids)))
	if halt.Cause != mint.None {
		return 0, 0, a.countIfHalted(halt)
	}
	w.Write(run, ids)
	return int(run.Len), w.Epoch(), nil
}

// NextIDContext gives the next ID, and waits out a halt until the context ends.
//
// Its error then wraps both the [*MintError] and the context's. It fails at once for a halt that is
// not temporary.
func (a *Agent) NextIDContext(ctx context.Context) (int64, error) {
	w, run, halt := a.minter.Try(1)
	for halt.Cause != mint.None {
		if !halt.Cause.IsTemporary() {
			return 0, a.countIfHalted(halt)
		}
		if ctx.Err() != nil {
			return 0, fmt.Errorf("%w (%w)", a.countIfHalted(halt), ctx.Err())
		}
		if !a.minter.IsDelay(halt) {
			sleep(ctx, haltPoll)
		}
		w, run, halt = a.minter.Wait(1, ctx.Done())
	}
	return w.IDAt(run.First), nil
}

func (a *Agent) mint(want uint64) (*mint.Window, mint.Run, error) {
	if w, run, halt := a.minter.Try(want); halt.Cause == mint.None {
		return w, run, nil
	}
	w, run, halt := a.minter.Wait(want, nil)
	if halt.Cause != mint.None {
		a.backing.Shared.CountFailedMint(halt.Cause)
	}
	return w, run, haltError(halt)
}

func (a *Agent) countIfHalted(halt mint.Halt) error {
	if !a.minter.IsDelay(halt) {
		a.backing.Shared.CountFailedMint(halt.Cause)
	}
	return haltError(halt)
}

func sleep(ctx context.Context, span time.Duration) {
	timer := time.NewTimer(span)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
}
