"""Runs the real binary on free loopback ports."""

import json
import os
import re
import socket
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
# The machine may be busy. A test that passes never waits this long.
DEADLINE = 90


def binary():
    return existing(os.environ.get("FLAKELEASE", ROOT / "target/debug/flakelease"), "FLAKELEASE")


def released_binary():
    built = sorted(ROOT.glob("target/released/*/target/debug/flakelease")) or [""]
    return existing(os.environ.get("RELEASED_FLAKELEASE", built[0]), "RELEASED_FLAKELEASE")


def existing(path, variable):
    assert Path(path).is_file(), f"build the flakelease binary, or name it with {variable}"
    return str(Path(path).resolve())


def wait_for(condition, what="a condition"):
    give_up = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < give_up, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@contextmanager
def process(command, log, **options):
    with log.open("a") as file:
        child = subprocess.Popen(command, stdout=file, stderr=file, **options)
    try:
        yield child
    finally:
        child.kill()
        child.wait()


def logged(child, log, pattern):
    """Wait for a line of a server's log, and return the pattern's group."""

    def found():
        assert child.poll() is None, log.read_text()
        return re.search(pattern, log.read_text())

    return wait_for(found, pattern)[1]


@contextmanager
def proxy(endpoint, before_reply):
    """An endpoint that passes everything on, and calls `before_reply` ahead of each answer."""
    host, port = endpoint.removeprefix("http://").split(":")

    def copy(source, target, before):
        with suppress(OSError):
            while data := source.recv(65536):
                before()
                target.sendall(data)

    def accept():
        with ExitStack() as sockets, suppress(OSError):
            while True:
                near = sockets.enter_context(server.accept()[0])
                far = sockets.enter_context(socket.create_connection((host, int(port))))
                for way in (near, far, lambda: None), (far, near, before_reply):
                    threading.Thread(target=copy, args=way, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.getsockname()[1]}"
        finally:
            server.shutdown(socket.SHUT_RDWR)


class Cluster:
    def __init__(self, program, endpoints, flags=(), nodes=None):
        self.program, self.endpoints, self.flags, self.nodes = program, endpoints, flags, nodes

    def attempt(self, *arguments):
        command = [self.program, *arguments, "--json", "--endpoints", ",".join(self.endpoints)]
        return subprocess.run(
            [*command, *self.flags], capture_output=True, text=True, timeout=DEADLINE, check=False
        )

    def run(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if done.stdout else None

    def new_pool(self, *flags):
        return self._new("pool", flags)

    def new_counter(self, *flags):
        return self._new("counter", flags)

    def _new(self, kind, flags):
        name = uuid.uuid4().hex
        self.run(kind, "create", name, *flags)
        return name

    def leases(self, pool="default"):
        return self.run("lease", "list", "--pool", pool)["leases"]

    def epochs(self, pool="default"):
        return [lease["epoch"] for lease in self.leases(pool)]

    def are_closed(self, pool, epochs):
        """Whether these leases are closed.

        An empty pool would be too much to ask: a slow acquisition is repeated, and if the repeat
        arrives after the release, it opens a lease that no agent holds.
        """
        epochs = {int(epoch) for epoch in epochs}
        assert epochs
        return not epochs & set(self.epochs(pool))

    def leader(self):
        done = self.attempt("status")
        return json.loads(done.stdout)["leader"] if done.returncode == 0 else None


@contextmanager
def dev(folder, program):
    log = folder / "dev.log"
    command = [program, "dev", "--listen", "127.0.0.1:0", "--data-dir", folder / "data"]
    with process(command, log) as child:
        yield Cluster(program, logged(child, log, r"endpoints +(\S+)\n").split(","))


@contextmanager
def served(folder, size=1, node_flags=(), admin_flags=()):
    """A cluster whose nodes are processes of their own, by name in `nodes`."""
    with ExitStack() as stack:
        nodes, endpoints = {}, []
        for name in [f"n{number}" for number in range(size)]:
            log = folder / f"{name}.log"
            command = [binary(), "serve", "--name", name, "--data-dir", folder / name, *node_flags]
            command += ["--listen", "127.0.0.1:0", "--peer-listen", "127.0.0.1:0"]
            nodes[name] = stack.enter_context(process(command, log))
            address = logged(nodes[name], log, r"clients=(\S+) ")
            endpoints.append(f"{'https' if '--cert' in node_flags else 'http'}://{address}")
        cluster = Cluster(binary(), endpoints, admin_flags, nodes)
        cluster.run("cluster", "init", "--first-boot", "--wait", f"{DEADLINE}s")
        yield cluster
