"""Prints what one ID costs, beside snowflake-id and sonyflake-turbo. Exits with 1 on a missed target.

It needs a release build of this package, the two peers, and the flakelease binary: on the PATH, or
named by the variable FLAKELEASE.
"""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from snowflake import SnowflakeGenerator  # type: ignore[import-untyped]
from sonyflake_turbo import SonyFlake

import flakelease

# Each as its own manual writes it. The first is no call, and so is the cost of the measuring.
CALLS = ["pass", "agent.next_id()", "next(snowflake_id)", "next(sonyflake_turbo)"]
# Well inside one tick's IDs, so that no generator waits or fails.
BURST = 1000
# The name of a row, the calls in a sample, the seconds between samples, and the samples.
ROWS = [
    (f"bursts of {BURST:,}", BURST, 0.001, 1000),
    ("paced, a call each 10 µs", 1, 0.00001, 20_000),
    ("paced, a call each 100 µs", 1, 0.0001, 10_000),
    ("paced, a call each 1 ms", 1, 0.001, 2000),
]
# Calls take turns, with this many samples a turn, so that a change in load hits all alike.
TURN = 50


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@contextmanager
def cluster() -> Iterator[str]:
    """Run a cluster of one node, and give its endpoint."""
    binary, address = os.environ.get("FLAKELEASE", "flakelease"), free_address()
    with tempfile.TemporaryDirectory() as folder:
        serve = [binary, "serve", "--data-dir", folder, "--log-level", "error"]
        with subprocess.Popen(
            [*serve, "--listen", address, "--peer-listen", free_address()]
        ) as node:
            try:
                init = [binary, "cluster", "init", "--first-boot", "--endpoints", address]
                subprocess.run(init, check=True, capture_output=True)
                yield address
            finally:
                node.terminate()


def costs(names: dict[str, Any], calls: int, gap: float, samples: int) -> list[float]:
    """Return the nanoseconds that each call takes: the mean of the middle half of its samples."""
    # The wait is a busy one, as in a program that has other work between its calls.
    wait = f"until = clock() + {gap}\nwhile clock() < until: pass"
    scope = names | {"clock": time.perf_counter}
    timers = [timeit.Timer(call, wait, time.perf_counter_ns, scope) for call in CALLS]
    taken: list[list[float]] = [[] for _ in CALLS]
    for _ in range(samples // TURN):
        for timer, times in zip(timers, taken, strict=True):
            times += timer.repeat(TURN, calls)
    overhead, *means = (
        statistics.fmean(sorted(times)[samples // 4 : -samples // 4]) / calls for times in taken
    )
    return [mean - overhead for mean in means]


def main() -> int:
    print(
        "| calls | flakelease, ns | snowflake-id, ns | ratio | sonyflake-turbo, ns | ratio | met |"
    )
    print("|---|--:|--:|--:|--:|--:|---|")
    all_met = True
    with cluster() as endpoint, flakelease.Agent(endpoint, holder="bench") as agent:
        names = {
            "agent": agent,
            "snowflake_id": SnowflakeGenerator(1),
            # With one machine ID it would sleep after 256 calls.
            "sonyflake_turbo": SonyFlake(*range(256)),
        }
        for row, calls, gap, samples in ROWS:
            ours, plain, turbo = costs(names, calls, gap, samples)
            met = ours <= 0.25 * plain and ours < turbo
            all_met &= met
            print(
                f"| {row} | {ours:.0f} | {plain:.0f} | {ours / plain:.2f} "
                f"| {turbo:.0f} | {ours / turbo:.2f} | {'yes' if met else 'no'} |"
            )
    print("\nThe targets are ratios of at most 0.25, and below 1.")
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
