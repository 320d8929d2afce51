import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.orm import DeclarativeBase, Mapped, Session

import flakelease
from flakelease.sqlalchemy import snowflake_column, snowflake_default
from flakelease.testing import FakeAgent


def test_a_mapped_column_is_a_bigint_that_each_new_object_gets_an_id_in(connect):
    agent = connect()

    class Base(DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id: Mapped[int] = snowflake_column(agent, "order_id", primary_key=True)

    table = str(sa.schema.CreateTable(Order.__table__).compile(dialect=postgresql.dialect()))
    assert "order_id BIGINT NOT NULL" in table
    engine = sa.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        orders = [Order(id=7), *(Order() for _ in range(100))]
        session.add_all(orders)
        session.flush()
        assert set(session.scalars(sa.select(Order.id))) == {order.id for order in orders}
        assert orders[0].id == 7
        assert (flakelease.parse(orders[-1].id).worker,) == agent.status().workers


def test_a_core_default_asks_a_function_for_the_agent_and_passes_on_a_halt():
    column = sa.Column("id", sa.BigInteger, snowflake_default(lambda: agent), primary_key=True)
    table = sa.Table("orders", sa.MetaData(), column, sa.Column("note", sa.Text))
    agent = FakeAgent()
    with sa.create_engine("sqlite://").begin() as connection:
        table.create(connection)
        connection.execute(table.insert(), [{"note": "x"}] * 100)
        assert len({id for id in connection.scalars(sa.select(column)) if id > 2**60}) == 100
        agent.revoke()
        with pytest.raises(sa.exc.StatementError) as failure:
            connection.execute(table.insert(), {"note": "x"})
    assert isinstance(failure.value.orig, flakelease.LeaseLostError)
    with pytest.raises(TypeError, match="an Agent"):
        snowflake_default("127.0.0.1")


def test_an_insert_from_a_select_is_refused_unless_it_selects_the_ids():
    column = sa.Column("id", sa.BigInteger, snowflake_default(FakeAgent()))
    table = sa.Table("events", sa.MetaData(), column, sa.Column("x", sa.Integer))
    copy = table.insert().from_select(["x"], sa.select(table.c.x))
    with sa.create_engine("sqlite://").begin() as connection:
        table.create(connection)
        connection.execute(table.insert().values([{"x": 1}, {"x": 2}]))
        for statement in copy, copy, sa.select(copy.returning(column).cte()):
            with pytest.raises(sa.exc.StatementError, match="every new row of events the same ID"):
                connection.execute(statement)
        connection.execute(table.insert().from_select(["id"], sa.select(table.c.x)))
        ids = connection.scalars(sa.select(column)).all()
        assert len(ids) == len(set(ids)) == 4
        assert connection.scalar(column.default) > max(ids)
