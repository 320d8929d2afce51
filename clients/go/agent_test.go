package flakelease_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"flakelease"
	"flakelease/flakeleasetest"
	"flakelease/internal/testkit"
)

func TestABadSettingIsNamed(t *testing.T) {
	node, missing := newMock(t), filepath.Join(t.TempDir(), "missing")
	for want, spoil := range map[string]func(*flakelease.Config){
		"no endpoint":             func(c *flakelease.Config) { c.Endpoints = []string{" , "} },
		"is not a pool's name":    func(c *flakelease.Config) { c.Pool = "../counters" },
		"cannot lease -1 workers": func(c *flakelease.Config) { c.Workers = -1 },
		"30ns is too short":       func(c *flakelease.Config) { c.TTL = 30 },
		"one word":                func(c *flakelease.Config) { c.Token = "top secret" },
		"not both":                func(c *flakelease.Config) { c.Token, c.TokenFile = "secret", missing },
		"token file " + missing:   func(c *flakelease.Config) { c.TokenFile = missing },
		"CA file " + missing:      func(c *flakelease.Config) { c.CAFile = missing },
	} {
		config := configFor(node)
		spoil(&config)
		_, err := flakelease.New(config)
		testkit.WantError(t, err, flakelease.ErrInvalidConfig)
		if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}

func TestConnectFailsAtOnceWhenWaitingCannotHelp(t *testing.T) {
	_, err := flakelease.Connect(context.Background(), configFor(newMock(t).override("leases", refuse("unknown_pool", ""))))
	testkit.WantError(t, err, flakelease.ErrRejected)
	if refusal := new(flakelease.APIError); !errors.As(err, &refusal) || refusal.Code != "unknown_pool" {
		t.Errorf("got %v", err)
	}
}

func TestConnectRetriesUntilItsContextEndsAndGivesTheLastCause(t *testing.T) {
	node := newMock(t).override("leases", refuse("pool_exhausted", `,"retry_after_ms":20`))
	ctx, cancel := context.WithCancel(context.Background())
	failed := make(chan error, 1)
	go func() {
		_, err := flakelease.Connect(ctx, configFor(node))
		failed <- err
	}()
	testkit.Eventually(t, "it has asked often", func() bool { return node.count("leases") > 5 })
	cancel()
	err := <-failed
	testkit.WantError(t, err, flakelease.ErrNotConnected, context.Canceled)
	if refusal := new(flakelease.APIError); !errors.As(err, &refusal) || refusal.RetryAfter != 20*time.Millisecond {
		t.Errorf("got %v", err)
	}
}

func TestConnectTimesOutOnASilentNode(t *testing.T) {
	config := configFor(newMock(t).override("leases", hang))
	config.ConnectTimeout = 20 * time.Millisecond
	_, err := flakelease.Connect(context.Background(), config)
	testkit.WantError(t, err, flakelease.ErrNotConnected, context.DeadlineExceeded)
	if !strings.Contains(err.Error(), config.Endpoints[0]) {
		t.Errorf("the error does not name the endpoint: %v", err)
	}
}

func TestALazyAgentSaysWhyItWaitsAndThenMints(t *testing.T) {
	node, elsewhere := newMock(t), newMock(t)
	agent, err := flakelease.New(configFor(node.override("leases", hang)))
	testkit.Must(t, err)
	defer agent.Close()
	for want, handler := range map[string]http.HandlerFunc{
		"answered with 502":       answer(502, "Bad Gateway"),
		"answered with 302":       http.RedirectHandler(elsewhere.URL+"/v1/pools/default/leases", http.StatusFound).ServeHTTP,
		"it is not a JSON object": answer(200, strings.Repeat(" ", 1<<20)+"{}"),
		"no (unauthorized)":       refuse("unauthorized", ""),
	} {
		node.override("leases", handler)
		testkit.Eventually(t, "the status has "+want, func() bool {
			failure := agent.Status().LastFailure
			return failure != nil && strings.Contains(failure.Error(), want)
		})
		wantFailure(t, agent.NextID, flakelease.ErrNoLease)
	}
	node.override("leases", nil)
	mustMint(t, within(testkit.Patience, agent.NextIDContext))
	testkit.Eventually(t, "the failure is cleared", func() bool { return agent.Status().LastFailure == nil })
	if elsewhere.count("leases") > 0 {
		t.Error("it followed a redirect")
	}
}

func TestAnAgentLeavesNodesThatHangOrFail(t *testing.T) {
	t.Parallel()
	hung := newMock(t).override("leases", hang).override("segments", hang)
	failing := newMock(t).override("leases", refuse("unavailable", "")).override("segments", answer(502, ""))
	good := newMock(t)
	agent := connect(t, configFor(hung, failing, good))
	mustMint(t, agent.NextID)
	mustMint(t, within(testkit.Patience, agent.Counter("invoices").NextContext))
	testkit.Eventually(t, "each node has been tried", func() bool {
		return hung.count("leases") > 0 && failing.count("segments") > 0 && agent.Stats().FailedRequests >= 2
	})
}

func TestARefusedCloneDropsItsValuesAndReleasesNothing(t *testing.T) {
	t.Parallel()
	node, clock := newMock(t), flakeleasetest.NewClock(someday)
	config := configFor(node)
	config.Clock, node.ttlMs = clock, 3000
	agent := connect(t, config)
	invoices := agent.Counter("invoices")
	testkit.Eventually(t, "it holds values", func() bool { return invoices.Held() > 0 })
	node.override("renew", refuse("wrong_token", "")).override("leases", answer(503, "")).override("segments", hang)
	// This brings the renewal, and is too short to be taken for a suspend, which drops values too.
	clock.Advance(1500 * time.Millisecond)
	testkit.Eventually(t, "the values are dropped", func() bool { return invoices.Held() == 0 })
	wantFailure(t, agent.NextID, flakelease.ErrLeaseLost)
	testkit.Must(t, agent.Close())
	if node.count("release") > 0 {
		t.Error("it released its copy's lease")
	}
}

func TestAnAgentHaltsAtItsDeadlineAndResumesWithARenewal(t *testing.T) {
	t.Parallel()
	var log testkit.Log
	node, clock := newMock(t).override("renew", answer(503, "")), new(testkit.HurriedClock)
	config := configFor(node)
	config.Clock, config.Token, config.Logger = clock, "secret", slog.New(slog.NewTextHandler(&log, nil))
	agent := connect(t, config)
	changes := agent.Watch(context.Background())
	clock.Hurry(10 * time.Minute)
	wantFailure(t, agent.NextID, flakelease.ErrLeaseExpired)
	testkit.WantError(t, (<-changes).Halt, flakelease.ErrLeaseExpired)
	node.override("renew", nil)
	if status := <-changes; !status.Ready() || status.Epoch != 1 || status.TimeLeft < time.Minute {
		t.Errorf("got %+v", status)
	}
	testkit.Must(t, agent.Close())
	testkit.Eventually(t, "the log is written", func() bool { return strings.Contains(log.String(), "resumed") })
	want := `(?s)msg="acquired a lease" pool=default workers=3 epoch=1\n.*` +
		`level=WARN msg="minting halted" pool=default cause=lease_expired .*msg="minting resumed"`
	if !regexp.MustCompile(want).MatchString(log.String()) || strings.Contains(log.String(), "secret") {
		t.Errorf("the log is:\n%s", &log)
	}
}

func TestMaxBackwardStepSaysWhichStepIsAHalt(t *testing.T) {
	for setting, longest := range map[time.Duration]time.Duration{0: 10 * time.Millisecond, -1: 0, time.Second: time.Second} {
		config, clock := configFor(newMock(t)), flakeleasetest.NewClock(someday)
		config.Clock, config.MaxBackwardStep = clock, setting
		agent := connect(t, config)
		mustMint(t, agent.NextID)
		clock.Set(someday.Add(-longest))
		testkit.Must(t, agent.Status().Halt)
		clock.Set(someday.Add(-longest - time.Millisecond))
		testkit.WantError(t, agent.Status().Halt, flakelease.ErrClockBehind)
	}
}

func TestShutdownEndsMintingEvenIfItsContextHasEnded(t *testing.T) {
	t.Parallel()
	node := newMock(t).override("release", hang)
	config := configFor(node)
	// The limit on the release must hold on a clock that stands still.
	config.Clock = flakeleasetest.NewClock(someday)
	agent := connect(t, config)
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	testkit.WantError(t, agent.Shutdown(ended), context.Canceled)
	wantFailure(t, agent.NextID, flakelease.ErrShutDown)
	wantFailure(t, agent.Counter("invoices").Next, flakelease.ErrShutDown)
	testkit.Must(t, agent.Close())
	testkit.Eventually(t, "the release has come", func() bool { return node.count("release") == 1 })
}

func TestCloseLeavesNoGoroutineOrConnection(t *testing.T) {
	node := newMock(t)
	agent := connect(t, configFor(node))
	mustMint(t, within(testkit.Patience, agent.Counter("invoices").NextContext))
	node.override("segments", hang)
	agent.Counter("orders")
	testkit.Must(t, agent.Close())
	testkit.Eventually(t, "its goroutines have ended", func() bool {
		var stacks strings.Builder
		testkit.Must(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		return !strings.Contains(stacks.String(), "internal/driver") && !strings.Contains(stacks.String(), "persistConn")
	})
}
