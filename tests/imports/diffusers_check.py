#!/usr/bin/env python3
"""Compare imported `AutoencoderKL` and `AutoencoderTiny` folders with diffusers.

Needs PyTorch, diffusers and Pillow.
"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch
from common import Autoenc, Case, Floats, argument_parser, compare, read_image, run_cases

TOLERANCE = 2e-3


def kl(widths: list[int], groups: int = 4, **more: object) -> torch.nn.Module:
    down, up = ["DownEncoderBlock2D"] * len(widths), ["UpDecoderBlock2D"] * len(widths)
    return diffusers.AutoencoderKL(
        down_block_types=down, up_block_types=up, block_out_channels=widths, norm_num_groups=groups, **more
    )


def tiny(width: int, blocks: list[int], **more: object) -> torch.nn.Module:
    widths = {f"{half}_block_out_channels": [width] * len(blocks) for half in ("encoder", "decoder")}
    return diffusers.AutoencoderTiny(num_encoder_blocks=blocks, num_decoder_blocks=blocks[::-1], **widths, **more)


MODELS = {
    "kl, one block": partial(kl, [8]),
    "kl, two blocks": partial(kl, [8, 16]),
    "kl, four blocks of two layers": partial(kl, [8, 16, 24, 24], 8, layers_per_block=2),
    "kl, one group": partial(kl, [6, 10], 1, latent_channels=3),
    "kl, a group a channel": partial(kl, [8, 8], 8, layers_per_block=3),
    "kl, no quant convs": partial(kl, [8, 16, 16], latent_channels=16, use_quant_conv=False, use_post_quant_conv=False),
    "kl, one quant conv": partial(kl, [8, 16], use_post_quant_conv=False),
    "kl, no attention": partial(kl, [8, 16], mid_block_add_attention=False),
    "kl, grey": partial(kl, [8, 16], in_channels=1, out_channels=1, latent_channels=1),
    "kl, scaled and shifted": partial(kl, [8, 16], scaling_factor=0.36, shift_factor=0.12),
    **{f"kl, {name}": partial(kl, [8, 16], act_fn=name) for name in ("swish", "relu", "gelu", "mish")},
    "tiny, as published": partial(tiny, 64, [1, 3, 3, 3]),
    "tiny, two blocks": partial(tiny, 8, [1, 2]),
    "tiny, 16 latent channels": partial(tiny, 16, [2, 1, 1], latent_channels=16),
    "tiny, silu": partial(tiny, 8, [1, 1], act_fn="silu"),
    "tiny, bilinear": partial(tiny, 8, [1, 1, 1], upsample_fn="bilinear"),
}
F16_FILES = ["kl, two blocks", "tiny, two blocks"]


def load(folder: Path) -> Any:
    kind = json.loads((folder / "config.json").read_text())["_class_name"]
    return getattr(diffusers, kind).from_pretrained(folder, low_cpu_mem_usage=False).float().eval()


def same_results(folder: Path, pixels: Floats, autoenc: Autoenc) -> str:
    model = load(folder)
    # With the channels last in memory, PyTorch's own result is up to 2e-3 off.
    encoded = model.encode(torch.from_numpy(pixels).contiguous() * 2 - 1)
    code = encoded.latents if isinstance(model, diffusers.AutoencoderTiny) else encoded.latent_dist.mean
    output = (model.decode(code).sample.numpy() + 1) / 2
    autoenc.import_model(folder)
    jobs = [("encode", pixels, code.numpy()), ("decode", code.numpy(), output), ("reconstruct", pixels, output)]
    return ", ".join(compare(job, autoenc.apply(job, given), wanted, TOLERANCE) for job, given, wanted in jobs)


def random_model(name: str, dtype: torch.dtype, autoenc: Autoenc) -> str:
    torch.manual_seed(0)
    model = MODELS[name]()
    # PyTorch's initial weights let the signal fade, and its norms start as ones and zeros. Both would hide mistakes.
    for parameter in model.parameters():
        parameter.copy_(parameter * 1.7 if parameter.ndim > 1 else parameter + 0.1 * torch.randn_like(parameter))
    torch.nn.Module.to(model, dtype).save_pretrained(autoenc.folder / "source")
    pixels = np.random.default_rng(0).random((2, model.config.in_channels, 24, 40), dtype=np.float32)
    return same_results(autoenc.folder / "source", pixels, autoenc)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--real", type=Path, nargs=2, metavar=("FOLDER", "PHOTO"), help="also check a trained model")
    parser.add_argument("--size", type=int, default=256, help="the side of the square to take from the photograph")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    diffusers.logging.set_verbosity_error()
    cases: dict[str, Case] = {name: partial(random_model, name, torch.float32) for name in MODELS}
    cases |= {f"{name}, f16": partial(random_model, name, torch.float16) for name in F16_FILES}
    if arguments.real:
        (folder, photo), side = arguments.real, arguments.size
        cases[f"real, {side}x{side}"] = partial(same_results, folder, read_image(photo)[None, :, :side, :side])
    return run_cases(arguments, cases)


if __name__ == "__main__":
    sys.exit(main())
