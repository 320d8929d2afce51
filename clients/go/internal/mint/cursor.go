package mint

import (
	"math"
	"slices"

	"flakelease/internal/layout"
)

// Cursor is the last ID minted under a lease, as its tick above its position.
//
// A lease of n workers has n times the sequence space in each tick. A position numbers that space
// in ID order, so a higher cursor is always a higher ID. A cursor takes at most 63 bits, which
// leaves room for two special values.
type Cursor uint64

const (
	// unused means that nothing has been minted yet.
	unused Cursor = 1 << 63
	// sealed means that nothing will be minted again.
	sealed Cursor = math.MaxUint64
)

// Run is Len consecutive positions in one tick. A Len of zero means that there were none.
type Run struct {
	First Cursor
	Len   uint64
}

func (r Run) last() Cursor { return r.First + Cursor(r.Len-1) }

// Space is the arithmetic of the IDs of some workers in one layout. It is pure.
type Space struct {
	positionMask, perTick   uint64
	timeShift, sequenceBits uint8
	workerIsLowest          bool
	// In the usual lease, of one worker above the sequence, an ID is its cursor plus offset.
	isPlain bool
	offset  uint64
	// starts is the number of positions at which a tick may start.
	starts uint64
	// Workers rise, and each is within the layout.
	Workers []uint32
	Layout  layout.Layout
}

func newSpace(l layout.Layout, workers []uint32) Space {
	if !Fits(l, workers) {
		panic("flakelease: a lease's workers do not fit its layout")
	}
	sequence := uint64(1) << l.SequenceBits()
	s := Space{
		positionMask:   1<<l.TimeShift() - 1,
		isPlain:        len(workers) == 1 && !l.WorkerIsLowest(),
		offset:         uint64(workers[0]) << l.SequenceBits(),
		perTick:        uint64(len(workers)) * sequence,
		timeShift:      uint8(l.TimeShift()),
		sequenceBits:   uint8(l.SequenceBits()),
		workerIsLowest: l.WorkerIsLowest(),
		starts:         max(sequence/16, 1),
		Workers:        slices.Clone(workers),
		Layout:         l,
	}
	if s.workerIsLowest {
		s.starts = max(s.perTick/16, 1)
	}
	return s
}

// Fits says whether there are any workers, in rising order and all within the layout.
func Fits(l layout.Layout, workers []uint32) bool {
	for i := 1; i < len(workers); i++ {
		if workers[i-1] >= workers[i] {
			return false
		}
	}
	return len(workers) > 0 && workers[len(workers)-1] <= l.MaxWorker()
}

// tickOf gives the tick of the last ID, and whether the cursor holds one.
func (s *Space) tickOf(c Cursor) (tick layout.Tick, used bool) {
	// Masking a shift's count spares the check that the compiler would add.
	return layout.Tick(c >> (s.timeShift & 63)), c < unused
}

// continueTick gives up to want positions after c, which holds an ID, in the same tick.
func (s *Space) continueTick(c Cursor, want uint64) Run {
	return Run{c + 1, min(want, s.perTick-1-uint64(c)&s.positionMask)}
}

// startTick gives up to want positions at the start of tick.
//
// At low rates each ID is the first of its tick, and starting at 0 would put them all in one shard
// of id % shards. So random picks a start in the first sixteenth of the sequence, unless the last
// tick was used up, which shows that the whole of this one is needed.
func (s *Space) startTick(c Cursor, tick layout.Tick, want, random uint64) Run {
	var position uint64
	if usedUp := c < unused && uint64(c)&s.positionMask == s.perTick-1; !usedUp {
		position = random % s.starts
	}
	return Run{Cursor(uint64(tick)<<(s.timeShift&63) | position), min(want, s.perTick-position)}
}

// IDAt gives the ID at c.
func (s *Space) IDAt(c Cursor) int64 {
	if s.isPlain {
		return int64(uint64(c) + s.offset)
	}
	return s.idAmongWorkers(c)
}

// idAmongWorkers stays out of line, so that IDAt is small enough to be inlined.
//
//go:noinline
func (s *Space) idAmongWorkers(c Cursor) int64 {
	position := uint64(c) & s.positionMask
	var low uint64
	if count := uint64(len(s.Workers)); s.workerIsLowest {
		low = position/count<<(s.timeShift-s.sequenceBits) | uint64(s.Workers[position%count])
	} else {
		low = uint64(s.Workers[position>>s.sequenceBits])<<s.sequenceBits | position&(1<<s.sequenceBits-1)
	}
	return int64(uint64(c) - position + low)
}

// Write puts the IDs of run at the start of out.
func (s *Space) Write(run Run, out []int64) {
	for i := range out[:run.Len] {
		out[i] = s.IDAt(run.First + Cursor(i))
	}
}

// Scatter spreads seed over 64 bits, with the SplitMix64 finaliser. It is not for secrets.
func Scatter(seed uint64) uint64 {
	x := seed + 0x9E37_79B9_7F4A_7C15
	x = (x ^ x>>30) * 0xBF58_476D_1CE4_E5B9
	x = (x ^ x>>27) * 0x94D0_49BB_1331_11EB
	return x ^ x>>31
}
