package layout

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/exact"
)

const (
	maxFieldBits = 31
	maxTick      = 10 * time.Second
)

// New reads a preset's name, or fields such as time:41,worker:6,sequence:16. A tick or an origin
// that is not nil replaces the preset's. Fields need an origin, and default to a tick of 1 ms.
func New(spec string, tick *time.Duration, origin *clock.Wall) (Layout, error) {
	spec = strings.ToLower(strings.TrimSpace(spec))
	l, isPreset := presets[spec]
	if !isPreset {
		if !strings.Contains(spec, ":") {
			return Layout{}, fmt.Errorf("unknown layout %q: use twitter, discord, instagram, "+
				"sonyflake, js53, or fields such as time:41,worker:6,sequence:16", spec)
		}
		var err error
		if l, err = fromFields(spec); err != nil {
			return Layout{}, fmt.Errorf("impossible layout: %w", err)
		}
		if origin == nil {
			return Layout{}, errors.New("a custom layout needs an origin, the instant of tick 0")
		}
	}
	if origin != nil {
		l.origin = *origin
	}
	if tick != nil {
		if *tick <= 0 || *tick > maxTick || *tick%time.Millisecond != 0 {
			return Layout{}, fmt.Errorf("a tick must be whole milliseconds, from 1ms to 10s, and not %v", *tick)
		}
		l.tickMs = uint32(tick.Milliseconds())
	}
	// This keeps every conversion between ticks and instants free of overflow.
	if uint64(l.EndTick()) > clock.Excess(math.MaxInt64, uint64(l.origin))/uint64(l.tickMs) {
		return Layout{}, errors.New("impossible layout: its time field runs past the year 292,000,000")
	}
	return l, nil
}

func fromFields(spec string) (Layout, error) {
	var names []string
	widths := map[string]uint8{}
	for _, item := range strings.Split(spec, ",") {
		name, digits, _ := strings.Cut(item, ":")
		width, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 8)
		if err != nil {
			return Layout{}, fmt.Errorf("%q is not a field and its width, as in time:41", item)
		}
		name = strings.TrimSpace(name)
		names, widths[name] = append(names, name), uint8(width)
	}
	order := strings.Join(names, ",")
	l := Layout{widths["time"], widths["worker"], widths["sequence"], order == "time,sequence,worker", 1, 0}
	switch total := uint(l.timeBits) + l.TimeShift(); {
	case order != "time,worker,sequence" && !l.workerIsLowest:
		return l, errors.New("it needs time first, then worker and sequence in either order")
	case total > 64:
		return l, fmt.Errorf("its fields add up to %d bits, and an ID has 64", total)
	case l.timeBits < 2 || l.sequenceBits == 0:
		return l, errors.New("it needs at least 2 bits of time and 1 of sequence")
	case max(l.workerBits, l.sequenceBits) > maxFieldBits:
		return l, fmt.Errorf("the worker and the sequence can have at most %d bits each", maxFieldBits)
	}
	return l, nil
}

type wireForm struct {
	Fields string      `json:"fields"`
	TickMs uint64      `json:"tick_ms"`
	Origin *clock.Wall `json:"origin_ms"`
}

// MarshalJSON writes the form that the cluster uses.
func (l Layout) MarshalJSON() ([]byte, error) {
	return json.Marshal(wireForm{l.Fields(), uint64(l.tickMs), &l.origin})
}

// UnmarshalJSON reads the form that the cluster uses, and refuses an impossible layout.
func (l *Layout) UnmarshalJSON(data []byte) (err error) {
	var form wireForm
	if err := exact.Decode(data, &form); err != nil {
		return fmt.Errorf("cannot read the layout: %w", err)
	}
	if form.Origin == nil {
		return errors.New("the layout has no origin_ms")
	}
	tick := clock.Millis(form.TickMs)
	*l, err = New(form.Fields, &tick, form.Origin)
	return err
}
