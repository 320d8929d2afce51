"""Column defaults for SQLAlchemy.

    class Order(Base):
        __tablename__ = "orders"
        id: Mapped[int] = snowflake_column(agent, primary_key=True)

In place of an agent, each takes a function that returns one. It is called for each row, so models
can be defined before the agent is, and tests can put a fake in its place.
"""

from collections.abc import Callable
from typing import Any

from sqlalchemy import BigInteger, ColumnDefault
from sqlalchemy.orm import MappedColumn, mapped_column

from . import _arguments
from ._agent import Agent

__all__ = ["snowflake_column", "snowflake_default"]


def snowflake_default(agent: Agent | Callable[[], Agent]) -> ColumnDefault:
    """Return a default for one column: Column("id", BigInteger, snowflake_default(agent)).

    While the agent is halted, an insert raises StatementError, whose `orig` is the MintError.
    """
    if isinstance(agent, Agent):
        return ColumnDefault(lambda: agent.next_id())
    if not callable(agent):
        raise _arguments.wrong_type("agent", "an Agent, or a function that returns one", agent)
    return ColumnDefault(lambda: agent().next_id())


def snowflake_column(
    agent: Agent | Callable[[], Agent], *args: Any, **kwargs: Any
) -> MappedColumn[int]:
    """Return a mapped BIGINT column with that default. Other arguments go to mapped_column()."""
    names = args[:1] if args and isinstance(args[0], str) else ()
    items: list[Any] = [*names, BigInteger, snowflake_default(agent), *args[len(names) :]]
    kwargs.setdefault("autoincrement", False)
    return mapped_column(*items, **kwargs)
