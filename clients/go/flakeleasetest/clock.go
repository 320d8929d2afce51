package flakeleasetest

import (
	"sync"
	"time"
)

// Clock is a flakelease.Clock that moves only when told to. Any goroutine may use it.
type Clock struct {
	mu        sync.Mutex
	wall      time.Time
	monotonic time.Duration
}

// NewClock makes a clock that shows wall.
func NewClock(wall time.Time) *Clock { return &Clock{wall: wall} }

// Advance lets span pass. It panics if span is negative: to step back, use [Clock.Set].
func (c *Clock) Advance(span time.Duration) {
	if span < 0 {
		panic("flakeleasetest: time cannot pass backwards; use Set to step the wall clock")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wall, c.monotonic = c.wall.Add(span), c.monotonic+span
}

// Set steps the wall clock to wall, either way, with no time passing.
func (c *Clock) Set(wall time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wall = wall
}

// Wall gives the time of day.
func (c *Clock) Wall() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wall
}

// Monotonic says how much time has passed since the clock was made.
func (c *Clock) Monotonic() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.monotonic
}
