"""Column defaults for SQLAlchemy.

    class Order(Base):
        __tablename__ = "orders"
        id: Mapped[int] = snowflake_column(agent, primary_key=True)

In place of an agent, each takes a function that returns one. It is called for each row, so models
can be defined before the agent is, and tests can put a fake in its place.
"""

from collections.abc import Callable
from typing import Any

from sqlalchemy import BigInteger, ColumnDefault, Insert
from sqlalchemy.exc import InvalidRequestError
from sqlalchemy.orm import MappedColumn, mapped_column

from . import _arguments
from ._agent import Agent

__all__ = ["snowflake_column", "snowflake_default"]


def snowflake_default(agent: Agent | Callable[[], Agent]) -> ColumnDefault:
    """Return a default for one column: Column("id", BigInteger, snowflake_default(agent)).

    While the agent is halted, an insert raises StatementError, whose `orig` is the MintError.
    An Insert.from_select() that leaves the column to its default raises StatementError too.
    """
    if not isinstance(agent, Agent) and not callable(agent):
        raise _arguments.wrong_type("agent", "an Agent, or a function that returns one", agent)

    def next_id(context: Any) -> int:
        _refuse_insert_from_select(context)
        return (agent if isinstance(agent, Agent) else agent()).next_id()

    default: ColumnDefault = ColumnDefault(next_id)
    return default


def _refuse_insert_from_select(context: Any) -> None:
    """SQLAlchemy calls a default only once for such a statement, however many rows it inserts."""
    compiled, column = context.compiled, getattr(context, "current_column", None)
    if compiled is None or column is None:
        return
    outermost = getattr(compiled.dml_compile_state, "statement", None)
    for statement in outermost, *(cte.element for cte in compiled.ctes or ()):
        if (
            isinstance(statement, Insert)
            and statement.select is not None
            and statement.table.name == column.table.name
        ):
            raise InvalidRequestError(
                f"from_select() would give every new row of {column.table.name} the same ID: "
                "fetch the rows and insert them as a list, or select a value for the ID's column"
            )


def snowflake_column(
    agent: Agent | Callable[[], Agent], *args: Any, **kwargs: Any
) -> MappedColumn[int]:
    """Return a mapped BIGINT column with that default. Other arguments go to mapped_column()."""
    names = args[:1] if args and isinstance(args[0], str) else ()
    items: list[Any] = [*names, BigInteger, snowflake_default(agent), *args[len(names) :]]
    kwargs.setdefault("autoincrement", False)
    return mapped_column(*items, **kwargs)
