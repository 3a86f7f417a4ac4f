#!/usr/bin/env python3
"""Time training steps and inference in autoenc and in its peers, in turn, and print the ratios.

autoenc first checks its kernels on the adapter. Each round then runs every engine once on every case, in the opposite
order to the round before, so that a machine whose speed drifts slows them all alike. A peer that is absent or fails is
reported as not measured.

Training is compared with PyTorch and Burn, on the device. Inference is compared with ncnn and ONNX Runtime from a host
array to a host array, each at the best of its settings; where there is CUDA, also with PyTorch, in both ways.

With CUDA the default is f32 and f16, at the standard batches and at 16 times them, within 450 seconds. PyTorch's f32
is strict, and it trains in bf16 where autoenc has f16. Elsewhere the default is f32 at the standard batches.
"""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path

from engines import INFERENCE_ENGINES, INFERENCE_WORKLOADS, PEERS, STANDARD_BATCHES, TRAINING_ENGINES, Case, Engines
from processes import NotMeasured, OutOfTime, build, run, run_for_json
from results import MEASURES, Results, Series, failures, summarise, table

ROOT = Path(__file__).resolve().parent.parent
CUDA_TIME_LIMIT_S = 450
TORCH_PROBE = """
import json, torch
device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
print(json.dumps({"version": torch.__version__, "device": device}))
"""


def measure(engines: Engines, engine: str, case: Case, series: Series, deadline: float, caches: Path) -> None:
    folder = caches / f"{engine} {case}".replace(" ", "-")
    try:
        result = run_for_json(engines.command(engine, case, series.settings), deadline, folder)
        if result.get("adapter", engines.adapter) != engines.adapter:
            raise NotMeasured(f"it runs on another adapter, {result['adapter']}")
    except NotMeasured as reason:
        if not (isinstance(reason, OutOfTime) and series.times):
            series.failure = str(reason)
        return
    series.add(result)
    times = ", ".join(f"{result[key]:.3f} ms {name}" for key, name in MEASURES.items() if key in result)
    print(f"  {case}, {engine}: {times}", file=sys.stderr)


def measure_all(engines: Engines, chosen: list[str], cases: list[Case], rounds: int, deadline: float) -> Results:
    results = {case: {engine: Series() for engine in engines.suited_to(case) if engine in chosen} for case in cases}
    with tempfile.TemporaryDirectory() as caches:
        for number in range(1, rounds + 1):
            print(f"Round {number} of {rounds}", file=sys.stderr)
            for case, all_series in results.items():
                for engine, series in list(all_series.items())[:: 1 if number % 2 else -1]:
                    if not series.failure:
                        measure(engines, engine, case, series, deadline, Path(caches))
    return results


def list_cases(args: argparse.Namespace, engines: Engines) -> list[Case]:
    """The standard batches and the images come first, in case the time runs out."""
    precisions = args.precisions or (["f32", "f16"] if engines.has_cuda else ["f32"])
    sizes = args.sizes or ["256x192" if engines.is_software else "1920x1088"]
    cases = [
        Case(workload, precision, batch=scale * STANDARD_BATCHES[workload])
        for scale in args.scales or ([1, 16] if engines.has_cuda else [1])
        for precision in precisions
        for workload in args.workloads
        if workload in STANDARD_BATCHES
    ]
    cases += [
        Case(workload, precision, size=size)
        for size in sizes
        for precision in precisions
        for workload in args.workloads
        if workload in INFERENCE_WORKLOADS
    ]
    return sorted(cases, key=lambda case: case.batch > STANDARD_BATCHES.get(case.workload, 1))


def parse_arguments() -> argparse.Namespace:
    def program(text: str) -> str:
        # Absolute because programs run in their cache folders; not resolved, since a venv's Python is a link.
        return str(Path(text).absolute()) if os.sep in text or Path(text).is_file() else text

    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError("must be at least 1")
        return int(text)

    def size(text: str) -> str:
        width, height = (math.ceil(count(side) / 16) * 16 for side in text.split("x"))
        return f"{width}x{height}"

    peers = [engine for engine in dict.fromkeys(TRAINING_ENGINES + INFERENCE_ENGINES) if engine != "autoenc"]
    usual_peers = [peer for peer in peers if peer != "pytorch-compile"]
    workloads = [*STANDARD_BATCHES, *INFERENCE_WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--autoenc", type=program, metavar="BINARY", help="a prebuilt autoenc (default: build it)")
    add("--python", type=program, default=sys.executable, help="a Python that has torch (default: this one)")
    add("--inference-python", type=program, metavar="PYTHON", help="one that has ncnn and ONNX Runtime (default: same)")
    add("--burn", type=program, metavar="BINARY", help="a burn-peer that was built with --release")
    add("--build", nargs="+", choices=["burn"], default=[], help="build that peer first, which is slow")
    add("--adapter", help="autoenc's adapter; the peers take their default GPU, or Burn a software one if this is")
    add("--peers", nargs="+", choices=peers, default=usual_peers, help="default: all but pytorch-compile")
    add("--workloads", nargs="+", choices=workloads, default=workloads)
    add("--precisions", nargs="+", choices=["f32", "f16"])
    add("--scales", nargs="+", type=count, help="multiples of the standard batches")
    add("--sizes", nargs="+", type=size, metavar="WIDTHxHEIGHT", help="of inference, padded to multiples of 16")
    add("--rounds", type=count, default=3)
    add("--steps", type=count, help="timed steps in each run")
    add("--no-check", action="store_true", help="skip `autoenc bench --check`; each workload still checks itself")
    add("--time-limit", type=count, metavar="SECONDS", help="for the timing; then it reports what it has")
    add("--json", type=Path, metavar="FILE", help="write the results here as well")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    autoenc = [args.autoenc or build(ROOT, "autoenc"), "bench", *(["--adapter", args.adapter] if args.adapter else [])]
    burn = build(PEERS / "burn", "burn-peer") if args.build else args.burn
    probes_end = time.monotonic() + (args.time_limit or CUDA_TIME_LIMIT_S)
    try:
        torch = run_for_json([args.python, "-c", TORCH_PROBE], probes_end)
    except NotMeasured:
        torch = None
    try:
        adapter = run_for_json([*autoenc, "deep", "--batch", 1, "--steps", 1, "--json"], probes_end)["adapter"]
        engines = Engines(autoenc, adapter, args.python, torch, args.inference_python or args.python, burn, args.steps)
        if not args.no_check:
            print("Checking autoenc's kernels on the adapter", file=sys.stderr)
            print(run([*autoenc, "--check"], math.inf), end="", file=sys.stderr)
    except NotMeasured as reason:
        sys.exit(f"autoenc's check failed, so nothing was timed: {reason}")

    deadline = time.monotonic() + (args.time_limit or (CUDA_TIME_LIMIT_S if engines.has_cuda else math.inf))
    results = measure_all(engines, ["autoenc", *args.peers], list_cases(args, engines), args.rounds, deadline)
    print(f"Adapter: {adapter}")
    if torch:
        print(f"PyTorch {torch['version']} on {torch['device']}")
    print(f"\n{table(results)}")
    if args.json:
        found = {"adapter": adapter, "pytorch": torch, "results": summarise(results), "failures": failures(results)}
        args.json.write_text(json.dumps(found, indent=2) + "\n")
    if any(all_series["autoenc"].failure for all_series in results.values()):
        sys.exit("autoenc did not finish every case")


if __name__ == "__main__":
    main()
