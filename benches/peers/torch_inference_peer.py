#!/usr/bin/env python3
"""Time an inference workload in PyTorch, on the device and from a host array to a host array, and print it as JSON.

It uses cuDNN's benchmark mode, channels last and pinned memory. The result is first compared with the CPU's in f32.
"""

import argparse
import json
import time
from collections.abc import Callable

import torch
from networks import WORKLOADS, Network, checked_error
from timing import step_ms
from torch.nn import functional

Model = Callable[[torch.Tensor], torch.Tensor]

OPERATIONS: dict[str, Callable[..., torch.Tensor]] = {
    "Conv": lambda x, kernel, bias: functional.conv2d(x, kernel, bias, padding=1),
    "ConvRelu": lambda x, kernel, bias: functional.conv2d(x, kernel, bias, padding=1).relu_(),
    "MaxPool": lambda x: functional.max_pool2d(x, 2),
    "Resize": lambda x: functional.interpolate(x, scale_factor=2),
    "Concat": lambda x, earlier: torch.cat([x, earlier], 1),
    "Add": lambda x, earlier: x + earlier,
    "Relu": lambda x: x.relu_(),
}


def place(tensor: torch.Tensor, device: str, dtype: torch.dtype) -> torch.Tensor:
    layout = torch.channels_last if tensor.ndim == 4 else torch.contiguous_format
    return tensor.to(device, non_blocking=True).to(dtype, memory_format=layout)


def build(net: Network, device: str, dtype: torch.dtype) -> Model:
    weights = [[place(torch.from_numpy(weight), device, dtype) for weight in node.weights] for node in net.nodes]
    last_use = {value: i for i, node in enumerate(net.nodes, 1) for value in node.inputs}
    steps = [(OPERATIONS[node.operation], node.inputs, own) for node, own in zip(net.nodes, weights, strict=True)]

    def forward(x: torch.Tensor) -> torch.Tensor:
        values = {0: x}
        for i, (operation, inputs, own) in enumerate(steps, 1):
            values[i] = operation(*[values.pop(k) if last_use[k] == i else values[k] for k in inputs], *own)
        return values[len(steps)]

    return forward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--size", default="256x192", metavar="WIDTHxHEIGHT", help="of the output; multiples of 16")
    parser.add_argument("--precision", choices=["f32", "f16"], default="f32")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--compile", action="store_true", help="torch.compile with CUDA graphs")
    modes = ["max-autotune", "reduce-overhead"]
    parser.add_argument("--mode", choices=modes, default=modes[0], help="the mode of torch.compile")
    args = parser.parse_args()

    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    net, has_cuda = WORKLOADS[args.workload](), args.device == "cuda"
    dtype = torch.float16 if args.precision == "f16" else torch.float32
    source = torch.from_numpy(net.random_input(*map(int, args.size.split("x"))))
    wanted = build(net, "cpu", torch.float32)(source)
    source, result = (source.pin_memory() if has_cuda else source), torch.empty(wanted.shape, pin_memory=has_cuda)

    start = time.perf_counter()
    model, x = build(net, args.device, dtype), place(source, args.device, dtype)
    if args.compile:
        model = torch.compile(model, mode=args.mode)

    def on_device(steps: int) -> None:
        for _ in range(steps):
            model(x)
        if has_cuda:
            torch.cuda.synchronize()

    def round_trips(steps: int) -> None:
        for _ in range(steps):
            result.copy_(model(place(source, args.device, dtype)).to(torch.float32).contiguous())

    round_trips(1)
    first_step_s = round(time.perf_counter() - start, 2)
    error = checked_error(result.numpy(), wanted.numpy(), args.precision)
    # CUDA graphs are recorded in the first few calls.
    on_device(3 * args.compile)
    times = {"step_ms": step_ms(on_device, args.steps), "round_trip_ms": step_ms(round_trips, args.steps)}
    print(json.dumps({**times, "first_step_s": first_step_s, "relative_error": error}))


if __name__ == "__main__":
    main()
