import re
import signal
import time

import pytest

import servers


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(3)", 3)])
def test_every_lease_is_released_at_exit(cluster, pool, script, ending, status):
    output = script(
        f"""
        import atexit, logging

        logging.basicConfig(level=logging.INFO, stream=sys.stdout)
        atexit.register(lambda: print("late", agent.next_id()))
        agent, other = connect(), connect()
        connect().next_id()
        {ending}
        """,
        status=status,
    )
    epochs = re.findall(r"INFO:flakelease:acquired a lease .* epoch=(\d+)", output)
    assert len(epochs) == 3 and "late" in output and cluster.are_closed(pool, epochs)


def test_a_forked_child_releases_its_lease_at_exit(cluster, pool, script):
    output = script("""
        agent = connect()
        if os.fork():
            assert os.wait()[1] == 0
        print(agent.next_fenced().epoch)
    """)
    assert len(set(output.split())) == 2 and cluster.are_closed(pool, output.split())


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_child_of_multiprocessing_releases_after_its_threads(cluster, pool, script, method):
    output = script(f"""
        import multiprocessing

        agent = connect()

        def late():
            time.sleep(0.2)
            print(agent.next_fenced().epoch, flush=True)

        def work(with_thread):
            print(agent.next_fenced().epoch, flush=True)
            if with_thread:
                threading.Thread(target=late).start()

        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            context.set_forkserver_preload([])
            for with_thread in False, True:
                child = context.Process(target=work, args=[with_thread])
                child.start()
                child.join()
    """)
    assert len(output.split()) == 3 and cluster.are_closed(pool, output.split())


def test_daemon_threads_that_are_waiting_or_failing_do_not_crash_the_exit(script, silent):
    script(f"""
        import logging
        from flakelease.testing import FakeAgent

        logging.disable()
        halted, agent = FakeAgent(), connect()
        halted.revoke()

        def repeat(call):
            while True:
                try:
                    call()
                except flakelease.MintError:
                    pass

        class SlowToFree:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)

        calls = [
            agent.next_id,
            agent.status,
            agent.counter("missing").next,
            halted.next_id,
            lambda: halted.next_id(timeout=60),
            lambda: flakelease.Agent({silent!r}, connect_timeout=60),
        ]
        for call in calls:
            threading.Thread(target=repeat, args=[call], daemon=True).start()
        time.sleep(0.1)
        # It gives each thread time to wake while the interpreter is being torn down.
        sys.modules["slow_to_free"] = SlowToFree()
    """)


def test_a_log_handler_that_is_stuck_holds_up_neither_renewals_nor_the_release(
    cluster, pool, script
):
    output = script("""
        import logging

        entered = threading.Event()

        def stuck(record):
            entered.set()
            time.sleep(3600)

        logging.getLogger("flakelease").addFilter(stuck)
        logging.getLogger("flakelease").setLevel(logging.INFO)
        agent = connect(ttl=1)
        entered.wait()
        while agent.stats().renewals < 2:
            time.sleep(0.01)
        print(agent.status().epoch)
    """)
    assert cluster.are_closed(pool, [output])


@pytest.mark.parametrize(
    "call",
    [
        "flakelease.Agent(SILENT, connect_timeout=3600)",
        "lazy.next_id()",
        "lazy.next_fenced(timeout=3600)",
        "lazy.counter('any').next(timeout=3600)",
        "FakeAgent('sonyflake').next_ids(10_000_000)",
    ],
)
def test_a_wait_lets_other_threads_run_and_ends_at_ctrl_c(script, silent, call):
    output = script(f"""
        from flakelease.testing import FakeAgent

        SILENT = {silent!r}
        lazy = flakelease.Agent(SILENT, lazy=True, connect_timeout=3600)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            {call}
        except KeyboardInterrupt:
            print("interrupted", flush=True)
            os._exit(0)
    """)
    assert output == "interrupted\n"


def test_ctrl_c_releases_the_lease(cluster, pool, script):
    output = script(
        """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.excepthook = lambda *_: None
        agent = connect()
        print(agent.status().epoch)
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        while True:
            agent.next_id()
        """,
        status=-signal.SIGINT,
    )
    assert cluster.are_closed(pool, [output])


@pytest.mark.parametrize("ending", ["interrupt()", "abandon()"])
def test_a_lease_that_is_on_its_way_at_exit_is_released(cluster, pool, script, tmp_path, ending):
    granted, exiting, epochs = tmp_path / "granted", tmp_path / "exiting", []

    def hold_the_grant():
        if not exiting.exists():
            epochs.extend(cluster.epochs(pool))
            granted.touch()
            servers.wait_for(exiting.exists)
            time.sleep(0.2)

    with servers.proxy(cluster.endpoints[0], hold_the_grant) as endpoint:
        script(f"""
            import atexit, contextlib, pathlib

            def start():
                with contextlib.suppress(KeyboardInterrupt, flakelease.ShutDownError):
                    flakelease.Agent({endpoint!r}, pool={pool!r}, connect_timeout=3600)

            def await_grant():
                while not os.path.exists({str(granted)!r}):
                    time.sleep(0.01)

            def interrupt():
                signal.signal(signal.SIGINT, signal.default_int_handler)
                press = lambda: await_grant() or os.kill(os.getpid(), signal.SIGINT)
                threading.Thread(target=press).start()
                start()

            def abandon():
                threading.Thread(target=start, daemon=True).start()
                await_grant()

            atexit.register(pathlib.Path({str(exiting)!r}).touch)
            {ending}
        """)
    assert cluster.are_closed(pool, epochs)


def test_a_finalizer_that_mints_after_the_release_gets_the_packages_error(script):
    output = script("""
        class Late:
            def __init__(self):
                self.agent, self.write = connect(), os.write

            def __del__(self):
                try:
                    self.agent.next_id()
                except Exception as error:
                    self.write(1, type(error).__name__.encode())

        late = Late()
    """)
    assert output == "ShutDownError"
