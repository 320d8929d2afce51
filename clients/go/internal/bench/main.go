// Bench compares NextID with the usual mutex-locked Snowflake, in the same run.
//
//	go run ./internal/bench
//
// The agent is the real one on the system's clocks, under a test lease with no cluster.
package main

import (
	"fmt"
	"log"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"flakelease/flakeleasetest"
)

const (
	// A round of both threads stays below one tick's IDs.
	burstCalls, burstRounds = 1500, 301
	// The contenders take turns at this many paced calls.
	pacedCalls = 50
	// A round is tried this often, until its threads start together.
	tries = 2
	// A thread that is this late, or a paced call that took this long, was interrupted.
	interrupted   = 2 * time.Microsecond
	sustainRounds = 3
	workerCap     = 4_096_000
)

type generator interface{ NextID() (int64, error) }

// measure gives one round's nanoseconds for each call, on one thread.
type measure func(generator) float64

func main() {
	agent := flakeleasetest.NewAgent()
	contenders := []generator{agent, new(locked), newMonotonic(), nothing{}}
	fmt.Println("| ns a call | threads | flakelease | locked, `time.Now` | ratio | locked, `time.Since` | ratio |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|")
	for threads := 1; threads <= 2; threads++ {
		printCosts("bursts below the cap", threads, compare(contenders, threads, burstRounds, burst))
		printCosts("paced, 10,000 a second", threads, compare(contenders, threads, 61, paced(100*time.Microsecond)))
		printCosts("paced, 1,000 a second", threads, compare(contenders, threads, 15, paced(time.Millisecond)))
	}
	fmt.Println("\n| sustained, 1 worker | M IDs/s | of the cap | allocations a call | locked, of the cap |\n|---|--:|--:|--:|--:|")
	for threads := 1; threads <= 2; threads++ {
		rate, allocations := sustain(agent, threads)
		peerRate, _ := sustain(new(locked), threads)
		fmt.Printf("| threads: %d | %.3f | %.3f | %.5f | %.3f |\n", threads, rate/1e6, rate/workerCap, allocations,
			peerRate/workerCap)
	}
}

func printCosts(name string, threads int, ns []float64) {
	fmt.Printf("| %s | %d | %.1f | %.1f | %.2f | %.1f | %.2f |\n", name, threads, ns[0], ns[1], ns[0]/ns[1], ns[2], ns[0]/ns[2])
}

// compare gives each contender's median over rounds in which they take turns, less that of the last
// contender, which does nothing.
func compare(contenders []generator, threads, rounds int, once measure) []float64 {
	samples := make([][]float64, len(contenders))
	for range rounds {
		for i, contender := range contenders {
			total, overlapped := 0.0, false
			// On a busy machine one thread may run after the other, and so meet no contention.
			for try := 0; try < tries && !overlapped; try++ {
				time.Sleep(time.Millisecond)
				total, overlapped = together(threads, func() float64 { return once(contender) })
			}
			if overlapped {
				samples[i] = append(samples[i], total/float64(threads))
			}
		}
	}
	costs := make([]float64, len(contenders))
	for i := range costs {
		costs[i] = median(samples[i]) - median(samples[len(samples)-1])
	}
	return costs
}

func burst(g generator) float64 {
	started := time.Now()
	for range burstCalls {
		mint(g)
	}
	return float64(time.Since(started)) / burstCalls
}

// paced times each call by itself, and spins for interval between two.
func paced(interval time.Duration) measure {
	return func(g generator) float64 {
		var total, counted time.Duration
		for range pacedCalls {
			started := time.Now()
			for time.Since(started) < interval {
			}
			before := time.Since(started)
			mint(g)
			if took := time.Since(started) - before; took < interrupted {
				total, counted = total+took, counted+1
			}
		}
		return float64(total) / float64(max(counted, 1))
	}
}

// sustain gives the median rate over several seconds of minting flat out, and the allocations for each
// call, those of this harness included.
func sustain(g generator, threads int) (perSecond, allocations float64) {
	var before, after runtime.MemStats
	var rates []float64
	runtime.ReadMemStats(&before)
	for range sustainRounds {
		started := time.Now()
		together(threads, func() float64 {
			for range workerCap / threads {
				mint(g)
			}
			return 0
		})
		rates = append(rates, workerCap/time.Since(started).Seconds())
	}
	runtime.ReadMemStats(&after)
	return median(rates), float64(after.Mallocs-before.Mallocs) / (sustainRounds * workerCap)
}

// together starts work on several threads at once, and adds up the results. It says whether they
// did start at the same instant.
func together(threads int, work func() float64) (total float64, overlapped bool) {
	var ready atomic.Int32
	var running sync.WaitGroup
	results, starts := make([]float64, threads), make([]time.Time, threads)
	for i := range threads {
		running.Add(1)
		go func() {
			defer running.Done()
			for ready.Add(1); int(ready.Load()) < threads; {
			}
			starts[i] = time.Now()
			results[i] = work()
		}()
	}
	running.Wait()
	for _, result := range results {
		total += result
	}
	return total, starts[0].Sub(starts[threads-1]).Abs() < interrupted
}

func mint(g generator) {
	if _, err := g.NextID(); err != nil {
		log.Fatal(err)
	}
}

func median(samples []float64) float64 {
	if len(samples) == 0 {
		log.Fatal("two threads never ran at once: this needs two free cores")
	}
	slices.Sort(samples)
	return samples[len(samples)/2]
}
