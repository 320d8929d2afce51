import os
import signal
import socket
import subprocess
import sys
import textwrap
from contextlib import ExitStack, suppress

import pytest

import flakelease
import servers

# Settings that point at another cluster must not reach the commands that the tests run.
for variable in [name for name in os.environ if name.startswith("FLAKELEASE_")]:
    del os.environ[variable]


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with servers.dev(tmp_path_factory.mktemp("dev"), servers.binary()) as running:
        yield running


@pytest.fixture
def own_cluster(tmp_path):
    """One node, which the test may stop."""
    with servers.served(tmp_path) as running:
        yield running


@pytest.fixture
def pool(cluster):
    return cluster.new_pool()


@pytest.fixture
def connect(cluster, pool):
    """Makes agents of the test's own pool."""
    with ExitStack() as stack:

        def new(**settings):
            defaults = {"pool": pool, "connect_timeout": servers.DEADLINE}
            agent = flakelease.Agent(cluster.endpoints, **(defaults | settings))
            stack.callback(agent.shutdown)
            return agent

        yield new


@pytest.fixture
def silent():
    """An endpoint that takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def script(cluster, pool, tmp_path):
    """Runs a program in a new interpreter, and gives its output. It must write no errors."""
    prelude = f"""
import os, signal, sys, threading, time, traceback, warnings
import flakelease

warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)

def connect(**settings):
    defaults = dict(pool={pool!r}, connect_timeout={servers.DEADLINE})
    return flakelease.Agent({cluster.endpoints!r}, **(defaults | settings))

def in_child(work, fork=os.fork):
    '''Runs `work` in a fork that ends with no clean-up, and gives what it returned.'''
    reader, writer = os.pipe()
    if (pid := fork()) == 0:
        try:
            with open(writer, "w") as pipe:
                pipe.write(repr(work()))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        said = pipe.read()
    os.waitpid(pid, 0)
    return eval(said)
"""

    def run(code, *, status=0):
        path = tmp_path / "program.py"
        path.write_text(prelude + textwrap.dedent(code))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, path], start_new_session=True, **pipes) as child:
            try:
                output, errors = child.communicate(timeout=servers.DEADLINE)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                raise
        assert (errors, child.returncode) == ("", status), errors
        return output

    return run
