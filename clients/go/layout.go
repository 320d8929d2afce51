package flakelease

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"flakelease/internal/backing"
	"flakelease/internal/clock"
	"flakelease/internal/layout"
)

// The errors of reading IDs and layouts, for [errors.Is].
var (
	// ErrInvalidID means that a text or a number is not an ID, or not one of this layout.
	ErrInvalidID = errors.New("flakelease: invalid ID")
	// ErrInvalidLayout means that a layout's name is unknown, or its fields cannot make an ID.
	ErrInvalidLayout = errors.New("flakelease: invalid layout")
	// ErrEmptyRange means that no ID of the layout can carry any instant of a span of time.
	ErrEmptyRange = errors.New("flakelease: no IDs in that span")
)

// Layout says how an ID's bits are divided between time, worker and sequence. Layouts can be
// compared with ==. The zero Layout is [Twitter], a pool's default.
type Layout struct{ unlessTwitter layout.Layout }

// The presets.
var (
	// Twitter has time 41, worker 10 and sequence 12, in ticks of 1 ms from November 2010.
	Twitter = layoutOf(layout.Twitter)
	// Discord has time 42, worker 10 and sequence 12, in ticks of 1 ms from 2015.
	Discord = layoutOf(layout.Discord)
	// Instagram has time 41, worker 13 and sequence 10, in ticks of 1 ms from August 2011.
	Instagram = layoutOf(layout.Instagram)
	// Sonyflake has time 39, sequence 8 and worker 16, in ticks of 10 ms from September 2014.
	Sonyflake = layoutOf(layout.Sonyflake)
	// JS53 has time 41, worker 5 and sequence 7, in ticks of 1 ms from 2026. Its IDs fit a
	// JavaScript number.
	JS53 = layoutOf(layout.JS53)
)

func layoutOf(l layout.Layout) Layout {
	if l == layout.Twitter {
		return Layout{}
	}
	return Layout{l}
}

func (l Layout) inner() layout.Layout {
	if l == (Layout{}) {
		return layout.Twitter
	}
	return l.unlessTwitter
}

func init() {
	backing.LayoutOf = func(l any) layout.Layout { return l.(Layout).inner() }
}

// NewLayout reads a preset's name, or fields such as "time:41,worker:6,sequence:16" with the highest
// first. A tick or an origin that is not zero replaces the preset's. For fields, the tick defaults
// to 1 ms, and the origin must be given: a guessed one would date every ID wrongly.
//
// It fails with [ErrInvalidLayout].
func NewLayout(spec string, tick time.Duration, origin time.Time) (Layout, error) {
	var givenTick *time.Duration
	var givenOrigin *clock.Wall
	if tick != 0 {
		givenTick = &tick
	}
	if wall := clock.WallOf(origin); !origin.IsZero() {
		if !wall.Time().Equal(origin) {
			return Layout{}, fmt.Errorf("%w: the origin %v is not a whole millisecond from 1970 on", ErrInvalidLayout, origin)
		}
		givenOrigin = &wall
	}
	l, err := layout.New(spec, givenTick, givenOrigin)
	if err != nil {
		return Layout{}, fmt.Errorf("%w: %w", ErrInvalidLayout, err)
	}
	return layoutOf(l), nil
}

// String gives a preset's name, or else the fields, the tick and the origin.
func (l Layout) String() string { return l.inner().String() }

// Fields gives the fields in the form that [NewLayout] reads.
func (l Layout) Fields() string { return l.inner().Fields() }

// Tick gives the length of one tick.
func (l Layout) Tick() time.Duration { return l.inner().TickLength() }

// Origin gives the instant at which tick 0 starts.
func (l Layout) Origin() time.Time { return l.inner().Origin().Time() }

// End gives the instant at which the time field runs out.
func (l Layout) End() time.Time { return l.inner().End().Time() }

// MaxWorker gives the highest worker.
func (l Layout) MaxWorker() uint32 { return l.inner().MaxWorker() }

// Parts are the fields of one ID.
type Parts struct {
	// Time is the start of the tick in which the ID was minted, in UTC.
	Time             time.Time
	Worker, Sequence uint32
}

// Decode takes an ID apart.
//
// It fails with [ErrInvalidID] if the ID is negative, or has more bits than this layout.
func (l Layout) Decode(id int64) (Parts, error) {
	tick, worker, sequence, ok := l.inner().Decode(uint64(id))
	if !ok {
		return Parts{}, fmt.Errorf("%w: %d does not fit the layout %v", ErrInvalidID, id, l)
	}
	return Parts{Time: l.inner().TimeOf(tick).Time(), Worker: worker, Sequence: sequence}, nil
}

// IDRange gives the lowest and the highest ID that can be minted from one instant up to, but not
// including, another. A tick that lies partly in the span counts whole, so that no ID is missed.
//
// It fails with [ErrEmptyRange] if the span is empty, or lies wholly outside the time field.
func (l Layout) IDRange(from, to time.Time) (lowest, highest int64, err error) {
	if !to.After(from) || !to.After(l.Origin()) || !from.Before(l.End()) {
		return 0, 0, fmt.Errorf("%w: it is from %v up to %v, and these IDs run from %v to %v",
			ErrEmptyRange, from.UTC(), to.UTC(), l.Origin(), l.End())
	}
	inner := l.inner()
	first, next := inner.RoundDown(clock.WallOf(from)), inner.RoundUp(clock.WallOf(to.Add(time.Millisecond-1)))
	return int64(first << inner.TimeShift()), int64(next<<inner.TimeShift() - 1), nil
}

// ParseID reads an ID in decimal, the form that it should have in JSON.
//
// It fails with [ErrInvalidID], which also wraps [strconv.ErrSyntax] or [strconv.ErrRange].
func ParseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err == nil && id >= 0 {
		return id, nil
	}
	cause := strconv.ErrRange
	if errors.Is(err, strconv.ErrSyntax) {
		cause = strconv.ErrSyntax
	}
	return 0, fmt.Errorf("%w: %.40q is not a decimal number from 0 to 9223372036854775807 (%w)", ErrInvalidID, text, cause)
}
