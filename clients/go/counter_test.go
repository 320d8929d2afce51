package flakelease_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"flakelease"
	"flakelease/flakeleasetest"
	"flakelease/internal/testkit"
)

func countersOnly(t *testing.T, node *mock, clock flakelease.Clock) *flakelease.Agent {
	config := configFor(node)
	config.CountersOnly, config.Clock = true, clock
	return connect(t, config)
}

func TestValuesRiseAcrossGoroutinesAndHandles(t *testing.T) {
	node := newMock(t)
	agent := countersOnly(t, node, nil)
	testkit.Race(t, 300, func() (int64, error) { return within(testkit.Patience, agent.Counter("invoices").NextContext)() })
	wantFailure(t, agent.NextID, flakelease.ErrNoWorker)
	if stats := agent.Stats(); stats.Segments < 2 || !stats.Status.Ready() || node.count("leases") > 0 {
		t.Errorf("got %+v", stats)
	}
}

func TestAValueInHandCostsNoAllocation(t *testing.T) {
	// On a frozen clock the agent never finds that it was suspended.
	node := newMock(t).override("segments", answer(200, `{"first":"1","count":10}`))
	invoices := countersOnly(t, node, flakeleasetest.NewClock(someday)).Counter("invoices")
	testkit.Eventually(t, "it holds values", func() bool { return invoices.Held() == 10 })
	if least := leastAllocations(func() { mustMint(t, invoices.Next) }); least != 0 {
		t.Errorf("a call made %v allocations", least)
	}
}

func TestWithNoReserveOnlyWhatACallWaitsForIsFetched(t *testing.T) {
	config := configFor(newMock(t))
	config.CountersOnly, config.CounterReserve, config.Clock = true, -1, flakeleasetest.NewClock(someday)
	invoices, values := connect(t, config).Counter("invoices"), make([]int64, 3)
	testkit.Must(t, invoices.FillContext(context.Background(), values))
	if !slices.Equal(values, []int64{1, 2, 3}) || invoices.Held() != 0 {
		t.Errorf("got %v, and holds %d", values, invoices.Held())
	}
}

func TestEachRefusalHasItsError(t *testing.T) {
	for _, c := range []struct {
		handler http.HandlerFunc
		want    error
		code    string
	}{
		{refuse("unknown_counter", ""), flakelease.ErrUnknownCounter, "unknown_counter"},
		{refuse("counter_exhausted", ""), flakelease.ErrCounterExhausted, "counter_exhausted"},
		{refuse("rate_exceeded", `,"retry_after_ms":3600000`), flakelease.ErrRateExceeded, "rate_exceeded"},
		{refuse("forbidden", ""), flakelease.ErrCounterRefused, "refused"},
	} {
		agent := countersOnly(t, newMock(t).override("segments", c.handler), nil)
		err := wantFailure(t, within(testkit.Patience, agent.Counter("invoices").NextContext), c.want)
		failed, refusal, isRate := new(flakelease.CounterError), new(flakelease.APIError), c.code == "rate_exceeded"
		if errors.Is(err, context.DeadlineExceeded) || !errors.As(err, &failed) || !errors.As(err, &refusal) ||
			failed.Code() != c.code || failed.Temporary() != isRate || (failed.RetryAfter == time.Hour) != isRate ||
			agent.Stats().FailedCounterCalls != 1 {
			t.Errorf("got %#v", err)
		}
	}
}

func TestANameThatCouldReachAnotherRouteIsNeverSent(t *testing.T) {
	node := newMock(t)
	agent := countersOnly(t, node, nil)
	for _, name := range []string{"", "..", "a/b", "a?b", "é"} {
		wantFailure(t, agent.Counter(name).Next, flakelease.ErrUnknownCounter)
	}
	if node.count("segments") > 0 {
		t.Error("a request was made")
	}
}

func TestInALongOutageNextFailsAtOnceAndNextContextWaits(t *testing.T) {
	t.Parallel()
	node, clock := newMock(t).override("segments", answer(503, "")), flakeleasetest.NewClock(someday)
	agent := countersOnly(t, node, clock)
	invoices := agent.Counter("invoices")
	// Each step is too short for a suspend, and brings one retry.
	for step := range uint64(5) {
		if step > 0 {
			clock.Advance(1500 * time.Millisecond)
		}
		testkit.Eventually(t, "a request has failed", func() bool { return agent.Stats().FailedRequests > step })
	}
	wantFailure(t, invoices.TryNext, flakelease.ErrCounterUnavailable)
	started := time.Now()
	wantFailure(t, invoices.Next, flakelease.ErrCounterUnavailable)
	if waited := time.Since(started); waited >= 5*time.Second {
		t.Errorf("Next waited for %v", waited)
	}
	wantFailure(t, within(time.Millisecond, invoices.NextContext), flakelease.ErrCounterUnavailable, context.DeadlineExceeded)

	node.override("segments", nil)
	clock.Advance(1500 * time.Millisecond)
	mustMint(t, within(testkit.Patience, invoices.NextContext))
}

func TestWithNoAnswerYetTryNextIsEmptyAndNextContextWaitsUntilTheShutdown(t *testing.T) {
	agent := countersOnly(t, newMock(t).override("segments", hang), nil)
	wantFailure(t, agent.Counter("invoices").TryNext, flakelease.ErrCounterEmpty)
	if failed := agent.Stats().FailedCounterCalls; failed > 0 {
		t.Errorf("%d calls count as failed", failed)
	}
	time.AfterFunc(50*time.Millisecond, func() { _ = agent.Close() })
	_, err := agent.Counter("invoices").NextContext(context.Background())
	testkit.WantError(t, err, flakelease.ErrShutDown)
}

func TestFakeCountersHaveNoGapsAndFailWhenTold(t *testing.T) {
	cluster := flakeleasetest.NewCluster(flakelease.Twitter, nil)
	invoices := cluster.Agent().Counter("invoices")
	if all := testkit.Race(t, 500, invoices.Next); all[0] != 1 || all[len(all)-1] != 2000 {
		t.Errorf("got %d to %d", all[0], all[len(all)-1])
	}
	cluster.SetCounter("invoices", 5, 2002)
	testkit.WantError(t, invoices.Fill(make([]int64, 3)), flakelease.ErrCounterExhausted)
	if value := mustMint(t, invoices.TryNext); value != 2001 {
		t.Errorf("got %d", value)
	}
	cluster.SetCountersAvailable(false)
	wantFailure(t, invoices.Next, flakelease.ErrCounterUnavailable)
	cluster.SetCountersAvailable(true)
	cluster.DeleteCounter("invoices")
	wantFailure(t, invoices.Next, flakelease.ErrUnknownCounter)
}
