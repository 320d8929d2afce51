// Package layout says how an ID's bits are divided between time, worker and sequence.
package layout

import (
	"fmt"
	"time"

	"flakelease/internal/clock"
)

// Tick is the value of an ID's time field: whole ticks since its layout's origin.
type Tick uint64

// Layout has the fields' widths and order, the tick and the origin. Time is the highest field.
type Layout struct {
	timeBits, workerBits, sequenceBits uint8
	workerIsLowest                     bool
	tickMs                             uint32
	origin                             clock.Wall
}

// The presets.
var (
	Twitter   = Layout{41, 10, 12, false, 1, 1_288_834_974_657}
	Discord   = Layout{42, 10, 12, false, 1, 1_420_070_400_000}
	Instagram = Layout{41, 13, 10, false, 1, 1_314_220_021_721}
	Sonyflake = Layout{39, 16, 8, true, 10, 1_409_529_600_000}
	JS53      = Layout{41, 5, 7, false, 1, 1_767_225_600_000}
)

var presets = map[string]Layout{
	"twitter": Twitter, "discord": Discord, "instagram": Instagram, "sonyflake": Sonyflake, "js53": JS53,
}

// Fields gives the fields in the form that New reads.
func (l Layout) Fields() string {
	if l.workerIsLowest {
		return fmt.Sprintf("time:%d,sequence:%d,worker:%d", l.timeBits, l.sequenceBits, l.workerBits)
	}
	return fmt.Sprintf("time:%d,worker:%d,sequence:%d", l.timeBits, l.workerBits, l.sequenceBits)
}

func (l Layout) String() string {
	for name, preset := range presets {
		if preset == l {
			return name
		}
	}
	origin := l.origin.Time().Format(time.RFC3339Nano)
	return fmt.Sprintf("%s (tick %v, origin %s)", l.Fields(), l.TickLength(), origin)
}

// TickLength gives the length of one tick.
func (l Layout) TickLength() time.Duration { return clock.Millis(uint64(l.tickMs)) }

// Origin gives the instant at which tick 0 starts.
func (l Layout) Origin() clock.Wall { return l.origin }

// WorkerBits gives the width of the worker field.
func (l Layout) WorkerBits() uint { return uint(l.workerBits) }

// SequenceBits gives the width of the sequence field.
func (l Layout) SequenceBits() uint { return uint(l.sequenceBits) }

// WorkerIsLowest says whether the worker lies below the sequence.
func (l Layout) WorkerIsLowest() bool { return l.workerIsLowest }

// TimeShift says how many bits lie below the time field.
func (l Layout) TimeShift() uint { return l.WorkerBits() + l.SequenceBits() }

// MaxWorker gives the highest worker.
func (l Layout) MaxWorker() uint32 { return 1<<l.workerBits - 1 }

// EndTick gives the first tick that the time field cannot hold. The top bit of a 64-bit layout
// stays clear, so that no ID is negative.
func (l Layout) EndTick() Tick { return 1 << min(uint(l.timeBits), 63-l.TimeShift()) }

// End gives the instant at which the time field runs out.
func (l Layout) End() clock.Wall { return l.TimeOf(l.EndTick()) }

// TimeOf gives the instant at which tick starts. The tick is at most EndTick.
func (l Layout) TimeOf(tick Tick) clock.Wall {
	return l.origin + clock.Wall(tick)*clock.Wall(l.tickMs)
}

// RoundDown gives the last tick edge at or before t, held between tick 0 and EndTick.
func (l Layout) RoundDown(t clock.Wall) Tick {
	return min(Tick(clock.Excess(uint64(t), uint64(l.origin))/uint64(l.tickMs)), l.EndTick())
}

// RoundUp gives the first tick edge at or after t, held between tick 0 and EndTick.
func (l Layout) RoundUp(t clock.Wall) Tick {
	tick := l.RoundDown(t)
	if tick < l.EndTick() && l.TimeOf(tick) < t {
		return tick + 1
	}
	return tick
}

// Decode takes an ID apart. It is not ok if the ID has more bits than this layout.
func (l Layout) Decode(id uint64) (tick Tick, worker, sequence uint32, ok bool) {
	workerShift, sequenceShift := l.SequenceBits(), uint(0)
	if l.workerIsLowest {
		workerShift, sequenceShift = 0, l.WorkerBits()
	}
	tick = Tick(id >> l.TimeShift())
	worker = uint32(id>>workerShift) & l.MaxWorker()
	sequence = uint32(id>>sequenceShift) & (1<<l.sequenceBits - 1)
	return tick, worker, sequence, tick < l.EndTick()
}
