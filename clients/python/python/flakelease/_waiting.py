"""All the waiting, written once for threads and for asyncio.

A call that may wait is a generator that yields how long to sleep. The native module never waits,
so each sleep is one of Python's own: it frees the GIL, and a signal or a cancellation ends it.
"""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeVar

from . import _native
from ._errors import ClockBehindError, Forked, MintError, TickUsedUpError
from ._native import monotonic

T = TypeVar("T")
Steps = Generator[float, None, T]

# The clock shows whole milliseconds, so the last one of a delay is slept in steps of this.
_SHORTEST_SLEEP = 0.0001
_LONGEST_SLEEP = 0.01
# A call with no timeout gives up when the agent's clock has not moved for this long.
_STALL_LIMIT = 0.1


def run(steps: Steps[T]) -> T:
    with closing(steps):
        try:
            while True:
                time.sleep(next(steps))
        except StopIteration as done:
            result: T = done.value
            return result


async def run_async(steps: Steps[T]) -> T:
    # A program that has no event loop is spared this slow import.
    import asyncio

    with closing(steps):
        try:
            while True:
                await asyncio.sleep(next(steps))
        except StopIteration as done:
            result: T = done.value
            return result


def again_if_forked(begin: Callable[[], Steps[T]]) -> Steps[T]:
    """Begin again in a child that was forked mid-call, so that it drops what its parent got."""
    while True:
        process = _native.process_number()
        try:
            result = yield from begin()
        except Forked:
            continue
        if process == _native.process_number():
            return result


def _pause_after(waited: float) -> float:
    """Polling at this pace adds at most an eighth to a wait."""
    return min(max(waited / 8, _SHORTEST_SLEEP), _LONGEST_SLEEP)


def outcome(pending: "_native.Pending[T]") -> Steps[T]:
    started = monotonic()
    try:
        while (result := pending.poll()) is None:
            yield _pause_after(monotonic() - started)
        return result
    finally:
        pending.cancel()


class Minting:
    """One call's attempts to mint, with its rules for when to wait."""

    def __init__(
        self, session: _native.Session, max_backward_step: float, timeout: float | None
    ) -> None:
        self._session, self._max_backward_step, self._timeout = session, max_backward_step, timeout
        self._started = monotonic()

    def part(self, most: int) -> Steps[tuple[list[int], int]]:
        """Get up to `most` IDs of one tick, and their epoch."""
        shown_ms, shown_since = None, 0.0
        while True:
            # Read before the attempt, so that a thread that was merely slow tries once more.
            now, wall_ms = monotonic(), self._session.wall_ms()
            if wall_ms != shown_ms:
                shown_ms, shown_since = wall_ms, monotonic()
            try:
                return self._session.try_fill(most)
            except MintError as error:
                pause = self._pause(error, now - self._started, now - shown_since)
                if pause is None:
                    if self._delay(error) is None or self._timeout is None:
                        self._session.count_failed_mint()
                    raise
            yield pause

    def _delay(self, error: MintError) -> float | None:
        """How long the error lasts, if it is a delay to wait out and not a halt."""
        span = error.retry_after or 0.0
        is_small_step = isinstance(error, ClockBehindError) and span <= self._max_backward_step
        return span if is_small_step or isinstance(error, TickUsedUpError) else None

    def _pause(self, error: MintError, waited: float, stood_still: float) -> float | None:
        """How long to sleep before the next attempt, or None to give up."""
        delay = self._delay(error)
        if self._timeout is not None:
            left = self._timeout - waited
        elif delay is not None:
            left = _STALL_LIMIT - stood_still
        else:
            left = self._session.first_wait_left()
        if left <= 0 or not error.temporary:
            return None
        if delay is None:
            return min(_pause_after(waited), left)
        return min(max(delay - 0.001, _SHORTEST_SLEEP), _LONGEST_SLEEP, left)
