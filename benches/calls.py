"""Times each public call through the Rust library, the Python package and the command, on small and large data.

    pip install . pandas
    python benches/calls.py

The three take turns, so each row's ratios come from the same minutes. The library gets its data already prepared.
Python gets an array, a DataFrame or a list of strings. The command starts a process, opens the device, and reads and
writes files.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import autoenc

CALLS = ("load", "fit", "encode", "decode", "reconstruct", "evaluate", "score", "fill", "index", "search")
SMALL_FIT = 1000
MOST_QUERIES = 1000


@dataclass
class Kind:
    """A kind of data, and how the command gets it."""

    make: Callable[[np.random.Generator, int], Any]
    large: int
    suffix: str
    write: Callable[[Path, Any], object]


def array(random: np.random.Generator, rows: int) -> Any:
    return np.tanh(random.normal(size=(rows, 16)) @ random.normal(size=(16, 784)) / 4).astype(np.float32) / 2 + 0.5


def table(random: np.random.Generator, rows: int) -> Any:
    numbers = random.normal(size=(rows, 4)) @ random.normal(size=(4, 20)) + random.normal(size=(rows, 20)) / 4
    kinds = {f"kind_{at}": np.array(["low", "high"])[(numbers[:, at] > 0).astype(int)] for at in range(4)}
    numbers[random.random(numbers.shape) < 0.05] = np.nan
    return pd.DataFrame(numbers.round(3)).add_prefix("sensor_").assign(**kinds)


def text(random: np.random.Generator, rows: int) -> Any:
    words = np.array(["".join(letters) for letters in random.choice(list("abcdefghij"), size=(5000, 7))])
    return [" ".join(line) for line in words[random.zipf(1.2, size=(rows, 60)) % len(words)]]


KINDS = {
    "array": Kind(array, 60_000, "npy", np.save),
    "table": Kind(table, 200_000, "csv", lambda path, frame: frame.to_csv(path, index=False)),
    "text": Kind(text, 5_000, "txt", lambda path, lines: path.write_text("\n".join(lines))),
}


def seconds(call: Callable[[], object]) -> float:
    """The mean of as many calls as fit in a fifth of a second, or of one."""
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < 0.2:
        call()
        calls += 1
    return (time.perf_counter() - start) / calls


def library_program() -> str:
    build = ["cargo", "build", "--release", "--locked", "--bench", "calls", "--message-format", "json"]
    lines = subprocess.run(build, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    built = [message for message in map(json.loads, lines) if message.get("target", {}).get("name") == "calls"]
    return str(built[-1]["executable"])


def library_seconds(library: "subprocess.Popen[str]", *case: object) -> float:
    assert library.stdin and library.stdout
    print(*case, sep="\t", file=library.stdin, flush=True)
    return float(library.stdout.readline())


def command_seconds(*arguments: object) -> float:
    start, line = time.perf_counter(), [sys.executable, "-m", "autoenc", "--quiet", *map(str, arguments)]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def rows_of(name: str, asked: argparse.Namespace, folder: Path, library: "subprocess.Popen[str]") -> Iterator[str]:
    kind, path, recipe = KINDS[name], folder / f"{name}.safetensors", folder / f"{name}.toml"
    whole = kind.make(np.random.default_rng(0), max(round(asked.scale * kind.large), 2 * SMALL_FIT))
    autoenc.Autoencoder(epochs=2, validation_split=0, verbose=False).fit(whole).save(path)
    model = autoenc.load(path, verbose=False)
    # Fewer documents have fewer words.
    recipe.write_text(re.sub(r"(?m)^input = .*\n", "", model.recipe))
    index, stored = model.index(whole), f"{path}.index"
    index.save(stored)

    for call in (call for call in asked.calls if call != "fill" or name == "table"):
        small, large = SMALL_FIT if call == "fit" else 1, MOST_QUERIES if call == "search" else len(whole)
        for rows in [small] if call == "load" else [small, large]:
            data, file = whole[:rows], folder / f"{name}-{rows}.{kind.suffix}"
            if not file.exists():
                kind.write(file, data)
            if call == "decode":
                data, codes = model.encode(data), folder / "codes.npy"
                np.save(codes, data)
            out = ["--force", "--out", folder / {"fill": "out.csv", "fit": "out.safetensors"}.get(call, "out.npy")]
            python: Callable[[], object]
            command: list[object]
            match call:
                case "load":
                    python, command = partial(autoenc.load, path), ["inspect", path]
                case "fit":
                    python = partial(autoenc.Autoencoder(recipe, verbose=False).fit, data)
                    command = ["train", recipe, "--data", file, "--no-reports", *out]
                case "search":
                    python, command = partial(index.search, data), ["search", stored, file, "--json"]
                case _:
                    python = partial(getattr(model, call), data)
                    command = [call, path, codes if call == "decode" else file, *([] if call == "evaluate" else out)]
            # The first round compiles the kernels.
            turns = [(library_seconds(library, call, path, file), seconds(python)) for _ in range(asked.rounds + 1)]
            rust, own = (statistics.median(times) for times in zip(*turns[1:], strict=True))
            times = " | ".join(f"{1000 * it:.4g}" for it in (rust, own, command_seconds(*command)))
            yield f"| {name} | {call} | {rows:,} | {times} | {own / rust:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=list(CALLS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the large data; 0.1 suits a software driver")
    parser.add_argument("--library", help="the built calls.rs; by default Cargo builds it")
    asked = parser.parse_args()
    program = [asked.library or library_program()]
    print(autoenc.devices()[0], end="\n\n")
    print("| Data | Call | Rows | Rust, ms | Python, ms | Command, ms | Python / Rust |\n|" + "---|" * 7)
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as library,
    ):
        for name in asked.kinds:
            for row in rows_of(name, asked, Path(folder), library):
                print(row, flush=True)


if __name__ == "__main__":
    main()
