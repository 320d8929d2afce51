import asyncio
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import flakelease
from flakelease.testing import FakeAgent
from servers import DEADLINE


def test_threads_share_one_lease_and_get_rising_numbers_with_no_repeat(cluster, pool, connect):
    agent, start = connect(lazy=True), threading.Barrier(8)
    counter = agent.counter(cluster.new_counter())

    def work(_):
        start.wait()
        return [agent.next_id() for _ in range(20_000)], [counter.next() for _ in range(2000)]

    with ThreadPoolExecutor(8) as threads:
        ids, values = zip(*threads.map(work, range(8)), strict=True)
    for lists, total in (ids, 160_000), (values, 16_000):
        assert all(numbers == sorted(numbers) for numbers in lists)
        assert len(set().union(*lists)) == total
    assert len(cluster.leases(pool)) == 1


def test_importing_the_package_does_not_bring_the_gil_back():
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    assert has_gil != bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def test_each_call_has_an_asyncio_form_that_never_blocks_the_loop(cluster, pool, connect):
    name = cluster.new_counter()

    async def main():
        async with connect(lazy=True) as agent:
            counter = agent.counter(name)
            ids = await asyncio.gather(*[agent.next_id_async() for _ in range(100)])
            ids += [*await agent.next_ids_async(20_000), (await agent.next_fenced_async()).id]
            values = await asyncio.gather(*[counter.next_async() for _ in range(100)])
            return ids, values + await counter.next_values_async(900), agent.status().epoch

    with mock.patch("flakelease._waiting.time", None):
        ids, values, epoch = asyncio.run(main())
    assert (
        len(set(ids)) == 20_101 and len(set(values)) == 1000 and cluster.are_closed(pool, [epoch])
    )


def test_a_task_waits_out_a_halt_while_others_run():
    agent = FakeAgent()
    agent.revoke()

    async def main():
        with pytest.raises(flakelease.LeaseLostError):
            await agent.next_id_async()
        asyncio.get_running_loop().call_later(0.05, agent.grant)
        return await agent.next_fenced_async(timeout=DEADLINE)

    assert asyncio.run(main()).epoch == 2


def test_a_wait_can_be_cancelled(silent):
    agent = flakelease.Agent(silent, lazy=True, connect_timeout=3600)

    async def main():
        waits = agent.connect_async, agent.next_id_async, agent.counter("any").next_async
        for wait in waits:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(wait(), 0.05)

    asyncio.run(main())
