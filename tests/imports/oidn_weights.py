"""Random weights in Open Image Denoise's `.tza` format."""

import struct
from pathlib import Path

import numpy as np
from common import Floats

# Narrower than the published networks, since the widths come from the file. Each list of layers has one resolution.
ENCODERS = {
    "base": [["0", "1"], ["2"], ["3"], ["4"], ["5a", "5b"]],
    "large": [[f"{level}a", f"{level}b"] for level in range(1, 6)],
}
LAST_LAYERS = {"base": "dec_conv0", "large": "dec_conv1c"}
WIDTHS = [16, 32, 48, 32, 64]


def random_tensors(layout: str, inputs: int) -> dict[str, Floats]:
    random, tensors = np.random.default_rng(0), {}

    def convolution(name: str, taken: int, given: int, gain: float = 2.0, bias: float = 0.0) -> int:
        tensors[f"{name}.weight"] = random.normal(0, np.sqrt(gain / (9 * taken)), (given, taken, 3, 3))
        tensors[f"{name}.bias"] = random.normal(bias, 0.05, given)
        return given

    channels, skips = inputs, [inputs, *WIDTHS]
    for names, width in zip(ENCODERS[layout], WIDTHS, strict=True):
        for name in names:
            channels = convolution(f"enc_conv{name}", channels, width)
    for level in (4, 3, 2, 1):
        channels = convolution(f"dec_conv{level}a", channels + skips[level - 1], WIDTHS[level - 1])
        channels = convolution(f"dec_conv{level}b", channels, channels)
    # Most outputs then lie where no clamp hides a mistake.
    convolution(LAST_LAYERS[layout], channels, 3, gain=0.05, bias=0.4)
    return {name: values.astype(np.float32) for name, values in tensors.items()}


def write_tza(path: Path, tensors: dict[str, Floats]) -> None:
    """Stores f16 values, each tensor at a multiple of 64 bytes, as the published files do."""
    body, table = bytearray(64), struct.pack("<I", len(tensors))
    for name, values in tensors.items():
        table += struct.pack(f"<H{len(name)}sB{values.ndim}I", len(name), name.encode(), values.ndim, *values.shape)
        table += (b"oihw" if values.ndim == 4 else b"x") + b"h" + struct.pack("<Q", len(body))
        body += values.astype("<f2").tobytes()
        body += bytes(-len(body) % 64)
    struct.pack_into("<HBBQ", body, 0, 0x41D7, 2, 0, len(body))
    path.write_bytes(body + table)
