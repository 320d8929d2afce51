from datetime import datetime, timedelta, timezone

import pytest

import flakelease
from flakelease.testing import FakeAgent, ManualClock, OffsetClock

NEW_YEAR = datetime(2030, 1, 1, tzinfo=timezone.utc)


def test_a_fake_halts_when_told_to():
    clock = ManualClock(NEW_YEAR)
    agent = FakeAgent("js53", clock=clock)
    first = agent.next_id()
    assert flakelease.parse(first, "js53").time == clock.now() == NEW_YEAR

    clock.set(NEW_YEAR - timedelta(seconds=2))
    with pytest.raises(flakelease.ClockBehindError) as halt:
        agent.next_id()
    assert halt.value.retry_after == 2

    clock.advance(3)
    agent.revoke()
    with pytest.raises(flakelease.LeaseLostError):
        agent.next_id()
    agent.grant()
    fenced = agent.next_fenced()
    assert fenced.id > first and fenced.epoch == 2

    clock.set(datetime(2100, 1, 1, tzinfo=timezone.utc))
    with pytest.raises(flakelease.LayoutExhaustedError):
        agent.next_id(timeout=3600)


@pytest.mark.parametrize("timeout", [None, 0])
def test_a_clock_that_stands_still_ends_a_call_that_needs_the_next_tick(timeout):
    with pytest.raises(flakelease.TickUsedUpError):
        FakeAgent(clock=ManualClock()).next_ids(5000, timeout=timeout)


def test_a_tick_longer_than_the_limit_on_a_stall_is_waited_out():
    layout = flakelease.Layout(
        "time:41,worker:4,sequence:1", tick=0.25, origin=NEW_YEAR.replace(2020)
    )
    assert len(set(FakeAgent(layout).next_ids(5))) == 5


def test_a_fakes_counters_start_at_one_and_fail_when_told_to():
    agent = FakeAgent()
    invoices = agent.counter("invoices")
    assert [invoices.next(), *invoices.next_values(2)] == [1, 2, 3]
    agent.set_counters_available(False)
    with pytest.raises(flakelease.CounterUnavailableError):
        invoices.next()
    agent.set_counters_available(True)
    agent.set_counter("invoices", start=1000, max=1000)
    assert invoices.next() == 1000
    with pytest.raises(flakelease.CounterExhaustedError):
        invoices.next()
    agent.delete_counter("invoices")
    with pytest.raises(flakelease.UnknownCounterError):
        invoices.next()


def test_a_fake_works_in_a_forked_child(script):
    script("""
        from flakelease.testing import FakeAgent

        agent = FakeAgent()
        assert in_child(lambda: agent.next_fenced().worker) != agent.next_fenced().worker
    """)


def test_an_offset_clock_follows_the_systems():
    clock, hour = OffsetClock(timedelta(hours=-2)), timedelta(hours=1)
    clock.advance(hour)
    before = datetime.now(timezone.utc) - timedelta(milliseconds=1)
    assert before <= clock.now() + hour <= datetime.now(timezone.utc) and clock.offset == -3600
    with pytest.raises(ValueError, match="offset"):
        clock.offset = float("inf")


def test_the_metrics_of_several_agents_declare_each_name_once():
    page = flakelease.to_prometheus(FakeAgent(pool="a"), FakeAgent(pool="b"))
    assert page.count("# TYPE flakelease_agent_ready ") == 1
    assert 'flakelease_agent_ready{pool="a"} 1\nflakelease_agent_ready{pool="b"} 1\n' in page
