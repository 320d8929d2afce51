// Package testkit has what the tests of several packages need.
package testkit

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Patience is how long a test waits for what should happen at once. The machine may be busy.
const Patience = 90 * time.Second

// Must ends the test if err is not nil.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless err is each of wanted.
func WantError(t *testing.T, err error, wanted ...error) {
	t.Helper()
	for _, want := range wanted {
		if !errors.Is(err, want) {
			t.Fatalf("got the error %v, want %v", err, want)
		}
	}
}

// Eventually waits until holds is true.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for started := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(started) > Patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Replace puts a new file at path, so that nobody reads half of it.
func Replace(t *testing.T, path, text string) {
	t.Helper()
	Must(t, os.WriteFile(path+".new", []byte(text), 0o600))
	Must(t, os.Rename(path+".new", path))
}

// Race calls next from four goroutines until each has count values, and gives them all in order.
// It checks that none repeats, and that each is above every value given before its call began.
func Race(t *testing.T, count int, next func() (int64, error)) []int64 {
	t.Helper()
	var running sync.WaitGroup
	var latest atomic.Int64
	latest.Store(-1)
	all := make([]int64, 4*count)
	for part := 0; part < len(all); part += count {
		running.Add(1)
		go func() {
			defer running.Done()
			for i := range count {
				earlier := latest.Load()
				value, err := next()
				if err != nil || value <= earlier {
					t.Errorf("got %d after %d, with the error %v", value, earlier, err)
					return
				}
				latest.Store(value)
				all[part+i] = value
			}
		}()
	}
	running.Wait()
	slices.Sort(all)
	if distinct := len(slices.Compact(all)); distinct != len(all) {
		t.Fatalf("only %d of %d values are distinct", distinct, len(all))
	}
	return all
}

// HurriedClock is the system's clock, but for a monotonic time that a test can move on, so that it
// need not wait for a renewal.
type HurriedClock struct{ ahead atomic.Int64 }

var start = time.Now()

// Hurry moves the monotonic time on.
func (c *HurriedClock) Hurry(span time.Duration) { c.ahead.Add(int64(span)) }

// Wall gives the time of day.
func (c *HurriedClock) Wall() time.Time { return time.Now() }

// Monotonic gives the time that has passed, and that was skipped.
func (c *HurriedClock) Monotonic() time.Duration {
	return time.Since(start) + time.Duration(c.ahead.Load())
}
