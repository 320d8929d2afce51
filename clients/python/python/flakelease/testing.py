"""An agent for your own tests, which needs no cluster, and clocks that a test can move."""

from . import _arguments, _native
from ._agent import DEFAULT_BACKWARD_STEP, Agent
from ._clock import Clock, ManualClock, OffsetClock, native_clock
from ._layout import Layout, as_layout

__all__ = ["FakeAgent", "ManualClock", "OffsetClock"]

_VALUES = range(2**63)


class FakeAgent(Agent):
    """A real generator under a lease that nobody granted, and that never runs out.

    Its IDs can collide with those of any other process, so keep it out of production. Any name is
    a counter that starts at 1 and has no gaps. A forked child starts afresh.
    """

    def __init__(
        self,
        layout: Layout | str = "twitter",
        *,
        clock: Clock | None = None,
        pool: str = "default",
    ) -> None:
        source = _native.Source.fake(as_layout(layout)._layout, native_clock(clock))
        self._configure(source, _arguments.text("pool", pool), 0.0, DEFAULT_BACKWARD_STEP)
        self._session()

    def revoke(self) -> None:
        """Close the lease. Minting then raises LeaseLostError."""
        self._session().revoke()

    def grant(self) -> None:
        """Grant a new lease with the next epoch. It starts in the tick after the last ID's."""
        self._session().grant()

    def set_counter(self, name: str, start: int = 1, max: int = _VALUES[-1]) -> None:
        """Give a counter the values from start to max. Like a real one, it never goes back."""
        first, last = (
            _arguments.whole("start", start, _VALUES),
            _arguments.whole("max", max, _VALUES),
        )
        self._session().set_counter(name, first, last)

    def delete_counter(self, name: str) -> None:
        """Make a counter unknown, until set_counter() makes it again."""
        self._session().delete_counter(name)

    def set_counters_available(self, available: bool) -> None:
        """With False, every counter fails as it does when an outage has outlasted its reserve."""
        self._session().set_counters_available(available)

    def _session(self) -> _native.Session:
        # A fake has nothing to log or to release, and so needs no thread.
        return self._start(self._source)
