package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/exact"
	"flakelease/internal/layout"
)

// Answer is what came back for a request, as it travelled.
type Answer struct {
	// Server names the endpoint, for messages.
	Server string
	Status int
	Stamp  Stamp
	Body   []byte
	// Lost says why there is no answer, if there is none.
	Lost *Failure
}

// read gives the failure that the answer holds. If it is a success, parse reads its body.
func (a Answer) read(parse func(body []byte) error) *Failure {
	const foreign = "%s answered with %s; check that it is a flakelease node's client port"
	if a.Lost != nil {
		return a.Lost
	}
	if a.Status/100 != 2 {
		// A load balancer's error is no refusal, since it may have passed the request on first.
		return cmp.Or(readRefusal(a.Body), Failf(Unreachable, foreign, a.Server, strconv.Itoa(a.Status)))
	}
	if err := parse(a.Body); err != nil {
		return Failf(Unreachable, foreign, a.Server, fmt.Sprintf("an unexpected body (%v)", err))
	}
	return nil
}

// Lease reads the answer to an acquisition or a renewal.
func (a Answer) Lease() (lease *Lease, failure *Failure) {
	failure = a.read(func(body []byte) (err error) {
		lease, err = readLease(body)
		return err
	})
	return lease, failure
}

// Released reads the answer to a release.
func (a Answer) Released() *Failure {
	var validity struct {
		Epoch uint64 `json:"epoch"`
		Open  bool   `json:"open"`
	}
	return a.read(func(body []byte) error { return exact.Decode(body, &validity, "epoch", "open") })
}

// Segment reads the answer to a request for a segment.
func (a Answer) Segment() (segment Segment, failure *Failure) {
	failure = a.read(func(body []byte) (err error) {
		segment, err = readSegment(body)
		return err
	})
	return segment, failure
}

// Contacted reads the answer to a request that only shows evidence.
func (a Answer) Contacted() *Failure {
	return a.read(func(body []byte) error { return exact.Decode(body, &struct{}{}) })
}

// Lease is the right to mint IDs on some workers, with times from NotBefore up to NotAfter.
type Lease struct {
	Epoch     uint64        `json:"epoch"`
	Workers   []uint32      `json:"workers"`
	Holder    string        `json:"holder"`
	NotBefore clock.Wall    `json:"not_before_ms"`
	NotAfter  clock.Wall    `json:"not_after_ms"`
	TTLMs     uint64        `json:"ttl_ms"`
	Layout    layout.Layout `json:"layout"`
}

// TTL says how far past the holder's clock each renewal moves the ceiling.
func (l *Lease) TTL() time.Duration { return clock.Millis(l.TTLMs) }

func readLease(body []byte) (*Lease, error) {
	var answer struct {
		Lease
		// The decoder would read a null in a list of numbers as worker 0.
		Workers []*uint32 `json:"workers"`
	}
	err := exact.Decode(body, &answer, "pool", "epoch", "workers", "holder", "not_before_ms", "not_after_ms",
		"ttl_ms", "layout")
	if err != nil {
		return nil, err
	}
	for _, worker := range answer.Workers {
		if worker == nil {
			return nil, errors.New("one of its workers is null")
		}
		answer.Lease.Workers = append(answer.Lease.Workers, *worker)
	}
	return &answer.Lease, nil
}

// Segment is Count consecutive values of a counter, which nobody else is given.
type Segment struct {
	First, Count uint64
	// MaxPerDay is the counter's highest average rate, or zero if the node does not know it.
	MaxPerDay uint64
}

func readSegment(body []byte) (segment Segment, err error) {
	var answer struct {
		First   json.Number `json:"first"`
		Count   uint64      `json:"count"`
		MaxRate *string     `json:"max_rate"`
	}
	if err := exact.Decode(body, &answer, "first", "count"); err != nil {
		return Segment{}, err
	}
	segment.Count = answer.Count
	segment.First, err = strconv.ParseUint(string(answer.First), 10, 64)
	if err == nil && answer.MaxRate != nil {
		segment.MaxPerDay, err = perDay(*answer.MaxRate)
	}
	return segment, err
}

// perDay reads a rate as the cluster writes it, such as 1000/s.
func perDay(rate string) (uint64, error) {
	const secondsInDay, maxPerSecond = 86_400, 1_000_000_000
	digits, unit, _ := strings.Cut(rate, "/")
	seconds := map[string]uint64{"s": 1, "min": 60, "h": 3600, "day": secondsInDay}[unit]
	count, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || count == 0 || count > maxPerSecond*seconds {
		return 0, fmt.Errorf("%.40q is not a rate", rate)
	}
	return count * (secondsInDay / seconds), nil
}
