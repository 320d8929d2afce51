// Package flakeleasetest has agents for unit tests, with no cluster and no goroutine.
//
// They run the real generator under a lease that nobody granted. Their IDs can collide with those of
// any other process, so keep them out of production. Any name is a counter that starts at 1, and has
// no gaps.
package flakeleasetest

import (
	"context"
	"io"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"

	"flakelease"
	"flakelease/internal/backing"
	"flakelease/internal/driver"
	"flakelease/internal/mint"
	"flakelease/internal/report"
	"flakelease/internal/wire"
)

// NewAgent makes an agent that mints in the Twitter layout on the system's clock, for ever.
func NewAgent() *flakelease.Agent { return NewCluster(flakelease.Twitter, nil).Agent() }

// Cluster stands in for the cluster behind one agent. Its lease has one worker, and never runs out.
// A watch on the agent hears of grants, revocations and the shutdown, but not of the clock.
// Any goroutine may use it.
type Cluster struct {
	agent    *flakelease.Agent
	shared   *report.Shared
	registry *driver.Registry

	mu            sync.Mutex
	lease         wire.Lease
	counters      map[string]*fakeCounter
	isUnreachable bool
}

var workersTaken atomic.Uint32

// NewCluster grants a new agent a lease with epoch 1. The agent reads clock, or the system's if that
// is nil. The clusters of one process take the layout's workers in turn.
func NewCluster(layout flakelease.Layout, clock flakelease.Clock) *Cluster {
	inner := backing.LayoutOf(layout)
	worker := (workersTaken.Add(1) - 1) & inner.MaxWorker()
	minter := mint.NewMinter(new(mint.Generator), clock, mint.DefaultBackwardStep, true)
	c := &Cluster{
		shared:   report.NewShared(minter, "default", slog.New(slog.NewTextHandler(io.Discard, nil))),
		registry: driver.NewRegistry(),
		lease:    wire.Lease{Workers: []uint32{worker}, NotAfter: inner.End(), Layout: inner},
		counters: map[string]*fakeCounter{},
	}
	c.agent = backing.NewAgent(backing.Backing{
		Shared: c.shared, Registry: c.registry, Shutdown: c.shutdown, FillCounter: c.fill,
	}).(*flakelease.Agent)
	c.Grant()
	return c
}

// Agent gives the agent that holds the lease.
func (c *Cluster) Agent() *flakelease.Agent { return c.agent }

// Revoke closes the lease. The agent halts with flakelease.ErrLeaseLost.
func (c *Cluster) Revoke() { c.change((*mint.Generator).Seal) }

// Grant grants a new lease with the next epoch. It starts in the tick after the last ID's.
func (c *Cluster) Grant() {
	c.change(func(generator *mint.Generator) {
		if !c.registry.IsClosed() {
			c.lease.Epoch++
			generator.Install(&c.lease, math.MaxUint64)
			c.shared.Acquisitions.Add(1)
		}
	})
}

func (c *Cluster) shutdown(context.Context) error {
	c.change((*mint.Generator).Finish)
	return nil
}

func (c *Cluster) change(apply func(*mint.Generator)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	apply(c.shared.Minter.Generator)
	c.shared.Publish()
}
