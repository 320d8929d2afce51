"""Snowflake IDs that cannot repeat, minted in process under a lease from a flakelease cluster.

    agent = flakelease.Agent(["http://127.0.0.1:7400"], holder="orders")
    order_id = agent.next_id()

See also flakelease.django, flakelease.sqlalchemy and flakelease.testing.
"""

from . import _native
from ._agent import Agent, to_prometheus
from ._counter import Counter
from ._errors import (
    ClockBehindError,
    ConnectError,
    ConnectRejectedError,
    ConnectTimeoutError,
    CounterError,
    CounterExhaustedError,
    CounterRefusedError,
    CounterUnavailableError,
    LayoutExhaustedError,
    LeaseExpiredError,
    LeaseLostError,
    MintError,
    NoLeaseError,
    NoWorkerError,
    RateExceededError,
    SetupError,
    ShutDownError,
    TickUsedUpError,
    UnknownCounterError,
)
from ._layout import Layout, Parts, parse
from ._reports import Fenced, Stats, Status

__version__: str = _native.VERSION

__all__ = [
    "Agent",
    "ClockBehindError",
    "ConnectError",
    "ConnectRejectedError",
    "ConnectTimeoutError",
    "Counter",
    "CounterError",
    "CounterExhaustedError",
    "CounterRefusedError",
    "CounterUnavailableError",
    "Fenced",
    "Layout",
    "LayoutExhaustedError",
    "LeaseExpiredError",
    "LeaseLostError",
    "MintError",
    "NoLeaseError",
    "NoWorkerError",
    "Parts",
    "RateExceededError",
    "SetupError",
    "ShutDownError",
    "Stats",
    "Status",
    "TickUsedUpError",
    "UnknownCounterError",
    "parse",
    "to_prometheus",
]

# Tracebacks and pickles then have the public names.
for _name in __all__:
    if isinstance(globals()[_name], type) and issubclass(globals()[_name], MintError):
        globals()[_name].__module__ = __name__
