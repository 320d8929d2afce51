package counter

import (
	"slices"
	"sync/atomic"

	"flakelease/internal/clock"
)

// span is the values from start up to end.
type span struct{ start, end uint64 }

// Stock is one counter's values in hand. Any goroutine may take or drop them, and only one at a
// time may add. The zero Stock is empty.
//
// Why a value cannot repeat, or fall:
//   - The cursor is the next value itself. A caller moves it up atomically, and so is alone in
//     having the values that it passed. It keeps them only if they lie in a granted segment.
//   - The cursor goes back only by one, and only for the caller that has just passed that value and
//     will not use it.
//   - The floor and the end repeat the present segment for the fast path. Both only rise, the floor
//     is written first and read last, and so a reader sees one segment, a part of one, or nothing.
type Stock struct {
	// The padding keeps the cursor, which every call writes, off the lines that every call reads.
	_      [128]byte
	cursor atomic.Uint64
	_      [120]byte

	floor, end atomic.Uint64
	// isOpen is false once the values have run out. Calls that went on moving the cursor then would
	// carry it through the next segment before that had arrived.
	isOpen atomic.Bool
	// segments rise, and the first few may be used up. The slice is replaced, never changed.
	segments atomic.Pointer[[]span]
}

func (s *Stock) spans() []span {
	if segments := s.segments.Load(); segments != nil {
		return *segments
	}
	return nil
}

// TakeOne gives the next value, if there is one.
func (s *Stock) TakeOne() (value uint64, ok bool) {
	if s.isOpen.Load() {
		value = s.cursor.Add(1) - 1
		if value < s.end.Load() && value >= s.floor.Load() {
			return value, true
		}
		for _, segment := range s.spans() {
			if segment.start <= value && value < segment.end {
				s.open(segment)
				return value, true
			}
		}
		// The next segment may begin with this very value.
		s.cursor.CompareAndSwap(value+1, value)
	}
	value, count := s.Take(1)
	return value, count > 0
}

// Take gives up to most consecutive values, or a count of zero if there are none. Most is at least 1.
func (s *Stock) Take(most uint64) (first, count uint64) {
	for segments := s.spans(); len(segments) > 0; {
		seen, segment := s.cursor.Load(), segments[0]
		if seen >= segment.end {
			segments = segments[1:]
			continue
		}
		first = max(seen, segment.start)
		count = min(most, segment.end-first)
		if s.cursor.CompareAndSwap(seen, first+count) {
			s.open(segment)
			return first, count
		}
	}
	s.isOpen.Store(false)
	return 0, 0
}

// Fill fills values if the stock holds enough, and gives the part that is left: all or none, unless
// another goroutine takes the last values meanwhile.
func (s *Stock) Fill(values []int64) (left []int64) {
	if len(values) > 1 && s.Held() < uint64(len(values)) {
		return values
	}
	for len(values) > 0 {
		first, count := s.Take(uint64(len(values)))
		if count == 0 {
			break
		}
		for i := range values[:count] {
			values[i] = int64(first) + int64(i)
		}
		values = values[count:]
	}
	return values
}

// open lets the fast path take from segment.
func (s *Stock) open(segment span) {
	if s.end.Load() < segment.end {
		raise(&s.floor, segment.start)
		raise(&s.end, segment.end)
	}
	if !s.isOpen.Load() {
		s.isOpen.Store(true)
	}
}

// Held says how many values are left.
func (s *Stock) Held() (count uint64) {
	cursor := s.cursor.Load()
	for _, segment := range s.spans() {
		count += clock.Excess(segment.end, max(segment.start, cursor))
	}
	return count
}

// Add adds a segment that lies above all earlier ones.
func (s *Stock) Add(first, count uint64) {
	kept, cursor, segment := slices.Clone(s.spans()), s.cursor.Load(), span{first, first + count}
	if len(kept) > 0 && kept[len(kept)-1].end > first {
		panic("flakelease: a counter's segments must rise")
	}
	kept = slices.DeleteFunc(kept, func(earlier span) bool { return earlier.end < cursor })
	if last := len(kept) - 1; last >= 0 && kept[last].end == first {
		segment.start, kept = kept[last].start, kept[:last]
	}
	kept = append(kept, segment)
	s.segments.Store(&kept)
}

// Clear gives up every value that is left.
func (s *Stock) Clear() {
	if segments := s.segments.Swap(nil); segments != nil {
		end := (*segments)[len(*segments)-1].end
		raise(&s.floor, end)
		raise(&s.cursor, end)
	}
}

// raise moves word up to value, unless it is higher already.
func raise(word *atomic.Uint64, value uint64) {
	for {
		if seen := word.Load(); seen >= value || word.CompareAndSwap(seen, value) {
			return
		}
	}
}
