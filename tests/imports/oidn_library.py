"""Denoise with Open Image Denoise's C library: LIBRARY WEIGHTS HEIGHT WIDTH, with RGB f32 images in and out by pipe.

It is a process of its own because numpy loads the system's C++ runtime, which may be too old for the library.
"""

import ctypes
import sys
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

CPU, FLOAT3 = 1, 3
FLAGS = {"rt_hdr": b"hdr", "rt_ldr": b"srgb", "rtlightmap_dir": b"directional"}
ROLES = {"alb": [b"albedo"], "nrm": [b"normal"]}


def denoise(library: Path, weights: Path, height: int, width: int, inputs: bytes) -> bytes:
    """Filter one to three images as the name of the weights asks."""
    oidn = ctypes.CDLL(str(library.resolve()))
    oidn.oidnNewDevice.restype = oidn.oidnNewFilter.restype = c_void_p
    oidn.oidnSetFilterBool.argtypes = [c_void_p, c_char_p, c_bool]
    oidn.oidnSetSharedFilterData.argtypes = [c_void_p, c_char_p, c_char_p, c_size_t]
    oidn.oidnSetSharedFilterImage.argtypes = [c_void_p, c_char_p, c_void_p, c_int, *[c_size_t] * 5]

    family, kind = weights.stem.split("_")[:2]
    device = c_void_p(oidn.oidnNewDevice(CPU))
    oidn.oidnCommitDevice(device)
    denoiser = c_void_p(oidn.oidnNewFilter(device, b"RT" if family == "rt" else b"RTLightmap"))
    if flag := FLAGS.get(f"{family}_{kind}"):
        oidn.oidnSetFilterBool(denoiser, flag, True)
    data = weights.read_bytes()
    oidn.oidnSetSharedFilterData(denoiser, b"weights", data, len(data))

    size = height * width * 12
    output = ctypes.create_string_buffer(size)
    roles = ROLES.get(kind, [b"color", b"albedo", b"normal"])
    for role, offset in zip(roles, range(0, len(inputs), size), strict=False):
        oidn.oidnSetSharedFilterImage(denoiser, role, inputs, FLOAT3, width, height, offset, 0, 0)
    oidn.oidnSetSharedFilterImage(denoiser, b"output", output, FLOAT3, width, height, 0, 0, 0)
    oidn.oidnCommitFilter(denoiser)
    oidn.oidnExecuteFilter(denoiser)

    message = c_char_p()
    if oidn.oidnGetDeviceError(device, ctypes.byref(message)):
        sys.exit((message.value or b"").decode())
    oidn.oidnReleaseFilter(denoiser)
    oidn.oidnReleaseDevice(device)
    return output.raw


if __name__ == "__main__":
    library, weights, height, width = sys.argv[1:]
    sys.stdout.buffer.write(denoise(Path(library), Path(weights), int(height), int(width), sys.stdin.buffer.read()))
