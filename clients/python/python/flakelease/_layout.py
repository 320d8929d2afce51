"""Layouts, and taking IDs apart."""

import operator
from dataclasses import dataclass
from datetime import datetime, timedelta

from . import _arguments, _native
from ._arguments import MILLISECOND, UNIX_EPOCH, Seconds


@dataclass(frozen=True, slots=True)
class Parts:
    """The fields of one ID."""

    unix_ms: int
    """The start of the ID's tick, in Unix milliseconds."""
    worker: int
    sequence: int

    @property
    def time(self) -> datetime:
        """The start of the ID's tick, in UTC. Raises OverflowError past the year 9999."""
        return UNIX_EPOCH + self.unix_ms * MILLISECOND


class Layout:
    """How an ID's bits are divided between time, worker and sequence.

    spec is a preset ("twitter", "discord", "instagram", "sonyflake" or "js53"), or fields such as
    "time:41,worker:6,sequence:16". tick and origin replace a preset's. Fields need an origin.

    Raises ValueError if these cannot make a 64-bit ID.
    """

    __slots__ = ("_layout",)

    def __init__(
        self, spec: str = "twitter", *, tick: Seconds | None = None, origin: datetime | None = None
    ) -> None:
        tick_us = None if tick is None else round(min(_arguments.seconds("tick", tick), 1e9) * 1e6)
        origin_ms = None if origin is None else _arguments.unix_ms("origin", origin)
        self._layout = _native.Layout(_arguments.text("spec", spec), tick_us, origin_ms)

    @property
    def name(self) -> str | None:
        """The preset that equals this layout, if one does."""
        return self._layout.name()

    @property
    def fields(self) -> str:
        """The fields and their widths, highest first."""
        return self._layout.spec()[0]

    @property
    def tick(self) -> timedelta:
        """The length of one tick."""
        return self._layout.spec()[1] * MILLISECOND

    @property
    def origin(self) -> datetime:
        """The start of tick 0."""
        return UNIX_EPOCH + self._layout.spec()[2] * MILLISECOND

    @property
    def end(self) -> datetime:
        """When the time field runs out. Raises OverflowError past the year 9999."""
        return UNIX_EPOCH + self._layout.end_ms() * MILLISECOND

    def parse(self, id: int | str) -> Parts:
        """Take an ID apart. Raises ValueError if it is not an ID of this layout."""
        if isinstance(id, bool) or not (isinstance(id, str) or hasattr(id, "__index__")):
            raise _arguments.wrong_type("an ID", "an int or a str", id)
        return Parts(*self._layout.decode(id if isinstance(id, str) else str(operator.index(id))))

    def id_range(self, start: datetime, stop: datetime) -> range:
        """Return the IDs that can be minted from start up to, but not including, stop.

        A tick that lies partly in the span counts whole. Raises ValueError if the span is empty,
        or lies wholly outside the time field.
        """
        span = _arguments.unix_ms("start", start), _arguments.unix_ms("stop", stop, round_up=True)
        if stop <= start:
            raise ValueError(f"the span from {start} to {stop} is empty: give a later stop")
        lowest, highest = self._layout.id_range(*span)
        return range(lowest, highest + 1)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layout):
            return NotImplemented
        return self._layout.spec() == other._layout.spec()

    def __hash__(self) -> int:
        return hash(self._layout.spec())

    def __reduce__(self) -> tuple[object, ...]:
        return from_spec, self._layout.spec()

    def __repr__(self) -> str:
        if self.name:
            return f"Layout({self.name!r})"
        return f"Layout({self.fields!r}, tick={self.tick!r}, origin={self.origin!r})"


def from_spec(fields: str, tick_ms: int, origin_ms: int) -> Layout:
    layout = Layout.__new__(Layout)
    layout._layout = _native.Layout(fields, tick_ms * 1000, origin_ms)
    return layout


def as_layout(layout: Layout | str) -> Layout:
    return layout if isinstance(layout, Layout) else Layout(_arguments.text("layout", layout))


def parse(id: int | str, layout: Layout | str = "twitter") -> Parts:
    """Take an ID apart. An ID does not say what its layout is, so give the pool's.

    Raises ValueError if it is not an ID of that layout.
    """
    return as_layout(layout).parse(id)
