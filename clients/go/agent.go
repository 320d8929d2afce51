package flakelease

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"flakelease/internal/backing"
	"flakelease/internal/driver"
	"flakelease/internal/mint"
)

// A Connect that fails waits this long for the release of a lease that it could not use.
const abandonLimit = time.Second

// Agent mints IDs locally, under a lease that goroutines of its own keep. Make one for each process
// and pool, share it freely, and Close it. Its IDs rise strictly, across goroutines and leases.
type Agent struct {
	// These repeat the backing's, closer to the fast path.
	generator *mint.Generator
	minter    *mint.Minter
	backing   backing.Backing
}

func newAgent(b backing.Backing) *Agent { return &Agent{b.Shared.Minter.Generator, b.Shared.Minter, b} }

func init() {
	backing.NewAgent = func(b backing.Backing) any { return newAgent(b) }
}

// Connect starts an agent, and waits until it can mint. The context limits only that wait.
//
// It fails at once with [ErrInvalidConfig], or with [ErrRejected] for an unknown pool or a refused
// token. What may pass, such as a cluster that is down or a full pool, is retried. If that lasts
// until the context or ConnectTimeout ends, the error wraps [ErrNotConnected], the context's error
// or [context.DeadlineExceeded], and the last attempt's. A refusal is an [*APIError].
func Connect(ctx context.Context, config Config) (*Agent, error) {
	agent, running, err := start(config, true)
	if err != nil {
		return nil, err
	}
	if timeout := cmp.Or(config.ConnectTimeout, defaultConnectTimeout); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	started := time.Now()
	select {
	case failure := <-running.Connected:
		if failure == nil {
			return agent, nil
		}
		err = fmt.Errorf("%w: %w", ErrRejected, failureError(failure))
	case <-ctx.Done():
		err = fmt.Errorf("%w after %v (%w): %w", ErrNotConnected, time.Since(started).Round(time.Millisecond),
			ctx.Err(), failureError(running.LikeliestCause()))
	}
	var limit time.Duration
	if agent.generator.Current() != nil {
		limit = abandonLimit
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	// A release that takes longer goes on in the background.
	_ = agent.Shutdown(ctx)
	return nil, err
}

// New starts an agent, and returns at once. The agent asks for a lease until it has one, whatever
// the answers. Until then minting fails with [ErrNoLease], and [Agent.Status] says why.
//
// New fails only with [ErrInvalidConfig].
func New(config Config) (*Agent, error) {
	agent, _, err := start(config, false)
	return agent, err
}

func start(config Config, isAwaited bool) (_ *Agent, running *driver.Driver, err error) {
	settings, err := config.settings()
	if err == nil {
		settings.IsAwaited = isAwaited
		running, err = driver.Start(settings)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	return newAgent(backing.Backing{Shared: running.Shared, Registry: running.Registry, Shutdown: running.Shutdown}),
		running, nil
}

// Shutdown ends minting and every counter, and then releases the lease, so that its workers can be
// granted again at once. If the cluster does not answer within 3 s, the lease is left to lapse.
// It is safe to call more than once.
//
// It fails only with the context's error, if that ends first. Minting has ended even then, and the
// release goes on in the background.
func (a *Agent) Shutdown(ctx context.Context) error {
	a.backing.Registry.Close()
	return a.backing.Shutdown(ctx)
}

// Close is [Agent.Shutdown] with no context. It returns nil.
func (a *Agent) Close() error { return a.Shutdown(context.Background()) }
