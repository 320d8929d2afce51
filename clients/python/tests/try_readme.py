"""Runs the README's first snippet against `flakelease dev`, outside the checkout.

It needs only the standard library, so that it can check an interpreter that has nothing but the
package. .ci/python runs it once for each way to install.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import servers

readme = (servers.ROOT / "clients/python/README.md").read_text()
snippet = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]

with tempfile.TemporaryDirectory() as folder, servers.dev(Path(folder), servers.binary()) as dev:
    snippet, replaced = re.subn(r"http://127\.0\.0\.1:7400", dev.endpoints[0], snippet)
    assert replaced == 1, "the snippet must name the usual endpoint, for this to replace"
    command = [sys.executable, "-I", "-c", snippet]
    output = subprocess.check_output(command, cwd=folder, text=True, timeout=servers.DEADLINE)
    owner = dev.run("whois", output.split()[0])
    assert owner["holder"] == "orders", owner
    print(output, end="")
