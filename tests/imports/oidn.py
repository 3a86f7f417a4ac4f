#!/usr/bin/env python3
"""Compare imported `.tza` denoisers with Open Image Denoise's own library.

Needs numpy and Pillow.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from common import Autoenc, Case, Failure, Floats, argument_parser, compare, read_image, run_cases
from numpy.typing import ArrayLike
from oidn_weights import random_tensors, write_tza

TOLERANCE = 1e-3
ROUNDING_DB = 0.01
WHOLE_BINS = (96, 128)
OTHER_SIZES = [(121, 203), (47, 66)]
RANDOM_FILES = ["rt_hdr_calb_cnrm_large", "rt_ldr_alb", "rt_alb", "rt_nrm_large", "rtlightmap_hdr", "rtlightmap_dir"]


def denoise(library: Path, weights: Path, channels: Floats) -> Floats:
    _, height, width = channels.shape
    images = channels.reshape(-1, 3, height, width).transpose(0, 2, 3, 1).astype(np.float32)
    line = [sys.executable, Path(__file__).with_name("oidn_library.py"), library, weights, height, width]
    done = subprocess.run(list(map(str, line)), input=images.tobytes(), capture_output=True, check=False)
    if done.returncode:
        raise Failure(f"the library failed: {done.stderr.decode().strip()}")
    return np.frombuffer(done.stdout, dtype=np.float32).reshape(height, width, 3).transpose(2, 0, 1)


def to_linear(values: Floats) -> Floats:
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def to_display(linear: Floats) -> Floats:
    values = linear.clip(0, 1)
    return np.where(values <= 0.0031308, values * 12.92, 1.055 * values ** (1 / 2.4) - 0.055)


def crop(render: Path, name: str, size: tuple[int, int]) -> Floats:
    image = read_image(render / f"{name}.png")
    top, left = (image.shape[1] - size[0]) // 2, (image.shape[2] - size[1]) // 2
    return image[:, top : top + size[0], left : left + size[1]]


def clean_colour(render: Path, size: tuple[int, int]) -> Floats:
    """Linear, and dim enough that noise is seldom clipped, which would darken an LDR image."""
    return to_linear(crop(render, "converged", size)) / np.float32(4)


def frame(render: Path, name: str, size: tuple[int, int]) -> Floats:
    """The channels that the weights of this name take."""
    noise = np.random.default_rng(0).exponential(size=(3, *size))
    colour = (clean_colour(render, size) * noise).astype(np.float32)
    albedo, normal = crop(render, "albedo", size), crop(render, "normal", size) * 2 - 1
    parts: dict[str, ArrayLike] = {
        "hdr": colour,
        "ldr": to_display(colour),
        "alb": albedo,
        "nrm": normal,
        "dir": normal,
    }
    words = [word.removeprefix("c") for word in name.split("_")]
    return np.concatenate([parts[word] for word in words if word in parts], dtype=np.float32)


def scattered(value: float, channels: Floats) -> Floats:
    return np.where(np.random.default_rng(1).random(channels.shape) < 0.01, value, channels)


def exposed(factor: float, channels: Floats) -> Floats:
    return np.concatenate([channels[:3] * factor, channels[3:]])


def half_black(channels: Floats) -> Floats:
    """The exposure leaves out black bins."""
    return np.concatenate([channels[:3] * (np.arange(channels.shape[2]) >= 56), channels[3:]])


Change = Callable[[Floats], Floats]
CHANGES: dict[str, Change] = {
    "plain": lambda channels: channels,
    "very bright pixels": partial(scattered, 1e5),
    "negative pixels": partial(scattered, -3.0),
    "NaN pixels": partial(scattered, np.nan),
}
HDR_CHANGES: dict[str, Change] = {
    "very bright": partial(exposed, 1e4),
    "very dark": partial(exposed, 1e-5),
    "half black": half_black,
    "black": partial(exposed, 0.0),
}


def same_values(library: Path, render: Path, weights: Path, change: Change, autoenc: Autoenc) -> str:
    plain = frame(render, weights.stem, WHOLE_BINS)
    # The second image shows whether each has an exposure of its own.
    images = np.stack([change(plain), exposed(0.1, plain)[:, ::-1]])
    wanted = np.stack([denoise(library, weights, image) for image in images])
    autoenc.import_model(weights)
    got = autoenc.apply("reconstruct", images)
    figures = [compare("output", got, wanted, TOLERANCE)]
    # Any result would be within the tolerance of a very dark image, so that is judged by its own brightness too.
    if 0 < (brightness := float(np.abs(wanted[0]).max())) < TOLERANCE:
        figures.append(compare("relative to its brightness", got[0], wanted[0], TOLERANCE, floor=brightness))
    return ", ".join(figures)


def random_weights(library: Path, render: Path, name: str, change: Change, autoenc: Autoenc) -> str:
    weights, inputs = autoenc.folder / f"{name}.tza", len(frame(render, name, WHOLE_BINS))
    write_tza(weights, random_tensors("large" if name.endswith("_large") else "base", inputs))
    return same_values(library, render, weights, change, autoenc)


def as_good(library: Path, render: Path, weights: Path, size: tuple[int, int], autoenc: Autoenc) -> str:
    """Any padding is right that denoises at least as well as the library's."""
    noisy, clean = frame(render, weights.stem, size), to_display(clean_colour(render, size))
    theirs = denoise(library, weights, noisy)
    autoenc.import_model(weights)
    ours = autoenc.apply("reconstruct", noisy[None])[0]
    if ours.shape != theirs.shape:
        raise Failure(f"the output has the shape {ours.shape}, not {theirs.shape}")

    def psnr(image: Floats, pixels: Floats) -> float:
        shown = to_display(image) if "hdr" in weights.stem else image
        return float(-10 * np.log10(((shown - clean) ** 2)[:, pixels > 0].mean()))

    edge = np.ones(size, dtype=np.float32)
    edge[:-2, :-2] = 0
    regions = {"whole": np.ones_like(edge), "last two rows and columns": edge}
    scores = {name: (psnr(ours, pixels), psnr(theirs, pixels)) for name, pixels in regions.items()}
    text = ", ".join(f"{name} {our:.2f} dB (library {their:.2f})" for name, (our, their) in scores.items())
    if not all(our >= their - ROUNDING_DB for our, their in scores.values()):
        raise Failure(text)
    return text


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("library", type=Path, help="libOpenImageDenoise.so")
    parser.add_argument("render", type=Path, help="a folder with converged.png, albedo.png and normal.png")
    parser.add_argument("weights", type=Path, nargs="*", help="published .tza files")
    arguments = parser.parse_args()
    sources = (arguments.library, arguments.render)
    cases: dict[str, Case] = {}
    for weights in arguments.weights:
        for name, change in (CHANGES | HDR_CHANGES if "hdr" in weights.stem else CHANGES).items():
            cases[f"{weights.stem}, {name}"] = partial(same_values, *sources, weights, change)
        for size in OTHER_SIZES if "dr" in weights.stem else []:
            cases[f"{weights.stem}, {size[0]}x{size[1]}"] = partial(as_good, *sources, weights, size)
    for stem in RANDOM_FILES:
        for name in ("plain", "negative pixels"):
            cases[f"random {stem}, {name}"] = partial(random_weights, *sources, stem, CHANGES[name])
    return run_cases(arguments, cases)


if __name__ == "__main__":
    sys.exit(main())
