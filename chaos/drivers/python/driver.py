"""The chaos suite's driver for the Python client. docs/chaos-drivers.md has the protocol.

Start it with LD_PRELOAD naming the library that is built from clock.c.
"""

import ctypes
import logging
import os
import sys
import threading
from collections.abc import Iterator

import flakelease

OPEN_REQUESTS = 6


class Driver:
    agent: flakelease.Agent

    def __init__(self) -> None:
        self.set_clock = ctypes.CDLL(None).set_clock
        self.set_clock.argtypes = [ctypes.c_int64] * 3
        self.counters: dict[str, flakelease.Counter] = {}
        self.reading = threading.Lock()
        self.writing = threading.Lock()

    def serve(self) -> None:
        """Carry out one request after another. Several threads do this at once."""
        while True:
            with self.reading:
                line = sys.stdin.readline()
            if not line:
                os._exit(0)
            tag, *request = line.split()
            numbers: list[int] = []
            try:
                self.carry_out(request, numbers)
                status = "ok"
            except flakelease.ConnectError:
                raise
            except flakelease.MintError as error:
                status = "none" if request[0] == "values" else error.cause
            answer = " ".join([tag, status, *runs(numbers)])
            with self.writing:
                print(answer, flush=True)

    def carry_out(self, request: list[str], numbers: list[int]) -> None:
        """Add each ID or value to `numbers`, so that a failure loses none."""
        match request:
            case ["clock", *setting]:
                self.set_clock(*map(int, setting))
            case ["connect", pool, holder, workers, ttl, _clock, *endpoints]:
                self.agent = flakelease.Agent(
                    endpoints,
                    pool=pool,
                    holder=holder,
                    workers=int(workers),
                    ttl=int(ttl) / 1000 or None,
                    ca_file=os.environ.get("DRIVER_CA_FILE"),
                    token_file=os.environ.get("DRIVER_TOKEN_FILE"),
                    lazy=True,
                )
                self.counters = {}
            case ["next", count]:
                next_id = self.agent.next_id
                for _ in range(int(count)):
                    numbers.append(next_id())
            case ["batch", count]:
                numbers += self.agent.next_ids(int(count))
            case ["values", name, count]:
                if name not in self.counters:
                    self.counters[name] = self.agent.counter(name)
                for _ in range(int(count)):
                    numbers.append(self.counters[name].next(timeout=0))
            case ["close"]:
                self.agent.shutdown()
            case _:
                raise ValueError(f"{request} is no request")


def runs(numbers: list[int]) -> Iterator[str]:
    if not numbers:
        return
    first = last = numbers[0]
    for number in numbers[1:]:
        if number != last + 1:
            yield f"{first}-{last}"
            first = number
        last = number
    yield f"{first}-{last}"


def crash(failure: threading.ExceptHookArgs) -> None:
    threading.__excepthook__(failure)
    os._exit(1)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    threading.excepthook = crash
    driver = Driver()
    threads = [threading.Thread(target=driver.serve) for _ in range(OPEN_REQUESTS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main()
