import signal
from unittest import mock

import pytest

import flakelease
from servers import DEADLINE, wait_for


def test_values_rise_in_each_agent_and_never_repeat(cluster, connect):
    name = cluster.new_counter("--start", "1000")
    first = connect().counter(name)
    ours = [first.next(), first.next(timeout=DEADLINE), *first.next_values(5000), first.next()]
    theirs = connect().counter(name).next_values(100)
    assert ours[0] >= 1000 and ours == sorted(ours) and first.name == name
    assert len({*ours, *theirs}) == 5103 and first.next_values(0) == []


def test_an_agent_for_counters_only_takes_no_worker_and_with_no_reserve_leaves_no_gap(
    cluster, pool, connect
):
    name = cluster.new_counter("--start", "0")
    agent = connect(counters_only=True, counter_reserve=0)
    assert agent.counter(name).next_values(3) == [0, 1, 2]
    assert agent.status().ready and agent.counter(name).held() == 0 and not cluster.leases(pool)
    with pytest.raises(flakelease.NoWorkerError):
        agent.next_id()


def test_each_refusal_has_its_class(cluster, connect):
    agent = connect()
    for name in "missing", "not a name":
        with pytest.raises(flakelease.UnknownCounterError, match=name):
            agent.counter(name).next(timeout=DEADLINE)
    short = agent.counter(cluster.new_counter("--max", "2"))
    assert short.next_values(2, timeout=DEADLINE) == [1, 2]
    with pytest.raises(flakelease.CounterExhaustedError):
        short.next(timeout=DEADLINE)
    slow = agent.counter(cluster.new_counter("--max-rate", "3/day"))
    with pytest.raises(flakelease.RateExceededError) as refusal:
        slow.next_values(50, timeout=DEADLINE)
    assert refusal.value.retry_after > DEADLINE and isinstance(refusal.value, flakelease.MintError)
    assert agent.stats().failed_counter_calls == 4


def test_in_an_outage_one_call_waits_and_the_next_fail_at_once_until_it_ends(own_cluster):
    name, node = own_cluster.new_counter(), own_cluster.nodes["n0"]
    settings = {"counters_only": True, "counter_reserve": 0, "connect_timeout": DEADLINE}
    with flakelease.Agent(own_cluster.endpoints, **settings) as agent:
        node.send_signal(signal.SIGSTOP)
        with (
            mock.patch("flakelease._counter._DEFAULT_WAIT", 0.2),
            pytest.raises(flakelease.CounterUnavailableError),
        ):
            agent.counter(name).next()
        with mock.patch("time.sleep") as sleep, pytest.raises(flakelease.CounterUnavailableError):
            agent.counter(name).next()
        sleep.assert_not_called()
        node.send_signal(signal.SIGCONT)
        wait_for(lambda: agent.stats().segments)
        assert len(agent.counter(name).next_values(500)) == 500
