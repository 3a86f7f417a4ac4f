#!/usr/bin/env python3
"""Time one Adam training step of a workload in PyTorch and print it as JSON."""

import argparse
import json
from itertools import pairwise

import torch
from timing import seconds_for, step_ms
from torch import nn


def deep() -> tuple[nn.Module, tuple[int, ...]]:
    widths = [784, 1000, 500, 250, 30, 250, 500, 1000, 784]
    layers: list[nn.Module] = []
    for i, (fan_in, fan_out) in enumerate(pairwise(widths)):
        layers += [nn.Linear(fan_in, fan_out)] + ([] if i in (3, 7) else [nn.ReLU()])
    return nn.Sequential(*layers), (784,)


def conv() -> tuple[nn.Module, tuple[int, ...]]:
    def up() -> nn.Module:
        return nn.ConvTranspose2d(32, 32, 3, stride=2, padding=1, output_padding=1)

    return nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        up(), nn.ReLU(), up(), nn.ReLU(), nn.Conv2d(32, 1, 3, padding=1),
    ), (1, 28, 28)  # fmt: skip


class Unpool(nn.Module):
    """Three conv + pool stages, undone by indexed unpooling + transposed convolution."""

    def __init__(self) -> None:
        super().__init__()
        stages = [(3, 32), (32, 64), (64, 128)]
        self.down = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in stages)
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 3, padding=1) for a, b in reversed(stages))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        switches = []
        for layer in self.down:
            x, where = nn.functional.max_pool2d(layer(x).relu(), 2, return_indices=True)
            switches.append(where)
        for layer in self.up:
            x = layer(nn.functional.max_unpool2d(x, switches.pop(), 2))
            x = x.relu() if switches else x
        return x


def unpool() -> tuple[nn.Module, tuple[int, ...]]:
    return Unpool(), (3, 64, 64)


def main() -> None:
    workloads = {build.__name__: build for build in (deep, conv, unpool)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--precision", choices=["f32", "tf32", "bf16"], default="f32")
    parser.add_argument("--compile", action="store_true", help="torch.compile with CUDA graphs")
    args = parser.parse_args()

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = args.precision != "f32"
    torch.backends.cudnn.benchmark = True
    model, shape = workloads[args.workload]()
    model, batch = model.to(args.device), torch.rand(args.batch, *shape, device=args.device)
    if batch.ndim == 4:
        model = model.to(memory_format=torch.channels_last)
        batch = batch.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def loss(x: torch.Tensor) -> torch.Tensor:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.precision == "bf16"):
            return nn.functional.binary_cross_entropy_with_logits(model(x), x)

    forward = torch.compile(loss, mode="reduce-overhead") if args.compile else loss

    def run(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            forward(batch).backward()
            optimizer.step()
        if args.device == "cuda":
            torch.cuda.synchronize()

    first_step_s = seconds_for(run, 1)
    # CUDA graphs are recorded in the first few steps.
    run(3)
    print(json.dumps({"step_ms": step_ms(run, args.steps), "first_step_s": round(first_step_s, 2)}))


if __name__ == "__main__":
    main()
