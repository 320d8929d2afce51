"""Puts the flakelease binary in the wheel: the one that FLAKELEASE names, or else a release build."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def build(workspace: Path) -> Path:
    cargo = shutil.which(os.environ.get("CARGO", "cargo"))
    if cargo is None:
        raise SystemExit("cargo was not found: install Rust, or name a binary with FLAKELEASE")
    command = [cargo, "build", "--release", "--locked", "--bin", "flakelease"]
    command += ["--message-format", "json-render-diagnostics"]
    done = subprocess.run(command, cwd=workspace, stdout=subprocess.PIPE, check=True)
    artifacts = [json.loads(line) for line in done.stdout.splitlines()]
    return next(
        Path(artifact["executable"])
        for artifact in artifacts
        if artifact.get("executable") and artifact["target"]["name"] == "flakelease"
    )


def check_version(binary: Path, version: str) -> None:
    try:
        said = subprocess.run([binary, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(
            f"cannot run the binary; FLAKELEASE needs its full path: {error}"
        ) from None
    if said.stdout.split()[:2] != ["flakelease", version]:
        raise SystemExit(f"{binary} is {said.stdout.strip()!r}, and not flakelease {version}")


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        given = os.environ.get("FLAKELEASE")
        binary = Path(given).absolute() if given else build(Path(self.root).parents[1])
        check_version(binary, self.metadata.version)
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        name = "flakelease" + sysconfig.get_config_var("EXE")
        build_data["shared_scripts"] = {str(binary): name}
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False
