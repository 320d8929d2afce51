package flakelease

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"time"

	"flakelease/internal/driver"
	"flakelease/internal/lease"
	"flakelease/internal/mint"
	"flakelease/internal/report"
	"flakelease/internal/transport"
	"flakelease/internal/wire"
)

const (
	defaultConnectTimeout = 10 * time.Second
	defaultCounterReserve = 10 * time.Minute
)

// Config holds an agent's settings. Only Endpoints is required.
type Config struct {
	// Endpoints are any of the cluster's nodes, or a load balancer. An item may hold several, between
	// commas. One with no scheme is http, or https if CAFile is set, and its port defaults to 7400.
	Endpoints []string
	// Pool is the pool to lease from, "default" if empty. IDs are unique within one pool.
	Pool string
	// Holder is a label for people, which any number of agents may share. If empty, it is the host's
	// name and the process ID.
	Holder string
	// Workers is how many workers to lease, 1 if zero. Each adds the layout's sequence to every tick.
	Workers int
	// TTL is how long a renewal lasts. If zero, it is 30 s or the cluster's limit, whichever is less.
	// Minting survives an outage of about two thirds of it.
	TTL time.Duration

	// CountersOnly takes no lease, for a process that needs only counters. Connect then waits only
	// for the cluster's first answer, and Pool, Workers and TTL have no effect.
	CountersOnly bool
	// CounterReserve is how long the values held of each counter should last, at the rate at which
	// they are used. It is 10 minutes if zero. An outage shorter than this fails no call, and a restart
	// leaves a gap of about as many values. If it is negative, only what a call waits for is fetched.
	CounterReserve time.Duration

	// ConnectTimeout is how long Connect tries for, 10 s if zero. If it is negative, only the context
	// ends the wait.
	ConnectTimeout time.Duration
	// MaxBackwardStep is the largest backward step of the clock that NextID waits out, 10 ms if zero.
	// If it is negative, none is.
	MaxBackwardStep time.Duration
	// Clock replaces the system's clocks, for minting and for the timing of renewals and retries.
	Clock Clock

	// CAFile is a PEM file of the authorities to trust in place of the system's. A new version of
	// the file is taken up with no restart.
	CAFile string
	// Token is the bearer token to show to the cluster.
	Token string
	// TokenFile is a file that holds the bearer token. A new version is taken up with no restart.
	TokenFile string

	// Logger gets the agent's log. If nil, it is what slog.Default gives when the agent starts.
	// It is called from a goroutine of its own. If it falls far behind, lines are dropped.
	Logger *slog.Logger
}

// Format prints the settings for package fmt, with Token hidden.
func (c Config) Format(f fmt.State, verb rune) {
	if c.Token != "" {
		c.Token = "(hidden)"
	}
	// This type has no methods, so printing it does not come back here.
	type config Config
	fmt.Fprintf(f, fmt.FormatString(f, verb), config(c))
}

// LogValue gives the settings for package slog, with Token hidden.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprintf("%+v", c)) }

// Clock is a source of time. Supply your own to test what happens when clocks step, drift or freeze.
// Many goroutines call it at once.
type Clock interface {
	// Wall gives the time of day. It may step either way.
	Wall() time.Time
	// Monotonic gives the time since any fixed start. It is not negative, and never steps back.
	Monotonic() time.Duration
}

// settings checks the configuration, fills in its defaults, and reads its files.
func (c Config) settings() (s driver.Settings, err error) {
	s = driver.Settings{
		Pool:            cmp.Or(strings.TrimSpace(c.Pool), "default"),
		Terms:           lease.Terms{Holder: cmp.Or(c.Holder, defaultHolder()), Workers: uint32(c.Workers), TTL: c.TTL},
		CountersOnly:    c.CountersOnly,
		CounterReserve:  max(cmp.Or(c.CounterReserve, defaultCounterReserve), 0),
		MaxBackwardStep: max(cmp.Or(c.MaxBackwardStep, mint.DefaultBackwardStep), 0),
		Clock:           c.Clock,
		LogQueue:        new(report.LogQueue),
	}
	s.Log = s.LogQueue.Wrap(cmp.Or(c.Logger, slog.Default()).With("pool", s.Pool))
	switch {
	case !wire.IsName(s.Pool):
		return s, fmt.Errorf("%.128q is not a pool's name: %s", s.Pool, nameRule)
	case c.Workers < 0 || int64(c.Workers) > math.MaxUint32:
		return s, fmt.Errorf("cannot lease %d workers", c.Workers)
	case c.TTL != 0 && c.TTL < time.Millisecond:
		return s, fmt.Errorf("a TTL of %v is too short: give a duration such as 30 * time.Second", c.TTL)
	}
	if s.Endpoints, err = transport.ParseEndpoints(c.Endpoints, c.CAFile != ""); err != nil {
		return s, err
	}
	s.HTTP, err = transport.New(transport.Credentials{CAFile: c.CAFile, Token: c.Token, TokenFile: c.TokenFile}, s.Log)
	return s, err
}

const nameRule = "use letters, digits, '-', '_' and '.'"

func defaultHolder() string {
	// A label with no host's name will do.
	host, _ := os.Hostname()
	return fmt.Sprintf("%.64s:%d", host, os.Getpid())
}
