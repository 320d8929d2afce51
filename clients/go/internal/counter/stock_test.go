package counter

import (
	"runtime"
	"sync"
	"testing"

	"flakelease/internal/testkit"
)

func TestGoroutinesGetRisingValuesOfTheSegmentsAndNoneTwice(t *testing.T) {
	var stock Stock
	var adding sync.Mutex
	var segments uint64
	// Of each 100 values, the first 60 are granted, in two segments that touch.
	all := testkit.Race(t, 10_000, func() (int64, error) {
		for {
			if first, count := stock.Take(1); count > 0 && first%3 == 0 {
				return int64(first), nil
			} else if value, ok := stock.TakeOne(); ok {
				return int64(value), nil
			}
			if adding.TryLock() {
				stock.Add(segments/2*100+segments%2*30, 30)
				if segments++; segments%7 == 0 {
					stock.Clear()
				}
				adding.Unlock()
			}
			runtime.Gosched()
		}
	})
	for _, value := range all {
		if value%100 >= 60 || uint64(value) >= (segments+1)/2*100 {
			t.Fatalf("%d is in no segment", value)
		}
	}
}
