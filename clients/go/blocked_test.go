package flakelease_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"flakelease"
	"flakelease/internal/testkit"
)

// returns gives call's error, and ends the test if call hangs.
func returns(t *testing.T, what string, call func() error) error {
	t.Helper()
	ended := make(chan error, 1)
	go func() { ended <- call() }()
	testkit.Eventually(t, what+" returns", func() bool { return len(ended) > 0 })
	return <-ended
}

func TestABlockedLoggerHoldsUpNeitherConnectNorRenewalsNorClose(t *testing.T) {
	t.Parallel()
	var log testkit.Log
	log.Gate.Shut()
	node, clock := newMock(t), new(testkit.HurriedClock)
	config := configFor(node)
	config.Clock, config.Logger = clock, slog.New(slog.NewTextHandler(&log, nil))
	var agent *flakelease.Agent
	testkit.Must(t, returns(t, "Connect", func() (err error) {
		agent, err = flakelease.Connect(context.Background(), config)
		return err
	}))
	testkit.Eventually(t, "the logger blocks", func() bool { return log.Gate.Caught() > 0 })
	clock.Hurry(time.Minute)
	testkit.Eventually(t, "it has renewed", func() bool { return agent.Stats().Renewals > 0 })
	testkit.Must(t, returns(t, "Close", agent.Close))
	wantFailure(t, agent.NextID, flakelease.ErrShutDown)
	testkit.Eventually(t, "the release has come", func() bool { return node.count("release") > 0 })
	log.Gate.Open()
	testkit.Eventually(t, "the line is written", func() bool { return strings.Contains(log.String(), "acquired a lease") })
}

type gatedClock struct {
	testkit.HurriedClock
	gate testkit.Gate
}

func (c *gatedClock) Wall() time.Time {
	c.gate.Pass()
	return time.Now()
}

func TestShutdownEndsMintingWhileTheAgentsGoroutinesAreStuck(t *testing.T) {
	t.Parallel()
	node, clock := newMock(t), new(gatedClock)
	config := configFor(node)
	config.Clock = clock
	agent := connect(t, config)
	mustMint(t, agent.NextID)
	clock.gate.Shut()
	defer clock.gate.Open()
	testkit.Eventually(t, "both goroutines are stuck", func() bool { return clock.gate.Caught() == 2 })
	clock.gate.Admit()
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	testkit.WantError(t, returns(t, "Shutdown", func() error { return agent.Shutdown(ended) }), context.Canceled)
	wantFailure(t, agent.NextID, flakelease.ErrShutDown)
	testkit.Must(t, returns(t, "Close", agent.Close))
}
