// Package driver has an agent's goroutines. They give the two keepers time, tokens and a network.
package driver

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/counter"
	"flakelease/internal/lease"
	"flakelease/internal/mint"
	"flakelease/internal/report"
	"flakelease/internal/transport"
	"flakelease/internal/wire"
)

const (
	// Timers see no suspend, no step of the wall clock and no injected clock, so the goroutines look
	// for themselves this often.
	longestSleep = 100 * time.Millisecond
	// During an outage, the agent warns at most this often.
	betweenWarnings = time.Minute
	// Shutdown gives the logger this long for its last lines, since the process may exit next.
	flushLimit = 100 * time.Millisecond
)

// Settings are an agent's, once they have been checked.
type Settings struct {
	Endpoints                       []string
	HTTP                            *transport.Client
	Pool                            string
	Terms                           lease.Terms
	CountersOnly                    bool
	CounterReserve, MaxBackwardStep time.Duration
	Clock                           clock.Source
	// Log writes through LogQueue.
	Log      *slog.Logger
	LogQueue *report.LogQueue
	// IsAwaited says that a caller waits for Connected, and needs no warnings until then.
	IsAwaited bool
}

// Driver is a running agent.
type Driver struct {
	Shared   *report.Shared
	Registry *Registry
	// Connected gets nil once the agent is ready, or a failure that waiting does not mend.
	Connected chan *wire.Failure

	settings Settings
	// stopping ends at Shutdown. Then done is closed when the lease is handed back.
	stopping context.Context
	stop     context.CancelFunc
	done     chan struct{}
	// requests ends those that are still under way when the agent ends.
	requests context.Context
}

// Start starts an agent's goroutines.
func Start(settings Settings) (*Driver, error) {
	// This only spreads the timing of requests, but it also shows that tokens can be drawn.
	var seed [8]byte
	if _, err := io.ReadFull(rand.Reader, seed[:]); err != nil {
		return nil, fmt.Errorf("the system gave no random bits: %w", err)
	}
	holder := lease.NewHolder(settings.Terms, binary.LittleEndian.Uint64(seed[:]))
	minter := mint.NewMinter(holder.Generator, settings.Clock, settings.MaxBackwardStep, !settings.CountersOnly)
	d := &Driver{
		Shared:    report.NewShared(minter, settings.Pool, settings.Log),
		Registry:  NewRegistry(),
		Connected: make(chan *wire.Failure, 1),
		settings:  settings,
		done:      make(chan struct{}),
	}
	d.stopping, d.stop = context.WithCancel(context.Background())
	go d.run(holder)
	return d, nil
}

func (d *Driver) run(holder *lease.Holder) {
	defer close(d.done)
	defer d.settings.HTTP.Close()
	requests, endRequests := context.WithCancel(context.Background())
	defer endRequests()
	d.requests = requests

	counters := newCounterDriver(d, counter.NewKeeper(d.settings.CounterReserve))
	if d.settings.CountersOnly {
		counters.run()
	} else {
		var running sync.WaitGroup
		running.Add(1)
		go func() {
			defer running.Done()
			counters.run()
		}()
		newLeaseDriver(d, holder, counters.refusedAsClone).run()
		running.Wait()
	}
	d.Shared.Publish()
}

// Shutdown ends minting, and then waits for the release until ctx ends. It relies on none of the
// agent's goroutines, which may be stuck in the user's clock, or may be the caller.
func (d *Driver) Shutdown(ctx context.Context) error {
	d.Shared.Minter.Generator.Finish()
	d.stop()
	giveUp := time.NewTimer(lease.ReleaseLimit)
	defer giveUp.Stop()
	select {
	case <-d.done:
	case <-giveUp.C:
	case <-ctx.Done():
		select {
		case <-d.done:
		default:
			return ctx.Err()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, flushLimit)
	defer cancel()
	d.settings.LogQueue.Flush(ctx)
	return nil
}

// LikeliestCause says why the agent is not ready.
func (d *Driver) LikeliestCause() *wire.Failure {
	switch status := d.Shared.Status(); {
	case status.LastFailure != nil:
		return status.LastFailure
	case status.Workers != nil && status.Halt.Cause != mint.None:
		return wire.Failf(wire.UnusableLease, "%v", status.Halt)
	}
	return wire.Failf(wire.Unreachable, "no answer from %s; check that the cluster is up",
		strings.Join(d.settings.Endpoints, ", "))
}

// exchange is a request that has ended.
type exchange[Request any] struct {
	endpoint int
	request  *Request
	answer   wire.Answer
}

// send posts a request from a goroutine of its own, which gives the outcome to ended.
func send[Request any](d *Driver, e exchange[Request], post wire.Post, isRetry bool, ended chan<- exchange[Request]) {
	go func() {
		e.answer = d.settings.HTTP.Send(d.requests, d.settings.Endpoints[e.endpoint], post, isRetry)
		select {
		case ended <- e:
		case <-d.requests.Done():
		}
	}()
}

// systemToken reads the operating system's generator. One in memory would be copied with the
// process, and would give every copy the same tokens.
func systemToken() (wire.Token, *wire.Failure) {
	var bits [16]byte
	if _, err := io.ReadFull(rand.Reader, bits[:]); err != nil {
		return "", wire.Failf(wire.NoRandomness,
			"the system gave no random bits for a lease token (%v); check that getrandom is allowed", err)
	}
	return wire.Token(hex.EncodeToString(bits[:])), nil
}
