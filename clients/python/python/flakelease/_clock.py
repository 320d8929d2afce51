"""Clocks that a test can move.

They are native, since the agent's thread reads its clock too, and must never call Python.
"""

import math
from datetime import datetime, timezone

from . import _arguments, _native
from ._arguments import MILLISECOND, UNIX_EPOCH, Seconds

# About 30,000 years, which keeps every sum within 64 bits.
_LONGEST = 1e12


def _milliseconds(name: str, seconds: float) -> int:
    if math.isnan(seconds) or abs(seconds) > _LONGEST:
        raise ValueError(f"{name} must be within {_LONGEST:g} seconds, and not {seconds}")
    return round(seconds * 1000)


class Clock:
    """The base of ManualClock and OffsetClock. An agent reads no method that a subclass adds."""

    _clock: _native.Clock

    def now(self) -> datetime:
        """Return the time that the wall clock shows."""
        return UNIX_EPOCH + self._clock.wall_ms() * MILLISECOND

    def advance(self, span: Seconds) -> None:
        """Let whole milliseconds pass at once, on the wall clock and on the monotonic one."""
        self._clock.advance_ms(_milliseconds("span", _arguments.seconds("span", span)))


class ManualClock(Clock):
    """A clock that moves only when told to. It starts at `time`, or else at the present."""

    def __init__(self, time: datetime | None = None) -> None:
        self._clock = _native.Clock(False)
        self.set(datetime.now(timezone.utc) if time is None else time)

    def set(self, time: datetime) -> None:
        """Step the wall clock to `time`, either way, with no time passing."""
        self._clock.set_offset_ms(_arguments.unix_ms("time", time))


class OffsetClock(Clock):
    """The system's clocks, with an offset on the wall clock."""

    def __init__(self, offset: Seconds = 0.0) -> None:
        self._clock = _native.Clock(True)
        self.offset = offset

    @property
    def offset(self) -> float:
        """Seconds ahead of the system's wall clock, or behind if negative. Set it to step."""
        return self._clock.offset_ms() / 1000

    @offset.setter
    def offset(self, offset: Seconds) -> None:
        seconds = _arguments.signed_seconds("offset", offset)
        self._clock.set_offset_ms(_milliseconds("offset", seconds))


def native_clock(clock: Clock | None) -> _native.Clock | None:
    if clock is None:
        return None
    if not isinstance(clock, ManualClock | OffsetClock):
        raise _arguments.wrong_type("clock", "a ManualClock or an OffsetClock", clock)
    return clock._clock
