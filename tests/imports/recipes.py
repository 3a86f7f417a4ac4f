#!/usr/bin/env python3
"""Compare recipes' layers with PyTorch's, by importing a `state_dict`, and run their exports with ONNX Runtime.

Needs numpy, onnxruntime and torch.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import torch
from common import MODEL, Autoenc, argument_parser, compare, run_cases
from torch import nn
from torch.nn import functional

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Twin:
    """A recipe, and the same in PyTorch. The layers' names are the keys of `modules`."""

    encoder: str
    decoder: str
    modules: Callable[[], dict[str, nn.Module]]
    forward: Callable[[Any, torch.Tensor], torch.Tensor]
    shapes: tuple[tuple[int, ...], ...]  # the recipe's own comes first


def attend(module: nn.Module, x: torch.Tensor) -> torch.Tensor:
    places = x.flatten(2).transpose(1, 2)
    return torch.as_tensor(module(places, places, places)[0]).transpose(1, 2).reshape(x.shape)


def branches(m: Any, x: torch.Tensor) -> torch.Tensor:
    stem = m.stem(x)
    gated = (attend(m.mix, functional.mish(m.groups(stem))) + stem) * functional.hardsigmoid(m.gate(x))
    code = functional.elu(m.norm(functional.pixel_unshuffle(gated, 2).movedim(1, -1))).movedim(-1, 1)
    return functional.pixel_shuffle(m.out(code), 2).clamp(-0.4, 0.9)


def resampling(m: Any, x: torch.Tensor) -> torch.Tensor:
    code = functional.gelu(m.down(functional.pad(x, (0, 2, 1, 2), mode="circular")))
    large = functional.hardswish(functional.interpolate(code, scale_factor=(2, 3), mode="bilinear"))
    return functional.relu6(functional.interpolate(m.up(large), scale_factor=2, mode="bicubic"))


def sequence(m: Any, x: torch.Tensor) -> torch.Tensor:
    code, indices = functional.max_pool1d(m.norm(functional.selu(m.first(x))), 2, return_indices=True)
    return torch.as_tensor(m.last(functional.avg_pool1d(functional.max_unpool1d(attend(m.mix, code), indices, 2), 2)))


TWINS = {
    "branches": Twin(
        """{ type = "conv", channels = 4, kernel = 3, padding = 1, padding_mode = "reflect", name = "stem" },
        { type = "group_norm", groups = 2, activation = "mish", name = "groups" },
        { type = "attention", heads = 2, name = "mix" },
        { type = "add", from = "stem", name = "main" },
        { type = "conv", channels = 1, kernel = 1, input = "input", activation = "hard_sigmoid", name = "gate" },
        { type = "multiply", from = "main" },
        { type = "pixel_unshuffle", scale = 2 }""",
        """{ type = "layer_norm", activation = "elu", name = "norm" },
        { type = "conv", channels = 8, kernel = 1, groups = 4, name = "out" },
        { type = "pixel_shuffle", scale = 2 },
        { type = "clamp", min = -0.4, max = 0.9 }""",
        lambda: {
            "stem": nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"),
            "groups": nn.GroupNorm(2, 4),
            "mix": nn.MultiheadAttention(4, 2, batch_first=True),
            "gate": nn.Conv2d(2, 1, 1),
            "norm": nn.LayerNorm(16),
            "out": nn.Conv2d(16, 8, 1, groups=4),
        },
        branches,
        ((2, 4, 6), (2, 10, 8)),
    ),
    "resampling": Twin(
        """{ type = "pad", padding = [1, 0], after = 2, mode = "circular" },
        { type = "conv", channels = 6, kernel = 3, stride = 2, groups = 3, activation = "gelu_erf", name = "down" }""",
        """{ type = "upsample", scale = [2, 3], mode = "bilinear", activation = "hard_swish" },
        { type = "deconv", channels = 4, kernel = 3, stride = 2, output_padding = 1, groups = 2, name = "up" },
        { type = "upsample", scale = 2, mode = "bicubic", activation = "relu6" }""",
        lambda: {"down": nn.Conv2d(3, 6, 3, 2, groups=3), "up": nn.ConvTranspose2d(6, 4, 3, 2, 0, 1, groups=2)},
        resampling,
        ((3, 7, 5), (3, 9, 12)),
    ),
    "sequence": Twin(
        """{ type = "conv", channels = 4, kernel = 3, padding = "same", activation = "selu", name = "first" },
        { type = "batch_norm", name = "norm" },
        { type = "max_pool", size = 2 }""",
        """{ type = "attention", name = "mix" },
        { type = "unpool" },
        { type = "avg_pool", size = 2 },
        { type = "deconv", channels = 3, kernel = 4, stride = 2, padding = 1, name = "last" }""",
        lambda: {
            "first": nn.Conv1d(3, 4, 3, padding="same"),
            "norm": nn.BatchNorm1d(4),
            "mix": nn.MultiheadAttention(4, 1, batch_first=True),
            "last": nn.ConvTranspose1d(4, 3, 4, 2, 1),
        },
        sequence,
        ((3, 12),),
    ),
}


def same_results(twin: Twin, autoenc: Autoenc) -> str:
    torch.manual_seed(0)
    model = nn.ModuleDict(twin.modules()).eval()
    for tensor in model.state_dict().values():
        tensor.add_(0.2 * torch.rand_like(tensor) if tensor.is_floating_point() else 0)
    torch.save(model.state_dict(), autoenc.folder / "weights.pt")
    recipe = f"[model]\ninput = {list(twin.shapes[0])}\nencoder = [{twin.encoder}]\ndecoder = [{twin.decoder}]"
    (autoenc.folder / "recipe.toml").write_text(recipe)
    autoenc.run("import", "weights.pt", "--recipe", "recipe.toml", "--out", MODEL)
    autoenc.run("export", MODEL, "--out", "model.onnx")
    session = onnxruntime.InferenceSession(autoenc.folder / "model.onnx", providers=["CPUExecutionProvider"])

    findings = []
    for shape in twin.shapes:
        given = torch.randn(3, *shape)
        wanted = twin.forward(model, given).numpy()
        findings.append(compare(f"{shape}", autoenc.apply("reconstruct", given.numpy()), wanted, TOLERANCE))
        exported = np.asarray(session.run(None, {"input": given.numpy()})[0], dtype=np.float32)
        findings.append(compare("its export", exported, wanted, TOLERANCE))
    return ", ".join(findings)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    cases = {name: partial(same_results, twin) for name, twin in TWINS.items()}
    sys.exit(run_cases(argument_parser(__doc__).parse_args(), cases))
