package driver

import (
	"testing"
	"time"

	"flakelease/internal/clock"
	"flakelease/internal/wire"
)

var (
	down    = wire.Failf(wire.Unreachable, "down")
	cutOff  = &wire.Failure{Code: "unavailable"}
	poolful = &wire.Failure{Code: wire.PoolExhausted}
)

func TestTheLeaseStaysOnlyWithANodeThatAnswersPromptlyForTheCluster(t *testing.T) {
	route := leaseRoute{failures: make([]*wire.Failure, 3)}
	for i, step := range []struct {
		wantEndpoint int
		failure      *wire.Failure
		isPrompt     bool
		wantCause    *wire.Failure
	}{
		{0, nil, true, nil}, {0, cutOff, true, cutOff}, {1, down, true, cutOff}, {2, poolful, true, poolful},
		{2, nil, false, nil}, {0, nil, true, nil}, {0, nil, true, nil},
	} {
		before := route.current
		endpoint, isRetry := route.next()
		route.note(endpoint, clock.Mono(i), step.failure, step.isPrompt)
		if endpoint != step.wantEndpoint || isRetry != (endpoint != before) || route.likeliestCause() != step.wantCause {
			t.Fatalf("step %d: got endpoint %d, and the cause %v", i, endpoint, route.likeliestCause())
		}
	}
	if route.note(2, 1, nil, true); route.current != 0 {
		t.Error("a late answer won the agent back")
	}
}

func TestCountersLeaveANodeThatIsSilentOrSpeaksOnlyForItself(t *testing.T) {
	route, now := counterRoute{endpoints: 2}, time.Now()
	want := func(endpoint int, after time.Duration) {
		t.Helper()
		now = now.Add(after)
		if got, _ := route.next(now); got != endpoint {
			t.Fatalf("got endpoint %d", got)
		}
	}
	want(0, 0)
	want(0, longestSilence-1)
	want(1, 1)
	route.note(0, down)
	route.note(1, &wire.Failure{Code: wire.UnknownCounter})
	want(1, time.Hour)
	route.note(1, cutOff)
	want(0, 0)
}

func TestACounterIsForgottenOnlyWhenNoCallHasBeenInItForAWhile(t *testing.T) {
	registry := NewRegistry()
	entry, later := registry.Enter("misspelt"), time.Now().Add(time.Hour)
	registry.takeAnnounced()
	if registry.forgetIfUnused(entry, later) {
		t.Error("it was forgotten during a call")
	}
	registry.Leave(entry)
	if registry.forgetIfUnused(entry, entry.left) || !registry.forgetIfUnused(entry, later) {
		t.Error("it was forgotten too soon, or never")
	}
	if registry.Enter("misspelt") == entry || len(registry.takeAnnounced()) != 1 {
		t.Error("the driver does not hear of it again")
	}
}
