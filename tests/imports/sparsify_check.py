#!/usr/bin/env python3
"""Compare imported and exported top-k sparse autoencoders with EleutherAI's sparsify.

Needs eai-sparsify.
"""

import sys
from functools import partial

import numpy as np
import torch
from common import MODEL, Autoenc, Case, argument_parser, compare, run_cases
from sparsify import SparseCoder, SparseCoderConfig

FEATURES = 20
TOLERANCE = 1e-4
ROWS = np.random.default_rng(0).normal(2.0, np.linspace(0.5, 3.0, FEATURES), (300, FEATURES)).astype(np.float32)


def agree(coder: SparseCoder, autoenc: Autoenc) -> str:
    with torch.no_grad():
        values, positions, scores = coder.float().encode(torch.from_numpy(ROWS))
        codes, output = torch.zeros_like(scores).scatter(1, positions, values), coder.decode(values, positions)
    encoded = compare("codes", autoenc.apply("encode", ROWS), codes.numpy(), TOLERANCE)
    return f"{encoded}, {compare('outputs', autoenc.apply('reconstruct', ROWS), output.numpy(), TOLERANCE)}"


def check_import(dtype: torch.dtype, autoenc: Autoenc) -> str:
    torch.manual_seed(0)
    coder = SparseCoder(FEATURES, SparseCoderConfig(expansion_factor=8, k=5), dtype=dtype)
    for tensor in coder.parameters():
        tensor.data += 0.1 * torch.randn_like(tensor)
    coder.save_to_disk(autoenc.folder / "sae")
    autoenc.import_model(autoenc.folder / "sae")
    return agree(coder, autoenc)


def check_export(scaling: str, autoenc: Autoenc) -> str:
    settings = ["model.encoder.0.units=90", "model.encoder.1.k=4", f"data.scaling={scaling}"]
    flags = [f"--set={setting}" for setting in settings]
    autoenc.run("train", "top-k", "--data", autoenc.save("rows.npy", ROWS), "--out", MODEL, "--no-reports", *flags)
    autoenc.run("export", MODEL, "--out", "sae/")
    return agree(SparseCoder.load_from_disk(autoenc.folder / "sae"), autoenc)


def main() -> int:
    cases: dict[str, Case] = {f"import of {it}": partial(check_import, it) for it in (torch.float32, torch.bfloat16)}
    cases |= {f"export with scaling {it}": partial(check_export, it) for it in ("none", "standardize")}
    return run_cases(argument_parser(__doc__).parse_args(), cases)


if __name__ == "__main__":
    sys.exit(main())
