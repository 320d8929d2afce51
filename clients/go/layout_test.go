package flakelease_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"flakelease"
	"flakelease/internal/layout"
	"flakelease/internal/testkit"
	"flakelease/internal/traces"
)

func TestVectors(t *testing.T) {
	vectors, err := traces.Read("../traces/vectors.jsonl")
	testkit.Must(t, err)
	lines, err := vectors[0].Lines()
	testkit.Must(t, err)
	for _, line := range lines {
		var out traces.Object
		switch l, err := readLayout(t, line.Layout); {
		case line.Op != "layout" && line.Op != "decode":
			t.Fatalf("line %d: unknown op %q", line.Number, line.Op)
		case err != nil:
			out = traces.Object{"error": "invalid"}
		case line.Op == "layout":
			out = traces.Object{"fields": l.Fields(), "tick_ms": l.Tick().Milliseconds(), "max_worker": l.MaxWorker(),
				"origin_ms": l.Origin().UnixMilli(), "end_ms": fmt.Sprint(l.End().UnixMilli())}
		default:
			out = decode(t, l, line.ID)
		}
		if err := line.Check(out); err != nil {
			t.Error(err)
		}
	}
}

// readLayout takes the wire's form through the agent's reader, and then through the public one.
func readLayout(t *testing.T, text string) (flakelease.Layout, error) {
	if !strings.HasPrefix(text, "{") {
		return flakelease.NewLayout(text, 0, time.Time{})
	}
	var read layout.Layout
	if err := json.Unmarshal([]byte(text), &read); err != nil {
		return flakelease.Layout{}, err
	}
	l, err := flakelease.NewLayout(read.Fields(), read.TickLength(), read.Origin().Time())
	testkit.Must(t, err)
	return l, nil
}

func decode(t *testing.T, l flakelease.Layout, text string) traces.Object {
	id, err := flakelease.ParseID(text)
	var parts flakelease.Parts
	if err == nil {
		parts, err = l.Decode(id)
	}
	if err == nil {
		return traces.Object{"time_ms": parts.Time.UnixMilli(), "worker": parts.Worker, "sequence": parts.Sequence}
	}
	testkit.WantError(t, err, flakelease.ErrInvalidID)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return traces.Object{"error": "not_a_number"}
	case errors.Is(err, strconv.ErrRange):
		return traces.Object{"error": "out_of_range"}
	}
	return traces.Object{"error": "too_wide"}
}

func TestLayoutsCompareByValueAndTheZeroOneIsTwitter(t *testing.T) {
	spelt, err := flakelease.NewLayout("time:41, worker:10, sequence:12", 0, flakelease.Twitter.Origin())
	testkit.Must(t, err)
	if spelt != flakelease.Twitter || spelt != (flakelease.Layout{}) || spelt.String() != "twitter" || spelt == flakelease.Discord {
		t.Errorf("got %v", spelt)
	}
	_, err = flakelease.Discord.Decode(-1)
	testkit.WantError(t, err, flakelease.ErrInvalidID)
}

func TestAnOriginOrATickThatWouldBeRoundedIsRefused(t *testing.T) {
	for _, origin := range []time.Time{time.Unix(-1, 0), time.Unix(1, 500)} {
		_, err := flakelease.NewLayout("twitter", 0, origin)
		testkit.WantError(t, err, flakelease.ErrInvalidLayout)
	}
	for _, tick := range []time.Duration{-time.Second, 10, 1500 * time.Microsecond} {
		_, err := flakelease.NewLayout("twitter", tick, time.Time{})
		testkit.WantError(t, err, flakelease.ErrInvalidLayout)
	}
}

func TestIDRange(t *testing.T) {
	january := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		layout          flakelease.Layout
		from, to        time.Time
		lowest, highest int64
	}{
		{flakelease.Twitter, january, january.AddDate(0, 1, 0), 2006515713438646272, 2017749737272246271},
		{flakelease.JS53, time.Time{}, january.Add(time.Nanosecond), 0, 1<<12 - 1},
		{flakelease.Discord, time.Time{}, january.AddDate(900, 0, 0), 0, 1<<63 - 1},
	} {
		lowest, highest, err := c.layout.IDRange(c.from, c.to)
		if err != nil || lowest != c.lowest || highest != c.highest {
			t.Errorf("%v: got %d to %d, and %v", c, lowest, highest, err)
		}
	}
	for _, from := range []time.Time{january, january.AddDate(-1, 0, 0)} {
		_, _, err := flakelease.JS53.IDRange(from, january)
		testkit.WantError(t, err, flakelease.ErrEmptyRange)
	}
}
