#!/usr/bin/env python3
"""Compare ONNX Runtime, running `autoenc export`'s files, with the binary's own results.

Needs numpy, onnx and onnxruntime.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

TOLERANCE = 1e-4
ROWS = 7


@dataclass(frozen=True)
class Case:
    shape: tuple[int, ...]
    recipe: str
    decodes: bool = True  # whether the code alone is enough
    is_discrete: bool = False  # whether the command's codes are indices, where the export's are their values
    categories: int = 0  # how many of the last values are one column of a table
    code: tuple[int, ...] = ()  # the code's shape, if the model takes any size
    other_size: tuple[int, int] = (19, 22)  # which such a model is also tried at
    first_size: tuple[int, int] | None = None  # at which it is trained first, so that it pads its own size


DENSE = """[model]
encoder = [
  { type = "dense", units = 17, activation = "gelu" },
  { type = "batch_norm", activation = "softplus" },
  { type = "dense", units = 3, bias = false },
]
"""
STRIDED = """[model]
encoder = [
  { type = "conv", channels = 5, kernel = [4, 3], stride = [2, 3], padding = [1, 0], activation = "silu" },
  { type = "conv", channels = 4, kernel = 2, padding = "same", dilation = [1, 2], activation = "tanh" },
  { type = "dense", units = 6 },
]
"""
LAST = '{ type = "dense", units = 6 },'
POOLED = """[model]
encoder = [
  { type = "conv", channels = 4, kernel = 3, activation = "leaky_relu" },
  { type = "max_pool", size = 3, stride = [1, 2], padding = [0, 1], ceil = true },
  { type = "conv", channels = 3, kernel = 1 },
  { type = "max_pool", size = 2 },
]
"""
WRITTEN_OUT = """[model]
encoder = [{ type = "conv", channels = 3, kernel = 3, padding = 1 }, { type = "max_pool", size = 4 }]
decoder = [{ type = "upsample", scale = 4 }, { type = "conv", channels = 2, kernel = 3, padding = 1 }]
"""
# Its layers line up at two sizes in four.
HALF_STRICT = """[model]
encoder = [{ type = "max_pool", size = 2 }, { type = "conv", channels = 2, kernel = 2, stride = 2 }]
decoder = [{ type = "upsample", scale = 2 }, { type = "unpool" }]
"""
LONG_STRIDE = """[model]
encoder = [{ type = "conv", channels = 2, kernel = [1, 300], stride = [1, 300] }]
"""
CASES = {
    "dense": Case((13,), DENSE),
    "dense, tied": Case((13,), DENSE + 'decoder = "tied"'),
    "dense, standardised": Case((13,), DENSE + '[data]\nscaling = "standardize"'),
    "dense, scaled by its data": Case((13,), DENSE + '[data]\nscaling = "auto"'),
    "dictionary": Case((13,), '[model]\nencoder = [{ type = "dense", units = 24 }, { type = "top_k", k = 3 }]'),
    "table": Case((5,), DENSE, categories=3),
    "strided, scaled by its data": Case((3, 15, 14), STRIDED + '[data]\nscaling = "auto"'),
    "strided": Case((3, 15, 14), STRIDED + 'output = "sigmoid"'),
    "strided, tied": Case((3, 15, 14), STRIDED + 'decoder = "tied"'),
    "fsq": Case((3, 15, 14), STRIDED.replace(LAST, LAST + '{ type = "fsq", levels = [4, 3, 5] },'), is_discrete=True),
    "vq": Case((3, 15, 14), STRIDED.replace(LAST, '{ type = "vq", entries = 9, length = 2 },'), is_discrete=True),
    "variational": Case((3, 15, 14), STRIDED + "[train]\nvariational = true"),
    "classifier": Case((1, 13, 16), POOLED + "[classifier]\nreconstruction = 1.0"),
    "repeated values": Case((1, 13, 16), POOLED, code=(3, 4, 4)),
    "strided, any size": Case((3, 15, 14), STRIDED.replace(LAST, ""), code=(4, 7, 4), other_size=(19, 23)),
    "overlapping unpooling": Case((1, 13, 16), POOLED + 'unpooling = "indexed"', decodes=False, code=(3, 4, 4)),
    "padded at other sizes": Case((2, 8, 8), WRITTEN_OUT, code=(3, 2, 2)),
    "padded at its own size": Case((2, 9, 13), WRITTEN_OUT, code=(3, 3, 4), first_size=(8, 8)),
    "padded at some sizes": Case((2, 8, 8), HALF_STRICT, decodes=False, code=(2, 2, 2), other_size=(13, 18)),
    "not padded at others": Case((2, 8, 8), HALF_STRICT, decodes=False, code=(2, 2, 2), other_size=(13, 17)),
    "smaller than its padding": Case((2, 8, 8), WRITTEN_OUT, code=(3, 2, 2), other_size=(1, 2)),
    "smaller than a window": Case((1, 13, 16), POOLED, code=(3, 4, 4), other_size=(2, 19)),
    "one long stride": Case((1, 2, 300), LONG_STRIDE, code=(2, 2, 1), other_size=(2, 890)),
    "padded by more than its size": Case(
        (2, 2, 5), WRITTEN_OUT + "[classifier]\nreconstruction = 1.0", first_size=(8, 8)
    ),
    "skips": Case((2, 6, 8), (Path(__file__).parent / "fixtures/model-v1.toml").read_text(), decodes=False),
}


def run_onnx(path: Path, values: NDArray[np.float32]) -> NDArray[np.float32]:
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return np.asarray(session.run(None, {session.get_inputs()[0].name: values})[0], dtype=np.float32)


def write_data(case: Case, folder: Path) -> str:
    """Write the values to `data.npy`, and give the name of the file to train on."""
    values = np.random.default_rng(0).random((ROWS, *case.shape), dtype=np.float32)
    if case.categories:
        kinds, numbers = np.arange(ROWS) % case.categories, case.shape[0] - case.categories
        values[:, numbers:] = np.eye(case.categories)[kinds]
        lines = [[f"x{column}" for column in range(numbers)] + ["kind"]]
        lines += [[*map(str, row[:numbers]), chr(ord("a") + kind)] for row, kind in zip(values, kinds, strict=True)]
        (folder / "data.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    np.save(folder / "data.npy", values)
    return "data.csv" if case.categories else "data.npy"


def largest_difference(binary: Path, case: Case, folder: Path) -> float:
    """Train briefly, so that biases and statistics are not trivial, and compare each part at two batch sizes."""

    def autoenc(command: str) -> None:
        done = subprocess.run([binary, *command.split()], cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"`autoenc {command}` failed: {done.stderr}")

    (folder / "recipe.toml").write_text(case.recipe)
    np.save(folder / "labels.npy", np.arange(ROWS) % 3)
    start = "recipe.toml"
    if case.first_size:
        np.save(
            folder / "first.npy", np.random.default_rng(2).random((ROWS, case.shape[0], *case.first_size), np.float32)
        )
        (folder / "first.toml").write_text(case.recipe.partition("[classifier]")[0])
        autoenc("train first.toml --data first.npy --out first.safetensors")
        start += " --init first.safetensors --keep 1"
    autoenc(f"train {start} --data {write_data(case, folder)} --labels labels.npy --out model.safetensors")
    parts = [("reconstruct", "data", ""), ("encode", "data", "--part encoder")]
    if case.decodes:
        parts.append(("decode", "encode", "--part decoder"))
    if case.is_discrete:
        del parts[1:]
    if "[classifier]" in case.recipe:
        parts.append(("classify", "data", "--part classifier"))

    differences = []
    for command, source, part in parts:
        flags = "--probabilities" if command == "classify" else ""
        autoenc(f"{command} model.safetensors {source}.npy --out {command}.npy {flags}")
        autoenc(f"export model.safetensors --out {command}.onnx {part}")
        given, wanted = np.load(folder / f"{source}.npy"), np.load(folder / f"{command}.npy")
        if case.code:
            given = given.reshape(-1, *case.code) if command == "decode" else given
            wanted = wanted.reshape(-1, *case.code) if command == "encode" else wanted
        for rows in (1, ROWS):
            got = run_onnx(folder / f"{command}.onnx", given[:rows])
            differences.append(np.abs(got - wanted[:rows]).max() if got.shape == wanted[:rows].shape else np.inf)
    if case.code:
        np.save(folder / "other.npy", np.random.default_rng(1).random((2, case.shape[0], *case.other_size), np.float32))
        for command, source, _ in parts:
            source = "other" if source == "data" else source
            autoenc(f"{command} model.safetensors {source}.npy --out {command}.npy --force")
            got = run_onnx(folder / f"{command}.onnx", np.load(folder / f"{source}.npy"))
            wanted = np.load(folder / f"{command}.npy")
            differences.append(np.abs(got - wanted).max() if got.shape == wanted.shape else np.inf)
    return float(np.max(differences))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary.resolve()
    passed = 0
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            difference = largest_difference(binary, case, Path(folder))
        print(f"{name}: largest difference {difference:.1e}")
        passed += difference <= TOLERANCE
    print(f"{passed} of {len(CASES)} within {TOLERANCE}")
    return 0 if passed == len(CASES) else 1


if __name__ == "__main__":
    sys.exit(main())
