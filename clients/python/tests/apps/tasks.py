"""A Celery app whose one task inserts fifty rows through SQLAlchemy."""

import os

import sqlalchemy as sa
from celery import Celery
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import flakelease
from flakelease.sqlalchemy import snowflake_column

app = Celery(broker="filesystem://")
folders = dict.fromkeys(["data_folder_in", "data_folder_out", "control_folder"], "queue")
app.conf.broker_transport_options = folders | {"polling_interval": 0.02}
app.conf.worker_enable_remote_control = False
# With a limit, a broker that is polled is read only every two seconds.
app.conf.worker_prefetch_multiplier = 0

# The children inherit an agent that is in use, and a counter that holds values.
agent = flakelease.Agent(os.environ["ENDPOINTS"])
numbers = agent.counter(os.environ["COUNTER"])
agent.next_id()
numbers.next()


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = snowflake_column(agent, primary_key=True)
    pid: Mapped[int]
    number: Mapped[int] = mapped_column(sa.BigInteger, unique=True)


engine = sa.create_engine("postgresql+psycopg://")
Base.metadata.create_all(engine)
engine.dispose()


@app.task(name="order")
def order():
    with Session(engine) as session, session.begin():
        session.add_all(Order(pid=os.getpid(), number=numbers.next()) for _ in range(50))
