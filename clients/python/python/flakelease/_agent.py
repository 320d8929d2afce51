"""The agent that programs mint with."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

from . import _arguments, _native, _process
from ._arguments import Path, Seconds
from ._clock import Clock, native_clock
from ._counter import Counter, Silences
from ._errors import SetupError
from ._reports import Fenced, Stats, Status, stats_of
from ._waiting import Minting, Steps, again_if_forked, outcome, run, run_async

if TYPE_CHECKING:
    from typing_extensions import Self

DEFAULT_BACKWARD_STEP = 0.01
_READY_POLL = 0.005


@_native.with_fast_path
class Agent(_native.AgentBase):
    """Mints IDs in this process, under a lease that a thread of its own keeps.

    Make one for each pool, and share it between threads and tasks. In a forked child it takes a
    lease of its own at first use. The lease is released by shutdown(), when the agent is freed,
    or when the process exits. Spans of time are seconds or timedeltas.

    Args:
        endpoints: Any of the cluster's nodes, or a load balancer. A string may hold several,
            between commas.
        pool: IDs are unique within one pool.
        holder: A label for people. By default it is the host's name and the process ID.
        workers: How many to lease. Each adds the layout's sequence to every tick.
        ttl: How long a renewal lasts. By default it is 30 s, or the cluster's limit if less.
        counters_only: Take no lease.
        counter_reserve: How long the values that are held of each counter should last.
        connect_timeout: How long to wait for the first lease of each process.
        max_backward_step: The largest backward step of the clock that a call waits out.
        clock: One of flakelease.testing's, in place of the system's.
        ca_file: The authorities to trust, in place of the system's. It is read again if replaced.
        token: The bearer token.
        token_file: A file that holds the bearer token. It is read again if replaced.
        lazy: Return at once, and start at first use.

    Raises:
        SetupError: A setting is wrong, or a file cannot be read.
        ConnectRejectedError: The cluster refused the pool, the token or another setting.
        ConnectTimeoutError: No lease came in time, as when the cluster is down or the pool full.
    """

    def __init__(
        self,
        endpoints: str | Iterable[str],
        *,
        pool: str = "default",
        holder: str | None = None,
        workers: int = 1,
        ttl: Seconds | None = None,
        counters_only: bool = False,
        counter_reserve: Seconds = 600.0,
        connect_timeout: Seconds = 10.0,
        max_backward_step: Seconds = DEFAULT_BACKWARD_STEP,
        clock: Clock | None = None,
        ca_file: Path | None = None,
        token: str | None = None,
        token_file: Path | None = None,
        lazy: bool = False,
    ) -> None:
        def span(name: str, value: Seconds) -> float:
            return _arguments.seconds(name, value, SetupError)

        def text(name: str, value: str) -> str:
            return _arguments.text(name, value, SetupError)

        pool = text("pool", pool).strip()
        connect_timeout = span("connect_timeout", connect_timeout)
        max_backward_step = span("max_backward_step", max_backward_step)
        settings = {
            "endpoints": _arguments.endpoints(endpoints),
            "pool": pool,
            "holder": None if holder is None else text("holder", holder),
            "workers": _arguments.whole("workers", workers, range(1, 2**32), SetupError),
            "ttl": None if ttl is None else span("ttl", ttl),
            "counters_only": _arguments.switch("counters_only", counters_only),
            "counter_reserve": span("counter_reserve", counter_reserve),
            "connect_timeout": connect_timeout,
            "max_backward_step": max_backward_step,
            "ca_file": _arguments.path("ca_file", ca_file),
            "token": None if token is None else text("token", token),
            "token_file": _arguments.path("token_file", token_file),
        }
        source = _native.Source.cluster(settings, native_clock(clock))
        self._configure(source, pool, connect_timeout, max_backward_step)
        if not _arguments.switch("lazy", lazy):
            self.connect()

    def _configure(
        self, source: _native.Source, pool: str, connect_timeout: float, max_backward_step: float
    ) -> None:
        self._source, self._pool = source, pool
        self._connect_timeout, self._max_backward_step = connect_timeout, max_backward_step
        self._silences: Silences = {}

    @property
    def pool(self) -> str:
        """The pool that this agent leases from."""
        return self._pool

    def connect(self) -> None:
        """Wait until this process's agent can mint, for up to the connect timeout.

        Raises ConnectError as the constructor does, and can then be called again. If the agent
        has started already, it raises the MintError of a halt that does not end in time.
        """
        run(again_if_forked(self._connect))

    async def connect_async(self) -> None:
        """Like connect(), for asyncio."""
        await run_async(again_if_forked(self._connect))

    def next_id(self, *, timeout: Seconds | None = None) -> int:
        """Return the next ID.

        It waits out a used-up tick and a small backward step of the clock, and raises MintError
        at once while the agent is halted. With a timeout, it waits that long for any of these.
        """
        _arguments.timeout(timeout)
        minted = self._try_next_id()
        return run(self._ids(1, timeout))[0] if minted is None else minted

    async def next_id_async(self, *, timeout: Seconds | None = None) -> int:
        """Like next_id(), for asyncio."""
        _arguments.timeout(timeout)
        minted = self._try_next_id()
        return (await run_async(self._ids(1, timeout)))[0] if minted is None else minted

    def next_ids(self, count: int, *, timeout: Seconds | None = None) -> list[int]:
        """Return `count` rising IDs, waiting for as many ticks as that takes.

        It waits and raises as next_id() does. Do not keep IDs for later: a fork would copy them.
        """
        return run(self._ids(count, timeout))

    async def next_ids_async(self, count: int, *, timeout: Seconds | None = None) -> list[int]:
        """Like next_ids(), for asyncio."""
        return await run_async(self._ids(count, timeout))

    def next_fenced(self, *, timeout: Seconds | None = None) -> Fenced:
        """Return the next ID with its epoch and worker. It waits and raises as next_id() does."""
        return run(self._fenced(timeout))

    async def next_fenced_async(self, *, timeout: Seconds | None = None) -> Fenced:
        """Like next_fenced(), for asyncio."""
        return await run_async(self._fenced(timeout))

    def counter(self, name: str) -> Counter:
        """Return a handle on a counter that `flakelease counter create` has made.

        It returns at once. The handle's calls raise UnknownCounterError if there is no such counter.
        """
        return Counter(self, name)

    def status(self) -> Status:
        """Return the state now, with no wait. Like any use, this starts a lazy or forked agent.

        Raises SetupError if the agent cannot start.
        """
        return self.stats().status

    def stats(self) -> Stats:
        """Return the status and the counts. It starts the agent and raises as status() does."""
        return stats_of(self._session(), self._pool)

    def shutdown(self) -> None:
        """End minting and counters, and release this process's lease. It may be repeated.

        If the cluster does not answer within 3 s, the lease is left to lapse.
        """
        run(again_if_forked(self._shutdown))

    async def shutdown_async(self) -> None:
        """Like shutdown(), for asyncio."""
        await run_async(again_if_forked(self._shutdown))

    def __enter__(self) -> Self:
        if not self._running():
            self.connect()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.shutdown()

    async def __aenter__(self) -> Self:
        if not self._running():
            await self.connect_async()
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.shutdown_async()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "an Agent cannot be pickled or copied: share this one, which is safe across a fork, "
            "or make another in the other process"
        )

    def __repr__(self) -> str:
        return f"<flakelease.{type(self).__name__} pool={self._pool!r}>"

    def _session(self) -> _native.Session:
        if session := self._running():
            return session
        _process.prepare()
        return self._start(self._source)

    def _connect(self) -> Steps[None]:
        give_up = _native.monotonic() + self._connect_timeout
        if not self._running():
            _process.prepare()
            # If another thread has started one meanwhile, this one is freed, and so released.
            self._install((yield from outcome(self._source.connect())))
        while halt := self.status().halt:
            if not halt.temporary or _native.monotonic() >= give_up:
                raise halt
            yield _READY_POLL

    def _shutdown(self) -> Steps[bool]:
        self._source = _native.Source.ended()
        return outcome(self._start(self._source).shutdown())

    def _ids(self, count: int, timeout: Seconds | None) -> Steps[list[int]]:
        count, limit = _arguments.count(count), _arguments.timeout(timeout)

        def steps() -> Steps[list[int]]:
            minting = Minting(self._session(), self._max_backward_step, limit)
            ids: list[int] = []
            while len(ids) < count:
                if ids:
                    # A long batch lets other tasks run.
                    yield 0
                ids += (yield from minting.part(count - len(ids)))[0]
            return ids

        return again_if_forked(steps)

    def _fenced(self, timeout: Seconds | None) -> Steps[Fenced]:
        limit = _arguments.timeout(timeout)

        def steps() -> Steps[Fenced]:
            session = self._session()
            (minted,), epoch = yield from Minting(session, self._max_backward_step, limit).part(1)
            return Fenced(minted, epoch, session.worker_of(minted))

        return again_if_forked(steps)


def to_prometheus(*agents: Agent) -> str:
    """Return the metrics of these agents, each of another pool, in Prometheus's text format.

    It starts the agents and raises as Agent.status() does.
    """
    for agent in agents:
        if not isinstance(agent, Agent):
            raise _arguments.wrong_type("each argument", "an Agent", agent)
    return _native.to_prometheus([(agent._session(), agent.pool) for agent in agents])
