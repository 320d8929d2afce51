package flakelease

import (
	"context"
	"strings"
	"sync/atomic"

	"flakelease/internal/driver"
	"flakelease/internal/wire"
)

// Counter hands out a counter's values: short integers that no other agent is given. Keep it, and
// share it freely.
//
// The agent takes segments of the counter from the cluster ahead of need. Its values rise strictly,
// across goroutines and handles. They are not ordered across agents, and those that it holds when it
// ends are a gap.
type Counter struct {
	// entry changes only if the registry has forgotten it, and then it never had a value.
	entry atomic.Pointer[driver.Entry]
	agent *Agent
	name  string
}

// Counter gives a handle on a counter that `flakelease counter create` has made. It returns at once,
// and the agent fetches the first few values meanwhile.
//
// The handle's calls fail with [ErrUnknownCounter] if the cluster has no such counter.
func (a *Agent) Counter(name string) *Counter {
	c := &Counter{agent: a, name: strings.TrimSpace(name)}
	if wire.IsName(c.name) {
		a.backing.Registry.Leave(c.enter())
	} else {
		c.entry.Store(new(driver.Entry))
	}
	return c
}

func (c *Counter) enter() *driver.Entry {
	entry := c.agent.backing.Registry.Enter(c.name)
	c.entry.Store(entry)
	return entry
}

// Name gives the counter's name.
func (c *Counter) Name() string { return c.name }

// Held says how many values the agent holds, and so can give without the cluster.
func (c *Counter) Held() uint64 { return c.entry.Load().Stock.Held() }

// Next gives the next value, with no I/O, lock or allocation while the agent holds one. If it holds
// none, as at the very first call, Next waits for up to 5 s until the cluster has answered.
//
// It fails with a [*CounterError] if the cluster refuses or does not answer. Once the cluster has
// been silent for 5 s, calls fail at once.
func (c *Counter) Next() (int64, error) { return c.next(context.Background(), waitBriefly) }

// TryNext gives the next value, with no wait at all.
//
// If the agent holds none, it asks for more. The [*CounterError] then has the cause of the last
// failed request, or else [ErrCounterEmpty].
func (c *Counter) TryNext() (int64, error) { return c.next(context.Background(), waitNever) }

// NextContext gives the next value. If the agent holds none, it waits until the context ends,
// through an outage too.
//
// Its error then wraps both a [*CounterError] and the context's. It fails sooner if the cluster
// refuses for longer than the context has left.
func (c *Counter) NextContext(ctx context.Context) (int64, error) { return c.next(ctx, waitForContext) }

// Fill fills values with rising values, which need not be consecutive. It waits until the agent holds
// enough, and fails, as [Counter.Next] does. Use none of values after an error.
func (c *Counter) Fill(values []int64) error {
	return c.fill(context.Background(), values, waitBriefly)
}

// FillContext is like [Counter.Fill], but waits and fails as [Counter.NextContext] does.
func (c *Counter) FillContext(ctx context.Context, values []int64) error {
	return c.fill(ctx, values, waitForContext)
}

func (c *Counter) next(ctx context.Context, mode waitMode) (int64, error) {
	if value, ok := c.entry.Load().Stock.TakeOne(); ok {
		return int64(value), nil
	}
	var value [1]int64
	err := c.fill(ctx, value[:], mode)
	return value[0], err
}

func (c *Counter) fill(ctx context.Context, values []int64, mode waitMode) error {
	if values = c.entry.Load().Stock.Fill(values); len(values) == 0 {
		return nil
	}
	return c.fillSlowly(ctx, values, mode)
}
