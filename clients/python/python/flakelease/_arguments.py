"""Checks of what callers pass. Each error names the argument."""

import math
import operator
import os
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone

from ._errors import SetupError

Seconds = float | timedelta
Path = str | os.PathLike[str]

# A larger batch is a mistake that could use up the machine's memory.
MAX_BATCH = 10_000_000
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MILLISECOND = timedelta(milliseconds=1)


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    # The value is left out, since it may be a token.
    return TypeError(f"{name} must be {wanted}, and not {type(value).__name__}")


def signed_seconds(name: str, value: Seconds) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise wrong_type(name, "a number of seconds or a timedelta", value)
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def seconds(name: str, value: Seconds, error: type[ValueError] = ValueError) -> float:
    span = signed_seconds(name, value)
    if not span >= 0:
        raise error(f"{name} must be zero or more seconds, and not {span}")
    return span


def timeout(value: Seconds | None) -> float | None:
    return None if value is None else seconds("timeout", value)


def whole(name: str, value: int, allowed: range, error: type[ValueError] = ValueError) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(name, "an int", value)
    number = operator.index(value)
    if number not in allowed:
        raise error(f"{name} must be from {allowed[0]:,} to {allowed[-1]:,}, and not {number}")
    return number


def count(value: int) -> int:
    return whole("count", value, range(MAX_BATCH + 1))


def text(name: str, value: str, error: type[ValueError] = ValueError) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    # A UnicodeEncodeError would hold the whole value, which may be a token.
    if not value.isascii() and any("\ud800" <= character <= "\udfff" for character in value):
        raise error(f"{name} has bytes that are not valid UTF-8")
    return value


def switch(name: str, value: bool) -> bool:
    """Refuse a string, since "false" from the environment would count as true."""
    if not isinstance(value, int):
        raise wrong_type(name, "a bool", value)
    return bool(value)


def path(name: str, value: Path | None) -> str | None:
    """Make the path absolute, since a forked child reads it again, perhaps in another folder."""
    if value is None:
        return None
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, "a path", value)
    if not os.fspath(value):
        raise SetupError(f"{name} is empty: give a path, or None")
    return os.fspath(value) if os.path.isabs(value) else os.path.join(os.getcwd(), value)


def endpoints(value: str | Iterable[str]) -> list[str]:
    if isinstance(value, bytes) or not isinstance(value, Iterable):
        raise wrong_type("endpoints", "a str or a list of them", value)
    items = [value] if isinstance(value, str) else value
    return [text("an endpoint", item, SetupError) for item in items]


def unix_ms(name: str, value: datetime, *, round_up: bool = False) -> int:
    if not isinstance(value, datetime):
        raise wrong_type(name, "a datetime", value)
    if value.utcoffset() is None:
        raise ValueError(f"{name} needs a time zone, such as tzinfo=timezone.utc")
    if value < UNIX_EPOCH:
        raise ValueError(f"{name} is before 1970")
    whole_ms, rest = divmod(value - UNIX_EPOCH, MILLISECOND)
    return whole_ms + (round_up and bool(rest))
