"""Running and building the programs that are timed."""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Command = Sequence[str | int | Path]
Json = dict[str, Any]


class NotMeasured(Exception):
    """Why an engine has no time for a case."""


class OutOfTime(NotMeasured):
    """The time limit came first."""


def run(command: Command, deadline: float, folder: Path | None = None) -> str:
    """The command's standard output. With a `folder`, all of its caches are kept there."""
    environment = dict(os.environ)
    if folder:
        folder.mkdir(exist_ok=True)
        # Burn keeps its autotuning results in the target folder beside the nearest Cargo.toml.
        (folder / "Cargo.toml").touch()
        environment["MESA_SHADER_CACHE_DISABLE"] = "true"
        for name in ("XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH", "CUDA_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR"):
            environment[name] = str(folder)
    timeout = max(deadline - time.monotonic(), 0) if math.isfinite(deadline) else None
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, cwd=folder, env=environment, timeout=timeout, capture_output=True, text=True)
    except subprocess.TimeoutExpired:
        raise OutOfTime("the time limit was reached") from None
    except OSError as error:
        raise NotMeasured(str(error)) from None
    if done.returncode:
        last_lines = (done.stdout + done.stderr).strip().splitlines()[-5:]
        raise NotMeasured(f"exit status {done.returncode}: " + " | ".join(last_lines))
    return done.stdout


def run_for_json(command: Command, deadline: float, folder: Path | None = None) -> Json:
    output = run(command, deadline, folder)
    try:
        result: Json = json.loads(output[output.index("{") :])
    except ValueError:
        raise NotMeasured(f"it printed no JSON object, but {output[:200]!r}") from None
    return result


def build(crate: Path, binary: str) -> Path:
    """A release build, as every timed program must be."""
    target = crate / "target"
    cargo = ["cargo", "build", "--release", "--bin", binary, "--target-dir", str(target)]
    try:
        subprocess.run(cargo, cwd=crate, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{binary} could not be built ({error}); pass a prebuilt one")
    return target / "release" / binary
