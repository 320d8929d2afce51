"""Each script asserts for itself, and prints what the test must check from outside."""

import pytest


def test_a_child_takes_its_own_lease_at_first_use_and_leaves_its_parents(cluster, pool, script):
    output = script(f"""
        agent = connect()
        counter, next_id = agent.counter({cluster.new_counter()!r}), agent.next_id

        def use():
            ids = [next_id(), *agent.next_ids(5000)]
            return [(agent.status().epoch, ids, [counter.next(), *counter.next_values(20)])]

        def with_grandchild():
            return use() + in_child(use) + use()

        def shut_down():
            uses = use()
            agent.shutdown()
            return uses

        uses = use()
        assert in_child(agent.shutdown) is None
        uses += in_child(use) + in_child(with_grandchild) + in_child(shut_down) + use()
        epochs, ids, values = zip(*uses)
        assert len(set(sum(ids, []))) == 7 * 5001 and len(set(sum(values, []))) == 7 * 21
        assert epochs[0] == epochs[6] and epochs[2] == epochs[4] and len(set(epochs)) == 5
        assert agent.stats().acquisitions == 1
        print(*epochs[:6], flush=True)
        os._exit(0)
    """)
    # Only the child that shut down has released, and only its own.
    *left_open, released = map(int, output.split())
    assert set(left_open) <= set(cluster.epochs(pool)) and cluster.are_closed(pool, [released])


@pytest.mark.parametrize("microseconds_in_c", [0, 150_000])
def test_a_fork_that_skips_pythons_hooks_is_noticed_and_does_not_hang(script, microseconds_in_c):
    script(f"""
        import ctypes, functools, logging

        logged = threading.Event()
        logging.getLogger("flakelease").addFilter(lambda record: logged.set())
        logging.getLogger("flakelease").setLevel(logging.INFO)
        agent = connect()
        parent = agent.next_fenced()

        logged.wait()
        (thread,) = [it for it in threading.enumerate() if it.name == "flakelease-logs"]
        while sys._current_frames()[thread.ident].f_code.co_name not in ("select", "wait"):
            time.sleep(0.01)
        time.sleep(0.05)

        # No line of Python runs between the two calls, so the GIL is held throughout.
        libc = ctypes.PyDLL(None)
        calls = [functools.partial(libc.usleep, {microseconds_in_c}), functools.partial(libc.fork)]
        fork = lambda: list(map(functools.partial.__call__, calls))[1]
        assert in_child(lambda: agent.next_fenced().worker, fork) != parent.worker
    """)


def test_a_child_that_frees_the_agent_and_exits_leaves_the_lease_open(cluster, pool, script):
    output = script("""
        agent = connect()
        counter = agent.counter("any")
        if (pid := os.fork()) == 0:
            del agent, counter
            sys.exit()
        assert os.waitpid(pid, 0)[1] == 0
        print(agent.next_fenced().epoch, flush=True)
        os._exit(0)
    """)
    assert cluster.epochs(pool) == [int(output)]


def test_a_child_of_an_agent_that_was_shut_down_takes_no_lease(script):
    script("""
        agent = connect()
        agent.shutdown()
        assert in_child(lambda: agent.status().halt.cause) == "shut_down"
    """)


def test_forks_amid_threads_that_mint_connect_and_log(cluster, script):
    name = cluster.new_counter("--max-rate", "1000000/s")
    script(f"""
        import logging

        logging.basicConfig(level=logging.DEBUG, stream=open(os.devnull, "w"))
        sys.setswitchinterval(0.0001)
        agent, done, ids, values = connect(), threading.Event(), [], []
        counter = agent.counter({name!r})

        def repeat(work):
            while not done.wait(0.0005):
                work()

        def use():
            agent.stats()
            return agent.next_ids(50), [counter.next(), agent.counter({name!r}).next()]

        def keep(used):
            ids.extend(used[0])
            values.extend(used[1])

        def child():
            used = use()
            logging.info("a child can log")
            connect().shutdown()
            return used

        works = [lambda: keep(use()), lambda: keep(use()), lambda: connect().shutdown()]
        threads = [threading.Thread(target=repeat, args=[work]) for work in works]
        for thread in threads:
            thread.start()
        for _ in range(25):
            keep(in_child(child))
        done.set()
        for thread in threads:
            thread.join()
        assert len(set(ids)) == len(ids) > 25 * 50 and len(set(values)) == len(values)
    """)


def test_a_fork_waits_until_the_log_thread_has_left_its_handler(script):
    script("""
        import logging

        lock, entered = threading.Lock(), threading.Event()

        class Slow(logging.Handler):
            def emit(self, record):
                with lock:
                    entered.set()
                    time.sleep(0.3)

        logging.basicConfig(level=logging.INFO, handlers=[Slow()])
        agent = connect()
        entered.wait()
        assert in_child(lock.locked) is False
    """)


@pytest.mark.parametrize(
    "call",
    [
        "agent.next_ids(10_000)",
        "counter.next_values(500)",
        "[lazy.connect() or lazy.next_fenced().epoch]",
    ],
)
def test_a_fork_in_the_middle_of_a_call_shares_nothing(cluster, script, call):
    script(f"""
        agent, lazy = connect(), connect(lazy=True)
        counter = agent.counter({cluster.new_counter()!r})
        reader, writer = os.pipe()
        real_sleep = time.sleep

        # As a signal handler could, or another task.
        def fork_once(seconds):
            global pid
            time.sleep, pid = real_sleep, os.fork()

        time.sleep = fork_once
        numbers = {call}
        if pid == 0:
            with open(writer, "w") as pipe:
                pipe.write(repr(numbers))
            os._exit(0)
        os.close(writer)
        theirs = eval(open(reader).read())
        assert len({{*numbers, *theirs}}) == 2 * len(numbers)
    """)
