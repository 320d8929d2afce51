"""The exceptions. Each but the three base classes has one cause."""

from typing import ClassVar


class MintError(Exception):
    """No ID or value was given. Every exception of this package is one of these."""

    cause: ClassVar[str] = "unknown"
    """The cause as one word, for logs and metrics."""
    temporary: ClassVar[bool] = False
    """Whether the agent recovers by itself, so that a later call can succeed."""
    code: str | None = None
    """The cluster's error code, such as "pool_exhausted", if its refusal is known to be why."""
    retry_after: float | None = None
    """In how many seconds the call may succeed, if that is known."""


class NoLeaseError(MintError):
    """A lazy agent, or one in a forked child, has not been granted its first lease yet."""

    cause, temporary = "no_lease", True


class LeaseLostError(MintError):
    """The lease was revoked, lapsed and was taken over, or went to a copy of this agent."""

    cause, temporary = "lease_lost", True


class LeaseExpiredError(MintError):
    """The lease was not renewed in time, or the clock jumped past its window."""

    cause, temporary = "lease_expired", True


class ClockBehindError(MintError):
    """The clock is behind the last ID, or the start of the lease, by retry_after."""

    cause, temporary = "clock_behind", True


class TickUsedUpError(MintError):
    """This tick has no IDs left, and either the timeout is over or the clock stands still."""

    cause, temporary = "tick_used_up", True


class LayoutExhaustedError(MintError):
    """The clock is past the last date of the pool's layout."""

    cause = "layout_exhausted"


class NoWorkerError(MintError):
    """The agent is for counters only."""

    cause = "no_worker"


class ShutDownError(MintError):
    """The agent was shut down."""

    cause = "shut_down"


class CounterError(MintError):
    """The agent holds too few values of a counter, and got no more."""


class CounterUnavailableError(CounterError):
    """The cluster did not answer in time, or has no quorum."""

    cause, temporary = "unavailable", True


class RateExceededError(CounterError):
    """The counter has reached its line, and gives values no faster than its rate."""

    cause, temporary = "rate_exceeded", True


class UnknownCounterError(CounterError):
    """The cluster has no counter of this name."""

    cause = "unknown_counter"


class CounterExhaustedError(CounterError):
    """The counter has passed its maximum."""

    cause = "counter_exhausted"


class CounterRefusedError(CounterError):
    """The cluster refused for another reason, such as a bad token, or a format with no counters."""

    cause = "refused"


class ConnectError(MintError):
    """The agent did not start."""


class SetupError(ConnectError, ValueError):
    """A setting is wrong, a file cannot be read, or the agent's thread cannot start."""

    cause = "setup"


class ConnectRejectedError(ConnectError):
    """The cluster said no, for a reason that waiting does not mend, such as an unknown pool."""

    cause = "rejected"


class ConnectTimeoutError(ConnectError):
    """No lease came within the connect timeout. The message has the last attempt's failure."""

    cause, temporary = "timed_out", True


class Forked(Exception):
    """The process was forked in the middle of this call, which must begin again.

    No caller sees it. It is not a MintError, so that no handler of those catches it on its way.
    """


# The native module finds the class for each of the Rust agent's errors here.
BY_CAUSE: dict[str, type[Exception]] = {
    kind.cause: kind
    for base in (MintError, CounterError, ConnectError)
    for kind in base.__subclasses__()
}
BY_CAUSE |= {"forked": Forked, MintError.cause: MintError}
