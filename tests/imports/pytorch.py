#!/usr/bin/env python3
"""Compare PyTorch's autoencoders, imported from both of its ONNX exporters, with PyTorch. Then train them further.

Needs PyTorch, onnx and onnxscript.
"""

import json
import logging
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import MODEL, Autoenc, Case, CommandFailure, Failure, argument_parser, compare, run_cases
from pytorch_models import MODELS, Model

TOLERANCE = 1e-4
ROWS, TRAINING_ROWS = 5, 64
EXPORTERS = {"dynamo": True, "script": False}
# The older exporter has no translation for max unpooling, and the newer one's must be refused by this name.
NOT_EXPORTABLE = [("unpooling", "script")]
REFUSED = {"unpooling": "ScatterND"}


def build(model: Model) -> torch.nn.Module:
    torch.manual_seed(0)
    network = model.build()
    # Norms start as ones and zeros, which would hide mistakes.
    for values in network.state_dict().values():
        if values.ndim == 1:
            values += 0.2 * torch.rand_like(values)
    return network.eval()


def export(model: Model, dynamo: bool, path: Path) -> None:
    names = {} if model.batch else {0: "batch"}
    names |= {2: "height", 3: "width"} if model.other_size else {}
    axes = {"dynamic_shapes": (names,)} if dynamo else {"dynamic_axes": {"input": names}}
    example = torch.rand(model.batch or 3, *model.shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(build(model), (example,), path, input_names=["input"], dynamo=dynamo, verbose=False, **axes)


def check(name: str, exporter: str, exports: Path | None, autoenc: Autoenc) -> str:
    model, source = MODELS[name], (exports or autoenc.folder) / f"{name}-{exporter}.onnx"
    if not source.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        export(model, EXPORTERS[exporter], source)
    try:
        autoenc.import_model(source)
    except CommandFailure as failure:
        if name in REFUSED and REFUSED[name] in failure.message:
            return f"refused for {REFUSED[name]}"
        raise

    random, figures = np.random.default_rng(0), []
    for shape in [model.shape] + ([(model.shape[0], *model.other_size)] if model.other_size else []):
        rows = random.random((ROWS, *shape), dtype=np.float32)
        outputs = build(model)(torch.from_numpy(rows))
        wanted = (outputs[0] if isinstance(outputs, tuple) else outputs).detach().numpy()
        figures.append(compare("x".join(map(str, shape)), autoenc.apply("reconstruct", rows), wanted, TOLERANCE))

    data = autoenc.save("data.npy", random.random((TRAINING_ROWS, *model.shape), dtype=np.float32))
    autoenc.run("train", "--init", MODEL, "--data", data, "--out", "trained.safetensors", "--set", "epochs=3")
    reports = [autoenc.run("evaluate", file, data, "--json") for file in (MODEL, "trained.safetensors")]
    before, after = (json.loads(report)["mse"] for report in reports)
    figures.append(f"mse from {before:.5f} to {after:.5f}")
    if not after < before:
        raise Failure(", ".join(figures))
    return ", ".join(figures)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--exports", type=Path, metavar="FOLDER", help="keep the ONNX files here, and use them again")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    pairs = [(name, exporter) for name in MODELS for exporter in EXPORTERS if (name, exporter) not in NOT_EXPORTABLE]
    cases: dict[str, Case] = {", ".join(pair): partial(check, *pair, arguments.exports) for pair in pairs}
    return run_cases(arguments, cases)


if __name__ == "__main__":
    sys.exit(main())
