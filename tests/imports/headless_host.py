#!/usr/bin/env python3
"""Compare the `headless_host` example, which denoises its textures, with `autoenc reconstruct` on the same frame.

Needs numpy.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from common import Autoenc, Case, Failure, argument_parser, compare, run_cases
from oidn_weights import random_tensors, write_tza

TOLERANCE = 1e-3


def check(example: Path, weights: Path, autoenc: Autoenc) -> str:
    done = subprocess.run([example, autoenc.folder, weights], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"the example failed: {done.stderr.strip()}")
    autoenc.import_model(weights)
    wanted = autoenc.apply("reconstruct", np.load(autoenc.folder / "noisy.npy"))
    if not wanted.std() > TOLERANCE:
        raise Failure("the denoised frame is flat, so it would match anything")
    return compare("the frame", np.load(autoenc.folder / "denoised.npy"), wanted, TOLERANCE)


def check_random(example: Path, autoenc: Autoenc) -> str:
    weights = autoenc.folder / "rt_hdr_alb_nrm.tza"
    write_tza(weights, random_tensors("base", 9))
    return check(example, weights, autoenc)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("example", type=Path)
    parser.add_argument("weights", type=Path, nargs="*", metavar="TZA", help="HDR weights with albedo and normals")
    arguments = parser.parse_args()
    cases: dict[str, Case] = {path.name: partial(check, arguments.example, path) for path in arguments.weights}
    return run_cases(arguments, {"random weights": partial(check_random, arguments.example), **cases})


if __name__ == "__main__":
    sys.exit(main())
