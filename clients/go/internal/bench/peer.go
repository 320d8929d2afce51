package main

import (
	"sync"
	"time"
)

const (
	twitterOriginMs = 1_288_834_974_657
	sequenceMask    = 1<<12 - 1
	peerWorker      = 7 << 12
)

// locked is the usual Snowflake generator: a mutex, one reading of the clock, and no lease.
type locked struct {
	mu             sync.Mutex
	last, sequence int64
	// If origin is set, the generator reads only the monotonic clock. That costs half as much as
	// time.Now, and never sees a step of the wall clock or a suspend.
	origin time.Time
}

func newMonotonic() *locked {
	now := time.Now()
	return &locked{origin: now.Add(time.UnixMilli(twitterOriginMs).Sub(now))}
}

func (l *locked) now() int64 {
	if l.origin == (time.Time{}) {
		return time.Now().UnixMilli() - twitterOriginMs
	}
	return time.Since(l.origin).Milliseconds()
}

func (l *locked) NextID() (int64, error) {
	l.mu.Lock()
	now := l.now()
	if now > l.last {
		l.last, l.sequence = now, 0
	} else if l.sequence = (l.sequence + 1) & sequenceMask; l.sequence == 0 {
		for now <= l.last {
			now = l.now()
		}
		l.last = now
	}
	id := l.last<<22 | peerWorker | l.sequence
	l.mu.Unlock()
	return id, nil
}

// nothing measures the cost of timing a call.
type nothing struct{}

func (nothing) NextID() (int64, error) { return 0, nil }
