package mint

import (
	"sync"
	"testing"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/layout"
	"flakelease/internal/wire"
)

// minterFor gives a minter on the system's clocks, whose window and deadline end after these spans.
func minterFor(window, deadline time.Duration) *Minter {
	now, generator := clock.System(), new(Generator)
	generator.Install(&wire.Lease{Epoch: 1, Workers: []uint32{3}, NotAfter: now.Wall.Add(window), Layout: layout.Twitter},
		now.Mono.Add(deadline))
	return NewMinter(generator, nil, 0, true)
}

func TestAGoroutineThatIsOvertakenDoesNotThinkThatTheClockSteppedBack(t *testing.T) {
	generator, now := minterFor(time.Hour, time.Hour).Generator, clock.System()
	var overtaking Run
	_, run, halt := generator.Claim(1, func() clock.Now {
		read := now
		if overtaking.Len == 0 {
			now.Wall++
			_, overtaking, _ = generator.Claim(1, func() clock.Now { return now })
		}
		return read
	})
	if halt.Cause != None || run.First != overtaking.First+1 {
		t.Errorf("got %+v and %+v after %+v", run, halt, overtaking)
	}
}

func TestNothingIsMintedAfterTheTickThatSealingFound(t *testing.T) {
	for range 50 {
		m := minterFor(time.Hour, time.Hour)
		var running sync.WaitGroup
		var last [3]Cursor
		for i := range last {
			running.Add(1)
			go func() {
				defer running.Done()
				for {
					if _, run, halt := m.Wait(1, nil); halt.Cause == None {
						last[i] = run.First
					} else {
						return
					}
				}
			}()
		}
		for m.Generator.Current().Load() == unused {
			time.Sleep(100 * time.Microsecond)
		}
		m.Generator.Finish()
		running.Wait()
		if found, highest := m.Generator.Current().sealedAt, max(last[0], last[1], last[2]); highest != found {
			t.Fatalf("sealing found %d, and the last ID is at %d", found, highest)
		}
	}
}

func TestOnTheSystemsClocksNothingIsMintedPastTheCeilingOrTheDeadline(t *testing.T) {
	for _, m := range []*Minter{minterFor(150*time.Millisecond, time.Hour), minterFor(time.Hour, 250*time.Millisecond)} {
		for halt := (Halt{}); halt.Cause != LeaseExpired; {
			left := m.Generator.Current().TimeLeft(clock.System())
			if _, _, halt = m.Wait(1, nil); left == 0 && halt.Cause != LeaseExpired {
				t.Fatalf("got %q after the end", halt.Cause)
			}
		}
	}
}

func TestAShortcutNeedsADistantDeadlineAndEndsSoon(t *testing.T) {
	isOpenAfterAMint := func(m *Minter) bool {
		m.Wait(1, nil)
		return m.Generator.Current().shortcut.Load() != 0
	}
	if isOpenAfterAMint(minterFor(time.Hour, shortcutMargin)) {
		t.Error("a shortcut was opened near the deadline")
	}
	for name, end := range map[string]func(*Minter){
		"its time":                 func(m *Minter) { m.Generator.Current().shortcut.Store(uint64(clock.SystemWall()) - shortcutMs) },
		"a step back of the clock": func(m *Minter) { m.Generator.Current().shortcut.Store(uint64(clock.SystemWall().Add(time.Hour))) },
		"a look at the status":     func(m *Minter) { m.Halt() },
	} {
		m := minterFor(time.Hour, time.Hour)
		if isOpenAfterAMint(m) != clock.HasCheapWall {
			t.Errorf("a shortcut should be open: %v", clock.HasCheapWall)
		}
		end(m)
		m.Generator.Current().deadline.Store(1)
		if _, _, halt := m.Try(1); halt.Cause != LeaseExpired {
			t.Errorf("the shortcut outlived %s", name)
		}
	}
}

func TestALeaseThatComesAfterTheFinishStaysSealed(t *testing.T) {
	for _, g := range []*Generator{new(Generator), minterFor(time.Hour, time.Hour).Generator} {
		g.Finish()
		now := clock.System()
		g.Install(&wire.Lease{Epoch: 2, Workers: []uint32{4}, NotAfter: now.Wall.Add(time.Hour), Layout: layout.Twitter},
			now.Mono.Add(time.Hour))
		if _, run, halt := g.Claim(1, clock.System); halt.Cause != ShutDown || g.LastUsed() != nil {
			t.Errorf("got %+v and %+v, and the last use is %v", run, halt, g.LastUsed())
		}
	}
}
