"""The inference workloads as lists of nodes with seeded random weights, from which each peer builds its own model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class Node:
    """`operation` is Conv, ConvRelu, MaxPool, Resize, Concat, Add or Relu. A convolution has a kernel and a bias."""

    operation: str
    inputs: tuple[int, ...]
    weights: tuple[Array, ...] = ()


class Network:
    """Value 0 is the input, and node i gives value i + 1. One input pixel gives `zoom` output pixels along a side."""

    def __init__(self, channels: int, zoom: int = 1) -> None:
        self.nodes: list[Node] = []
        self.channels, self.zoom, self.random = [channels], zoom, np.random.default_rng(0)

    def node(self, operation: str, *inputs: int) -> int:
        self.nodes.append(Node(operation, inputs))
        channels = [self.channels[value] for value in inputs]
        self.channels.append(sum(channels) if operation == "Concat" else channels[0])
        return len(self.nodes)

    def conv(self, x: int, channels: int, relu: bool = True, gain: float = 2) -> int:
        kernel = self.random.normal(0, (gain / (9 * self.channels[x])) ** 0.5, (channels, self.channels[x], 3, 3))
        weights = (kernel.astype("f4"), np.full(channels, 0.01, "f4"))
        self.nodes.append(Node("ConvRelu" if relu else "Conv", (x,), weights))
        self.channels.append(channels)
        return len(self.nodes)

    def random_input(self, width: int, height: int) -> Array:
        """An input for an output of this size."""
        return np.random.default_rng(1).random((1, self.channels[0], height // self.zoom, width // self.zoom), "f4")


def unet(inputs: int, down: list[int], up: list[tuple[int, int]]) -> Network:
    """Open Image Denoise's U-Net."""
    net, skips = Network(inputs), [0]
    x = net.conv(0, down[0])
    for channels in down[:4]:
        x = net.node("MaxPool", net.conv(x, channels))
        skips.append(x)
    x = net.conv(net.conv(skips.pop(), down[4]), down[4])
    for first, second in up:
        x = net.conv(net.conv(net.node("Concat", net.node("Resize", x), skips.pop()), first), second)
    net.conv(x, 3, relu=False)
    return net


def taesd() -> Network:
    """The decoder of the Tiny AutoEncoder for Stable Diffusion, without its input clamp."""
    net = Network(4, zoom=8)

    def block(x: int) -> int:
        return net.node("Relu", net.node("Add", net.conv(net.conv(net.conv(x, 64), 64), 64, relu=False, gain=0.2), x))

    x = net.conv(0, 64)
    for _ in range(3):
        x = net.conv(net.node("Resize", block(block(block(x)))), 64, relu=False, gain=1)
    net.conv(block(x), 3, relu=False)
    return net


WORKLOADS: dict[str, Callable[[], Network]] = {
    "oidn": lambda: unet(9, [32, 48, 64, 80, 96], [(112, 112), (96, 96), (64, 64), (64, 32)]),
    "oidn-small": lambda: unet(3, [32] * 5, [(64, 64), (64, 64), (64, 32), (32, 32)]),
    "taesd": taesd,
}


def checked_error(output: Array, wanted: Array, precision: str) -> float:
    """The largest error as a share of the largest value. An output that is too far off gets no time."""
    error = float(np.abs(output - wanted).max() / np.abs(wanted).max())
    if not error <= (5e-2 if precision == "f16" else 1e-3):
        raise ValueError(f"the output is wrong by {error:.2g} of its range")
    return error
