#!/usr/bin/env python3
"""Time a whole Adam step in autoenc and in its peers, in turn, and print the ratios.

autoenc first checks its kernels on the adapter. Each round then runs every engine once on every case, so that a
machine whose speed drifts slows them all alike. A peer that is absent or fails is reported as not measured.

Where PyTorch has CUDA, the default is f32 against strict f32 and f16 against bf16 autocast, at the standard batches
and at 16 times them, within 450 seconds. Elsewhere it is f32 at the standard batches, with PyTorch on the CPU.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "benches" / "peers"
STANDARD_BATCHES = {"deep": 256, "conv": 128, "unpool": 32}
ENGINES = ("autoenc", "pytorch", "burn", "meganeura")
# Burn has no indexed unpooling, and Meganeura no transposed convolution either.
RUST_PEER_WORKLOADS = {"burn": ("deep", "conv"), "meganeura": ("deep",)}
SOFTWARE_ADAPTERS = ("llvmpipe", "lavapipe", "swiftshader", "basic render")
CUDA_TIME_LIMIT_S = 450
TORCH_PROBE = """
import json, torch
device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
print(json.dumps({"version": torch.__version__, "device": device}))
"""

Command = Sequence[str | int | Path]
Json = dict[str, Any]


class NotMeasured(Exception):
    """Why an engine has no time for a case."""


class OutOfTime(NotMeasured):
    """The time limit came first."""


@dataclass(frozen=True)
class Case:
    workload: str
    batch: int
    precision: str


@dataclass
class Series:
    """One engine's times on one case, a round at a time. Only the first round has cold caches."""

    step_ms: list[float] = field(default_factory=list)
    first_step_s: float | None = None
    failure: str | None = None


Results = dict[Case, dict[str, Series]]


def run(command: Command, deadline: float, folder: Path | None = None) -> str:
    """The command's standard output. With a `folder`, all of its caches are kept there."""
    environment = dict(os.environ)
    if folder:
        folder.mkdir(exist_ok=True)
        # Burn keeps its autotuning results in the target folder beside the nearest Cargo.toml.
        (folder / "Cargo.toml").touch()
        environment["MESA_SHADER_CACHE_DISABLE"] = "true"
        for name in ("XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH", "CUDA_CACHE_PATH"):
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
    target = crate / "target"
    cargo = ["cargo", "build", "--release", "--bin", binary, "--target-dir", str(target)]
    try:
        subprocess.run(cargo, cwd=crate, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{binary} could not be built ({error}); pass a prebuilt one")
    return target / "release" / binary


@dataclass
class Bench:
    """The engines at hand, and how to time each."""

    autoenc: Command
    python: str
    torch: Json | None
    rust_peers: dict[str, Path | None]
    steps: int | None
    adapter: str = "unknown"

    @property
    def has_cuda(self) -> bool:
        return self.torch is not None and self.torch["device"] != "cpu"

    def command(self, engine: str, case: Case) -> Command:
        steps = self.steps or (max(20, 200 * STANDARD_BATCHES[case.workload] // case.batch) if self.has_cuda else 10)
        sizes: Command = [case.workload, "--batch", case.batch, "--steps", steps]
        if engine == "autoenc":
            return [*self.autoenc, *sizes, *(["--precision", "f16"] if case.precision == "f16" else []), "--json"]
        if engine == "pytorch":
            if self.torch is None:
                raise NotMeasured(f"{self.python} cannot import torch; pass --python")
            precision = "bf16" if case.precision == "f16" else "f32"
            return [self.python, PEERS / "torch_peer.py", *sizes, "--precision", precision]
        binary = self.rust_peers[engine]
        if binary is None:
            raise NotMeasured(f"not built; pass --{engine} or --build {engine}")
        if case.workload not in RUST_PEER_WORKLOADS[engine] or case.precision != "f32":
            raise NotMeasured(f"its benchmark has only {' and '.join(RUST_PEER_WORKLOADS[engine])}, in f32")
        if engine == "meganeura":
            return [binary, case.batch, steps]
        software = any(name in self.adapter.lower() for name in SOFTWARE_ADAPTERS)
        return [binary, case.workload, case.batch, steps, *(["cpu"] if software else [])]

    def measure(self, engine: str, case: Case, series: Series, deadline: float, caches: Path) -> None:
        folder = caches / f"{engine}-{case.workload}-{case.batch}-{case.precision}"
        try:
            result = run_for_json(self.command(engine, case), deadline, folder)
        except NotMeasured as reason:
            if not (isinstance(reason, OutOfTime) and series.step_ms):
                series.failure = str(reason)
            return
        if not series.step_ms:
            series.first_step_s = result["first_step_s"]
        series.step_ms.append(result["step_ms"])
        if engine == "autoenc":
            self.adapter = str(result["adapter"])
        print(f"  {case.workload} {case.batch} {case.precision}, {engine}: {result['step_ms']:.3f} ms", file=sys.stderr)

    def measure_all(self, cases: list[Case], rounds: int, deadline: float) -> Results:
        results = {case: {engine: Series() for engine in ENGINES} for case in cases}
        with tempfile.TemporaryDirectory() as caches:
            for number in range(1, rounds + 1):
                print(f"Round {number} of {rounds}", file=sys.stderr)
                for case, engines in results.items():
                    for engine, series in engines.items():
                        if not series.failure:
                            self.measure(engine, case, series, deadline, Path(caches))
        return results


def summarise(results: Results) -> list[Json]:
    """A row for each case and engine. `ratio` is the median over rounds of its time over autoenc's in that round."""
    rows = []
    for case, engines in results.items():
        for engine, series in engines.items():
            ratios = [theirs / ours for theirs, ours in zip(series.step_ms, engines["autoenc"].step_ms, strict=False)]
            median = statistics.median(series.step_ms) if series.step_ms else None
            ratio = statistics.median(ratios) if ratios else None
            rows.append({**asdict(case), "engine": engine, "median_step_ms": median, "ratio": ratio, **asdict(series)})
    return rows


def table(rows: list[Json]) -> str:
    """The measured rows as Markdown, and under them the reasons for the others."""
    lines = [["Workload", "Batch", "Precision", "Engine", "Step, ms", "Range", "Rounds", "Ratio", "First step, s"]]
    failures: dict[str, list[str]] = {}
    for row in rows:
        case = [row["workload"], str(row["batch"]), row["precision"]]
        if row["failure"]:
            state = "stopped early" if row["step_ms"] else "not measured"
            failures.setdefault(f"{row['engine']}, {state}: {row['failure']}", []).append(" ".join(case))
        if times := row["step_ms"]:
            if (row["engine"], row["precision"]) == ("pytorch", "f16"):
                case[2] = "bf16"
            step = [f"{row['median_step_ms']:.3f}", f"{min(times):.3f} to {max(times):.3f}", str(len(times))]
            ratio = "" if row["ratio"] is None else f"{row['ratio']:.2f}"
            lines.append([*case, row["engine"], *step, ratio, f"{row['first_step_s']:.2f}"])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    text = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
    text += ["", "Ratio is an engine's time over autoenc's: above 1, autoenc is the faster."]
    return "\n".join(text + [f"- {failure} ({', '.join(cases)})" for failure, cases in failures.items()])


def parse_arguments() -> argparse.Namespace:
    def program(text: str) -> str:
        # Absolute because programs run in their cache folders; not resolved, since a venv's Python is a link.
        return str(Path(text).absolute()) if os.sep in text or Path(text).is_file() else text

    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError("must be at least 1")
        return int(text)

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--autoenc", type=program, metavar="BINARY", help="a prebuilt autoenc (default: build it)")
    add("--python", type=program, default=sys.executable, help="a Python that has torch (default: this one)")
    for peer in RUST_PEER_WORKLOADS:
        add(f"--{peer}", type=program, metavar="BINARY", help=f"a prebuilt {peer}-peer")
    add("--build", nargs="+", choices=RUST_PEER_WORKLOADS, default=[], help="peers to build first, which is slow")
    add("--adapter", help="autoenc's adapter; the peers take their default GPU, or a software one if this is")
    add("--workloads", nargs="+", choices=STANDARD_BATCHES, default=list(STANDARD_BATCHES))
    add("--precisions", nargs="+", choices=["f32", "f16"])
    add("--scales", nargs="+", type=count, help="multiples of the standard batches")
    add("--rounds", type=count, default=3)
    add("--steps", type=count, help="timed steps in each run")
    add("--time-limit", type=count, metavar="SECONDS", help="report what there is after this long, builds apart")
    add("--json", type=Path, metavar="FILE", help="write the results here as well")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    autoenc = [args.autoenc or build(ROOT, "autoenc"), "bench", *(["--adapter", args.adapter] if args.adapter else [])]
    rust_peers = {
        peer: build(PEERS / peer, f"{peer}-peer") if peer in args.build else getattr(args, peer)
        for peer in RUST_PEER_WORKLOADS
    }
    start = time.monotonic()
    try:
        torch = run_for_json([args.python, "-c", TORCH_PROBE], start + (args.time_limit or CUDA_TIME_LIMIT_S))
    except NotMeasured:
        torch = None
    bench = Bench(autoenc, args.python, torch, rust_peers, args.steps)
    deadline = start + (args.time_limit or (CUDA_TIME_LIMIT_S if bench.has_cuda else math.inf))

    print("Checking autoenc's kernels on the adapter", file=sys.stderr)
    try:
        print(run([*autoenc, "--check"], deadline), end="", file=sys.stderr)
    except NotMeasured as reason:
        sys.exit(f"autoenc's kernel check failed, so nothing was timed: {reason}")

    cases = [
        Case(workload, scale * STANDARD_BATCHES[workload], precision)
        for scale in args.scales or ([1, 16] if bench.has_cuda else [1])
        for precision in args.precisions or (["f32", "f16"] if bench.has_cuda else ["f32"])
        for workload in args.workloads
    ]
    results = bench.measure_all(cases, args.rounds, deadline)
    rows = summarise(results)
    print(f"Adapter: {bench.adapter}")
    if torch:
        print(f"PyTorch {torch['version']}, eager, on {torch['device']}")
    print(f"\n{table(rows)}")
    if args.json:
        args.json.write_text(json.dumps({"adapter": bench.adapter, "pytorch": torch, "results": rows}, indent=2) + "\n")
    if any(engines["autoenc"].failure for engines in results.values()):
        sys.exit("autoenc did not finish every case")


if __name__ == "__main__":
    main()
