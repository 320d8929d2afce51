import copy
import inspect
import logging
import os
import pickle
import signal
import time
from datetime import timedelta
from unittest import mock

import pytest

import flakelease
import servers
from flakelease.testing import OffsetClock
from servers import DEADLINE, wait_for


def test_ids_rise_and_carry_the_time_and_the_worker(connect):
    agent = connect()
    before = time.time()
    ids = [agent.next_id(), *agent.next_ids(20_000), agent.next_id(timeout=1), agent.next_id()]
    assert ids == sorted(set(ids)) and len(ids) == 20_003
    assert {type(id) for id in ids} == {int}
    first = flakelease.parse(ids[0])
    assert before - 0.001 <= first.time.timestamp() <= time.time()
    assert (first.worker,) == agent.status().workers
    assert agent.next_ids(0) == []


@pytest.mark.parametrize("layout", ["discord", "instagram", "sonyflake", "js53"])
def test_each_layout_mints_on_several_workers(cluster, connect, layout):
    agent = connect(pool=cluster.new_pool("--layout", layout), workers=3)
    status = agent.status()
    assert status.layout == flakelease.Layout(layout) and len(status.workers) == 3
    ids = agent.next_ids(13_000)
    assert ids == sorted(set(ids))
    assert {status.layout.parse(id).worker for id in ids} == set(status.workers)
    fenced = agent.next_fenced()
    assert (fenced.epoch, fenced.worker) == (status.epoch, status.layout.parse(fenced.id).worker)


def test_the_settings_reach_the_cluster(cluster, pool, connect):
    agent = connect(holder="orders", workers=2, ttl=timedelta(seconds=45))
    (lease,) = cluster.leases(pool)
    assert (lease["holder"], len(lease["workers"]), lease["ttl_ms"]) == ("orders", 2, 45_000)
    assert lease["epoch"] == agent.status().epoch and 0 < agent.status().time_left <= 45


def test_a_with_block_releases_the_lease_and_ends_minting(cluster, pool, connect):
    with connect(lazy=True) as agent:
        epoch = agent.next_fenced().epoch
        assert cluster.epochs(pool) == [epoch]
    assert cluster.are_closed(pool, [epoch])
    for call in agent.next_id, agent.next_fenced, agent.counter("any").next, agent.connect:
        with pytest.raises(flakelease.ShutDownError):
            call()
    agent.shutdown()


def test_an_agent_that_is_freed_releases_its_lease_and_its_files(cluster, pool):
    def pollers():
        paths = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
        return sum("eventpoll" in path for path in paths)

    before = pollers()
    agent = flakelease.Agent(cluster.endpoints, pool=pool, connect_timeout=DEADLINE)
    epochs = cluster.epochs(pool)
    del agent
    wait_for(lambda: cluster.are_closed(pool, epochs) and pollers() <= before)


def test_a_lazy_agent_takes_its_lease_at_first_use(cluster, pool, connect):
    agent, unused = connect(lazy=True), connect(lazy=True)
    agent.counter("any")
    unused.shutdown()
    assert cluster.leases(pool) == [] and pool in repr(agent)
    agent.next_id()
    assert cluster.epochs(pool) == [agent.status().epoch]
    stats = unused.stats()
    assert (stats.status.halt.cause, stats.status.layout, stats.acquisitions) == (
        "shut_down",
        None,
        0,
    )


def test_a_lazy_agent_waits_once_and_then_fails_at_once(silent):
    agent = flakelease.Agent(silent, lazy=True, connect_timeout=0.2)
    with pytest.raises(flakelease.NoLeaseError):
        agent.next_id()
    with mock.patch("time.sleep") as sleep, pytest.raises(flakelease.NoLeaseError):
        agent.next_id()
    sleep.assert_not_called()
    assert agent.stats().failed_mints == 2 and not agent.status().ready


def test_a_refusal_ends_the_wait_and_has_its_code(connect):
    with pytest.raises(flakelease.ConnectRejectedError, match="nowhere") as eager:
        connect(pool="nowhere", connect_timeout=float("inf"))
    with pytest.raises(flakelease.NoLeaseError, match="nowhere") as lazy:
        connect(pool="nowhere", connect_timeout=float("inf"), lazy=True).next_id()
    assert eager.value.code == lazy.value.code == "unknown_pool"


def test_connecting_times_out_and_can_be_tried_again(cluster, connect):
    pool = cluster.new_pool("--range", "0")
    first, second = connect(pool=pool), connect(pool=pool, lazy=True, connect_timeout=0.3)

    def attempt():
        try:
            second.connect()
        except flakelease.ConnectTimeoutError as error:
            return error.code
        return "connected"

    wait_for(lambda: attempt() == "pool_exhausted")
    first.shutdown()
    wait_for(lambda: attempt() == "connected")
    assert second.next_fenced().worker == 0


def test_a_revoked_lease_is_replaced_and_logged(cluster, pool, connect, caplog):
    caplog.set_level(logging.INFO, "flakelease")
    agent = connect(ttl=1.5)
    old = agent.next_fenced(timeout=DEADLINE)
    cluster.run("lease", "revoke", str(old.epoch), "--pool", pool)
    wait_for(lambda: agent.stats().acquisitions == 2)
    new = agent.next_fenced(timeout=DEADLINE)
    assert new.epoch > old.epoch and new.id > old.id

    def logged(level, text):
        lines = caplog.record_tuples
        return any(line[:2] == ("flakelease", level) and text in line[2] for line in lines)

    wait_for(lambda: logged(logging.INFO, f"pool={pool} workers={new.worker} epoch={new.epoch}"))
    assert logged(logging.WARNING, "minting halted")


def test_an_outage_halts_minting_and_a_timeout_waits_it_out(own_cluster):
    node = own_cluster.nodes["n0"]
    with flakelease.Agent(own_cluster.endpoints, ttl=0.5, connect_timeout=DEADLINE) as agent:
        before = agent.next_id(timeout=DEADLINE)
        node.send_signal(signal.SIGSTOP)
        wait_for(lambda: not agent.status().ready and time.sleep(0.5) is None)
        for call in agent.next_id, lambda: agent.next_ids(3, timeout=0.05):
            with pytest.raises(flakelease.LeaseExpiredError) as halt:
                call()
        stats = agent.stats()
        assert halt.value.temporary and stats.failed_mints == 2 and stats.halts["lease_expired"]
        page = flakelease.to_prometheus(agent)
        assert 'flakelease_agent_failed_mints_total{pool="default"} 2\n' in page
        node.send_signal(signal.SIGCONT)
        assert agent.next_id(timeout=DEADLINE) > before


def test_a_small_backward_step_is_waited_out_and_a_large_one_halts(connect):
    clock = OffsetClock()
    agent = connect(clock=clock, max_backward_step=0.3)
    first = agent.next_id()
    clock.offset = -0.25
    assert agent.next_id() > first
    clock.offset = -3600
    with pytest.raises(flakelease.ClockBehindError) as halt:
        agent.next_id()
    assert 3500 < halt.value.retry_after <= 3600
    clock.offset = 0
    assert agent.next_id(timeout=DEADLINE) > first


def test_tls_and_tokens(tmp_path):
    certs = tmp_path / "certs"
    servers.Cluster(servers.binary(), [servers.free_address()]).attempt(
        "certs", "--dir", certs, "n0=127.0.0.1"
    ).check_returncode()
    ca, token_file = certs / "ca.pem", tmp_path / "token"
    node = ["--ca", ca, "--cert", certs / "n0.pem", "--key", certs / "n0.key"]
    node += ["--tokens", certs / "tokens"]
    admin = ["--ca", ca, "--token-file", certs / "admin.token"]
    token, wrong = (certs / "agent.token").read_text(), "x" * 32
    with servers.served(tmp_path, 1, node, admin) as secure:

        def connect(**settings):
            return flakelease.Agent(secure.endpoints, connect_timeout=DEADLINE, **settings)

        with connect(ca_file=ca, token=token) as agent:
            assert secure.epochs() == [agent.next_fenced().epoch]
        with pytest.raises(flakelease.ConnectRejectedError) as refusal:
            connect(ca_file=str(ca), token=wrong)
        assert refusal.value.code == "unauthorized" and wrong not in str(refusal.value)

        untrusting = connect(token=token, lazy=True)
        assert "certificate" in wait_for(lambda: untrusting.status().last_failure)
        untrusting.shutdown()

        token_file.write_text(wrong)
        agent = connect(ca_file=ca, token_file=token_file, lazy=True)
        with pytest.raises(flakelease.NoLeaseError, match="unauthorized"):
            agent.next_id()
        token_file.write_text(token)
        assert agent.next_id(timeout=DEADLINE) > 0
        agent.shutdown()


@pytest.mark.released
def test_a_released_cluster_grants_renews_and_releases_but_has_no_counters(tmp_path):
    with servers.dev(tmp_path, servers.released_binary()) as old:
        with flakelease.Agent(old.endpoints, ttl=1.5, connect_timeout=DEADLINE) as agent:
            first = agent.next_fenced(timeout=DEADLINE)
            wait_for(lambda: agent.stats().renewals >= 2)
            assert first.epoch in old.epochs() and agent.next_id(timeout=DEADLINE) > first.id
            with pytest.raises(flakelease.CounterRefusedError):
                agent.counter("invoices").next(timeout=DEADLINE)
        assert first.epoch not in old.epochs()


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("endpoints", [], flakelease.SetupError),
        ("endpoints", "ftp://127.0.0.1:1", flakelease.SetupError),
        ("endpoints", None, TypeError),
        ("endpoints", [7400], TypeError),
        ("pool", "a/b", flakelease.SetupError),
        ("pool", None, TypeError),
        ("holder", 1, TypeError),
        ("workers", 0, flakelease.SetupError),
        ("workers", 2**40, flakelease.SetupError),
        ("workers", "2", TypeError),
        ("ttl", -1, flakelease.SetupError),
        ("ttl", "30s", TypeError),
        ("connect_timeout", float("nan"), flakelease.SetupError),
        ("counters_only", "false", TypeError),
        ("clock", time.time, TypeError),
        ("token", "two words", flakelease.SetupError),
        ("token_file", "no-such-file", flakelease.SetupError),
        ("ca_file", "", flakelease.SetupError),
    ],
)
def test_a_bad_setting_is_named(silent, name, value, error):
    with pytest.raises(error, match=name.split("_")[0].rstrip("s")):
        flakelease.Agent(**({"endpoints": silent} | {name: value}))


@pytest.mark.parametrize("name", ["token", "holder", "pool", "endpoints"])
def test_text_with_bad_bytes_is_named_and_not_shown(silent, name):
    with pytest.raises(flakelease.SetupError, match=name.rstrip("s")) as raised:
        flakelease.Agent(**({"endpoints": silent} | {name: "secret\udcff"}))
    error = raised.value
    assert "secret" not in repr([error, error.__cause__, error.__context__])


def test_a_span_too_large_for_a_float_counts_as_infinite(connect):
    agent = connect(connect_timeout=10**400)
    assert agent.next_id(timeout=10**400) > 0
    with pytest.raises(ValueError, match="timeout"):
        agent.next_id(timeout=-(10**400))
    with pytest.raises(ValueError, match="offset"):
        OffsetClock(10**400)


def test_a_connect_that_gets_no_answer_names_the_endpoint(silent):
    with pytest.raises(flakelease.ConnectTimeoutError, match="no lease after 50ms") as raised:
        flakelease.Agent(silent, connect_timeout=0.05)
    assert silent in str(raised.value)


def test_bad_arguments_are_named(connect):
    agent = connect()
    for count, error in [(-1, ValueError), (10**30, ValueError), (1.0, TypeError)]:
        for batch in agent.next_ids, agent.counter("any").next_values:
            with pytest.raises(error, match="count"):
                batch(count)
    for single in agent.next_id, agent.counter("any").next:
        with pytest.raises(ValueError, match="timeout"):
            single(timeout=-1)
        with pytest.raises(TypeError, match="positional"):
            single(1)
        with pytest.raises(TypeError, match="wait"):
            single(wait=1)
        assert str(inspect.signature(single)) == "(*, timeout=None)" and "Return" in single.__doc__
    with pytest.raises(TypeError, match="cannot be pickled"):
        copy.copy(agent)


def test_errors_cross_processes_whole(connect):
    with pytest.raises(flakelease.MintError) as raised:
        connect(pool="nowhere")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), str(error)) == (flakelease.ConnectRejectedError, str(raised.value))
    assert (error.cause, error.code, error.temporary) == ("rejected", "unknown_pool", False)
