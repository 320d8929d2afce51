"""Prints three IDs from a flakelease sidecar."""

import json
import os
from urllib.request import urlopen

SIDECAR = os.environ.get("SIDECAR_URL", "http://127.0.0.1:7600")


def next_ids(count: int) -> list[int]:
    """Fetch new IDs. Raises HTTPError 503 while the sidecar is halted."""
    with urlopen(f"{SIDECAR}/v1/ids?count={count}", timeout=5) as answer:
        return [int(text) for text in json.load(answer)["ids"]]


if __name__ == "__main__":
    print(*next_ids(3), sep="\n")
