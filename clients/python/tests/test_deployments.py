"""Real servers that fork insert 10,000 rows, while the leader dies and their workers restart."""

import http.client
import os
import signal
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

import flakelease
import servers
from servers import DEADLINE, wait_for

pytestmark = pytest.mark.postgres
ROWS = 10_000


class Trial:
    def __init__(self, cluster, database, folder):
        self.cluster, self.database, self.folder = cluster, database, folder
        self.log = folder / "server.log"

    @contextmanager
    def server(self, *arguments):
        environment = os.environ | {
            "ENDPOINTS": ",".join(self.cluster.endpoints),
            "COUNTER": self.cluster.new_counter(),
            "PGDATABASE": self.database.info.dbname,
            "PGOPTIONS": "-c synchronous_commit=off",
            "PYTHONPATH": str(Path(__file__).parent / "apps"),
            "C_FORCE_ROOT": "1",
        }
        options = {"env": environment, "cwd": self.folder, "start_new_session": True}
        with servers.process([sys.executable, "-m", *arguments], self.log, **options) as child:
            try:
                yield child
                child.terminate()
                assert child.wait(DEADLINE) == 0
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                print(self.log.read_text())

    def rows(self):
        assert "Traceback" not in self.log.read_text()
        return self.database.execute("SELECT count(*) FROM orders").fetchone()[0]

    def run(self, submit, restart_workers=lambda: None):
        """`submit` starts the insertion of so many rows, and does not wait for it."""
        leader = wait_for(self.cluster.leader)
        submit(6000)
        wait_for(lambda: self.rows() >= 1000, "the first rows")
        self.cluster.nodes[leader].kill()
        self.death_ms = time.time() * 1000
        restart_workers()
        submit(1000)
        assert self.cluster.nodes[leader].wait() == -signal.SIGKILL
        wait_for(lambda: self.cluster.leader() not in (None, leader), "a new leader")
        self.election_ms = time.time() * 1000
        submit(3000)
        wait_for(lambda: self.rows() == ROWS, "all the rows")

    def check(self):
        rows = self.database.execute("SELECT id, pid, number FROM orders ORDER BY id").fetchall()
        ids, pids, numbers = zip(*rows, strict=True)
        assert len(set(ids)) == len(set(numbers)) == ROWS == self.rows()

        parts = [flakelease.parse(id) for id in ids]
        workers = {(pid, part.worker) for pid, part in zip(pids, parts, strict=True)}
        assert len(workers) == len(set(pids)) == len({worker for _, worker in workers})

        began = dict(reversed([(pid, part.unix_ms) for pid, part in zip(pids, parts, strict=True)]))
        before = [pid for pid, ms in began.items() if ms < self.death_ms]
        after = [pid for pid, ms in began.items() if ms > self.death_ms]
        print(f"{len(before)} processes began before the leader died, and {len(after)} after")
        assert before and len(after) >= 4, "the workers did not restart after the death"

        # One that ended during the election may have had to leave its lease to lapse.
        late = {part.worker for part in parts if part.unix_ms > self.election_ms}
        held = {worker for lease in self.cluster.leases() for worker in lease["workers"]}
        assert late and not late & held, "a process did not release its lease"


@pytest.fixture
def trial(tmp_path):
    import psycopg

    if "PGHOST" not in os.environ:
        pytest.fail("run this under .ci/postgres")
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    with (
        psycopg.connect(dbname=name, autocommit=True) as database,
        servers.served(tmp_path, 3) as cluster,
    ):
        yield Trial(cluster, database, tmp_path)


def test_django_under_gunicorn_with_preload(trial):
    flags = ["--preload", "--workers", "4", "--max-requests", "50", "--bind", "127.0.0.1:0"]
    with trial.server("gunicorn", *flags, "--no-control-socket", "web") as gunicorn:
        address = servers.logged(gunicorn, trial.log, r"Listening at: http://(\S+) ")
        answers = []

        def request():
            with closing(http.client.HTTPConnection(address, timeout=DEADLINE)) as connection:
                connection.request("GET", "/")
                return connection.getresponse().status

        with ThreadPoolExecutor(8) as clients:
            trial.run(
                lambda rows: answers.extend(clients.submit(request) for _ in range(rows // 10)),
                lambda: gunicorn.send_signal(signal.SIGHUP),
            )
        assert [answer.result() for answer in answers] == [200] * (ROWS // 10)
    trial.check()


def test_celerys_prefork_pool(trial):
    from celery import Celery

    queue, outbox = trial.folder / "queue", trial.folder / "outbox"
    queue.mkdir()
    outbox.mkdir()
    folders = dict.fromkeys(["data_folder_in", "data_folder_out", "control_folder"], str(outbox))

    def submit(rows):
        for _ in range(rows // 50):
            app.send_task("order")
        # This broker's reader would otherwise take files that are only half written.
        for message in outbox.glob("*.msg"):
            message.rename(queue / message.name)

    flags = ["--pool", "prefork", "--concurrency", "4", "--max-tasks-per-child", "10"]
    flags += ["--loglevel", "info", "--without-mingle", "--without-gossip", "--without-heartbeat"]
    with (
        trial.server("celery", "--app", "tasks", "worker", *flags) as worker,
        Celery(broker="filesystem://", broker_transport_options=folders) as app,
    ):
        servers.logged(worker, trial.log, r"(ready)\.")
        trial.run(submit)
    assert trial.log.read_text().count(" succeeded in ") == ROWS // 50
    trial.check()
