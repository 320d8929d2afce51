package clock

import "time"

// Source is a pair of clocks that stands in for the system's.
type Source interface {
	Wall() time.Time
	Monotonic() time.Duration
}

// Read reads both clocks of source.
func Read(source Source) Now {
	return Now{Wall: WallOf(source.Wall()), Mono: Mono(max(source.Monotonic(), 0))}
}

var start = time.Now()

// System reads both of the system's clocks. The monotonic one may stand still during a suspend.
func System() Now {
	t := time.Now()
	return Now{Wall: WallOf(t), Mono: Mono(t.Sub(start))}
}

// SystemMono reads only the monotonic clock.
func SystemMono() Mono {
	return Mono(time.Since(start))
}
