"""What the checks of `autoenc import` share: running the binary, comparing arrays and going through cases."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
MODEL = "model.safetensors"


class Failure(Exception):
    """A case went wrong. The message says how."""


class CommandFailure(Failure):
    def __init__(self, command: str, status: int, message: str) -> None:
        super().__init__(f"`autoenc {command}` exited with {status}: {' '.join(message.split())}")
        self.status, self.message = status, message


@dataclass(frozen=True)
class Autoenc:
    """The binary, and a case's empty folder to run it in."""

    binary: Path
    folder: Path

    def run(self, command: str, *arguments: str | Path) -> str:
        line = [self.binary, command, *arguments]
        done = subprocess.run(line, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise CommandFailure(command, done.returncode, done.stderr)
        return done.stdout

    def import_model(self, source: Path) -> None:
        self.run("import", source.resolve(), "--out", MODEL)

    def save(self, name: str, values: Floats) -> str:
        np.save(self.folder / name, np.ascontiguousarray(values, dtype=np.float32))
        return name

    def apply(self, command: str, values: Floats) -> Floats:
        """What `encode`, `decode` or `reconstruct` gives with the imported model."""
        self.run(command, MODEL, self.save("given.npy", values), "--out", "got.npy", "--force")
        return np.asarray(np.load(self.folder / "got.npy"), dtype=np.float32)


Case = Callable[[Autoenc], str]
"""Gives what it measured, or raises `Failure`."""


def compare(what: str, got: Floats, wanted: Floats, tolerance: float, floor: float = 1.0) -> str:
    """Require the same shape and close values. A difference is relative where the value is larger than `floor`."""
    if got.shape != wanted.shape:
        raise Failure(f"{what} has the shape {got.shape}, not {wanted.shape}")
    differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    scale = np.maximum(np.abs(wanted[differs]), floor)
    difference = float(np.max(np.abs(got[differs] - wanted[differs]) / scale, initial=0))
    if not difference <= tolerance:
        raise Failure(f"{what} differs by {difference:.1e}, more than {tolerance:g}")
    return f"{what} within {difference:.1e}"


def read_image(path: Path) -> Floats:
    """Channels first, from 0 to 1."""
    from PIL import Image

    return (np.asarray(Image.open(path).convert("RGB")).transpose(2, 0, 1) / 255).astype(np.float32)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", default="", metavar="TEXT", help="run the cases that have this in their name")
    return parser


def run_cases(arguments: argparse.Namespace, cases: Mapping[str, Case]) -> int:
    """Print a line for each case, and give the exit status."""
    chosen = {name: case for name, case in cases.items() if arguments.only in name}
    passed = 0
    for name, case in chosen.items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome = case(Autoenc(arguments.binary.resolve(), Path(folder)))
                passed += 1
            except Failure as failure:
                outcome = f"FAILED: {failure}"
        print(f"{name}: {outcome}", flush=True)
    print(f"{passed} of {len(chosen)} passed")
    return 0 if chosen and passed == len(chosen) else 1
