"""What an agent returns beside plain numbers."""

from dataclasses import dataclass
from typing import NamedTuple

from . import _native
from ._errors import MintError
from ._layout import Layout, from_spec


class Fenced(NamedTuple):
    """An ID, with what a store needs to refuse the writes of a holder that was replaced."""

    id: int
    epoch: int
    """The epoch of the lease that the ID was minted under."""
    worker: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """An agent's state at one moment, in this process."""

    halt: MintError | None
    """Why minting fails, if it does. An agent for counters only has none until it is shut down."""
    epoch: int | None
    """The lease's epoch. There is none before the first lease, between two, and after shutdown."""
    workers: tuple[int, ...]
    layout: Layout | None
    """The pool's layout, from the first lease on."""
    time_left: float
    """For how many seconds minting can go on with no renewal."""
    last_failure: str | None
    """Why the last request to the cluster failed, if it did."""

    @property
    def ready(self) -> bool:
        """Whether the agent can mint."""
        return self.halt is None


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """An agent's status, and its counts since it started in this process."""

    pool: str
    status: Status
    acquisitions: int
    renewals: int
    adoptions: int
    """Leases that a restored cluster took over."""
    failed_requests: int
    failed_mints: int
    """Calls for IDs that met a halt and raised."""
    segments: int
    failed_counter_calls: int
    halts: dict[str, int]
    """How often minting has halted, for each MintError.cause."""


def stats_of(session: _native.Session, pool: str) -> Stats:
    status, counts = session.report()
    status["workers"] = tuple(status["workers"])
    status["layout"] = status["layout"] and from_spec(*status["layout"])
    counts["halts"] = dict(counts["halts"])
    return Stats(pool=pool, status=Status(**status), **counts)
