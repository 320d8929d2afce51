// Package clock gives each kind of time its own type, and reads the system's clocks.
//
// All arithmetic saturates, since the values come from clocks and networks that may be wrong.
package clock

import (
	"math"
	"time"
)

// Forever is the longest duration. Longer ones are cut to it.
const Forever time.Duration = math.MaxInt64

// Wall is a reading of a wall clock, in Unix milliseconds. A wall clock can step either way.
type Wall uint64

// Mono is a reading of a clock that never steps, in nanoseconds from any start.
type Mono uint64

// Now is a reading of both clocks.
type Now struct {
	Wall Wall
	Mono Mono
}

// WallOf gives the millisecond that t falls in, or 0 if t is before 1970.
func WallOf(t time.Time) Wall {
	return Wall(max(t.UnixMilli(), 0))
}

// Time gives w in UTC.
func (w Wall) Time() time.Time {
	return time.UnixMilli(int64(min(w, math.MaxInt64))).UTC()
}

// Add moves w on by the whole milliseconds of span, which is not negative.
func (w Wall) Add(span time.Duration) Wall {
	return Wall(Sum(uint64(w), uint64(span.Milliseconds())))
}

// Since says how long after earlier w is, or zero if it is not after it.
func (w Wall) Since(earlier Wall) time.Duration {
	return Millis(Excess(uint64(w), uint64(earlier)))
}

// Add moves m on by span, which is not negative.
func (m Mono) Add(span time.Duration) Mono {
	return Mono(Sum(uint64(m), uint64(span)))
}

// Since says how long after earlier m is, or zero if it is not after it.
func (m Mono) Since(earlier Mono) time.Duration {
	return time.Duration(min(Excess(uint64(m), uint64(earlier)), uint64(Forever)))
}

// Millis gives the duration of ms milliseconds.
func Millis(ms uint64) time.Duration {
	if ms > uint64(Forever/time.Millisecond) {
		return Forever
	}
	return time.Duration(ms) * time.Millisecond
}

// Clamp holds span between low and high.
func Clamp(span, low, high time.Duration) time.Duration {
	return min(max(span, low), high)
}

// Sum gives a + b, or the highest number if that is too large.
func Sum(a, b uint64) uint64 {
	return a + min(b, math.MaxUint64-a)
}

// Excess gives a - b, or zero if b is larger.
func Excess(a, b uint64) uint64 {
	return a - min(a, b)
}
