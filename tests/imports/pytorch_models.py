"""Small autoencoders as people write them in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv(taken: int, given: int, stride: int = 1, groups: int = 1, mode: str = "zeros") -> nn.Module:
    return nn.Conv2d(taken, given, 3, stride, padding=1, groups=groups, padding_mode=mode)


def dense() -> nn.Module:
    encoder = [nn.Linear(20, 12), nn.BatchNorm1d(12), nn.ReLU(), nn.Dropout(0.1), nn.Linear(12, 4), nn.Tanh()]
    return nn.Sequential(*encoder, nn.Linear(4, 12, bias=False), nn.Softplus(), nn.Linear(12, 20), nn.Sigmoid())


def transposed() -> nn.Module:
    encoder = [conv(1, 6, 2), nn.BatchNorm2d(6), nn.LeakyReLU(0.2), conv(6, 8, 2), nn.Flatten(), nn.Linear(96, 5)]
    decoder = [nn.Linear(5, 96), nn.Unflatten(1, (8, 3, 4)), nn.ConvTranspose2d(8, 6, 3, 2, 1, output_padding=1)]
    return nn.Sequential(*encoder, *decoder, nn.BatchNorm2d(6), nn.ReLU(), nn.ConvTranspose2d(6, 1, 4, 2, 1))


def signal() -> nn.Module:
    encoder = [nn.Conv1d(2, 6, 5, padding="same"), nn.ReLU(), nn.MaxPool1d(2), nn.Conv1d(6, 4, 3, 1, 2, dilation=2)]
    decoder = [nn.ConvTranspose1d(4, 6, 4, 2, 1), nn.SELU(), nn.Upsample(scale_factor=2), nn.Conv1d(6, 2, 1)]
    return nn.Sequential(*encoder, nn.AvgPool1d(2), *decoder)


def grouped() -> nn.Module:
    encoder = [conv(3, 6, groups=3), nn.PReLU(6), nn.Conv2d(6, 8, 1), nn.ReLU6(), conv(8, 8, 2, groups=8)]
    decoder = [nn.ConvTranspose2d(8, 4, 2, 2, groups=2), nn.PReLU(), conv(4, 3)]
    return nn.Sequential(*encoder, nn.Hardswish(), *decoder)


def shuffled() -> nn.Module:
    encoder = [nn.PixelUnshuffle(2), nn.ReflectionPad2d(1), nn.Conv2d(12, 6, 3), nn.InstanceNorm2d(6, affine=True)]
    return nn.Sequential(*encoder, nn.Mish(), conv(6, 12, mode="replicate"), nn.PixelShuffle(2))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([conv(3, 4), conv(4, 6), conv(6, 8)])
        self.up = nn.ModuleList([conv(14, 6), conv(10, 3)])

    def forward(self, x: Tensor) -> Tensor:
        top = self.down[0](x).relu()
        middle = self.down[1](F.max_pool2d(top, 2)).relu()
        x = self.down[2](F.avg_pool2d(middle, 2)).relu()
        x = F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
        x = self.up[0](torch.cat([x, middle], 1)).relu()
        return self.up[1](torch.cat([F.interpolate(x, size=top.shape[2:], mode="bilinear"), top], 1))


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def group_norm() -> nn.Module:
    def block() -> nn.Module:
        return Residual(nn.GroupNorm(2, 8), nn.SiLU(), conv(8, 8), nn.GroupNorm(4, 8), nn.SiLU(), conv(8, 8))

    down = [nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(8, 8, 3, 2)]
    return nn.Sequential(conv(3, 8), block(), *down, block(), nn.Upsample(scale_factor=2), conv(8, 3))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches, self.positions = nn.Conv2d(1, 16, 4, 4), nn.Parameter(torch.randn(1, 6, 16))
        self.norm, self.attention = nn.LayerNorm(16), nn.MultiheadAttention(16, 2, batch_first=True)
        self.mix = Residual(nn.LayerNorm(16), nn.Linear(16, 24), nn.GELU(), nn.Linear(24, 16))
        self.pixels = nn.Linear(16, 16)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.patches(x).flatten(2).transpose(1, 2) + self.positions
        normed = self.norm(tokens)
        tokens = self.mix(tokens + self.attention(normed, normed, normed, need_weights=False)[0])
        return self.pixels(tokens).view(x.size(0), 2, 3, 4, 4).permute(0, 1, 3, 2, 4).reshape(x.shape)


class Variational(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(48, 16), nn.ReLU(), nn.Linear(16, 8))
        self.decoder = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 48), nn.Sigmoid())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, log_variance = self.encoder(x.view(x.size(0), -1)).chunk(2, dim=1)
        return self.decoder(mean).view(-1, 1, 6, 8), mean, (0.5 * log_variance).exp()


class SqueezeExcite(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = conv(3, 8, 2), nn.ConvTranspose2d(8, 3, 2, 2)
        self.gate = nn.Sequential(nn.Linear(8, 3), nn.GELU("tanh"), nn.Linear(3, 8), nn.Hardsigmoid())

    def forward(self, x: Tensor) -> Tensor:
        x = F.elu(self.encoder((x - 0.5) / 0.25))
        gate = self.gate(F.adaptive_avg_pool2d(x, 1).flatten(1) + x.amax((2, 3)))
        return (self.decoder(F.gelu(x * gate[:, :, None, None])) + 0.2).clamp(0, 1)


class Unpooling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.middle, self.decoder = conv(1, 4), conv(4, 4), conv(4, 1)

    def forward(self, x: Tensor) -> Tensor:
        pooled, indices = F.max_pool2d(self.encoder(x).tanh(), 2, return_indices=True)
        return self.decoder(F.max_unpool2d(self.middle(pooled), indices, 2))


class Tied(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.centre = nn.Linear(10, 6), nn.Parameter(torch.rand(10))

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(self.encoder(x - self.centre), dim=1) @ self.encoder.weight + self.centre


@dataclass(frozen=True)
class Model:
    build: Callable[[], nn.Module]
    shape: tuple[int, ...]
    batch: int | None = None  # fixed in the export, if given
    other_size: tuple[int, int] | None = None  # if the export takes any height and width, one to try


MODELS = {
    "dense": Model(dense, (20,)),
    "transposed": Model(transposed, (1, 12, 16), batch=1),
    "signal": Model(signal, (2, 24)),
    "grouped": Model(grouped, (3, 8, 12), batch=2),
    "shuffled": Model(shuffled, (3, 8, 12)),
    "u-net": Model(UNet, (3, 16, 24), other_size=(20, 12)),
    "group-norm": Model(group_norm, (3, 8, 12), other_size=(14, 10)),
    "transformer": Model(Transformer, (1, 8, 12)),
    "transformer-batch-1": Model(Transformer, (1, 8, 12), batch=1),
    "transformer-batch-2": Model(Transformer, (1, 8, 12), batch=2),
    "variational": Model(Variational, (1, 6, 8), batch=2),
    "squeeze-excite": Model(SqueezeExcite, (3, 8, 12)),
    "unpooling": Model(Unpooling, (1, 8, 12), batch=1),
    "tied": Model(Tied, (10,)),
}
