"""Training a network so that it treats an image, its turns, its mirror images and its negative alike.

Those are 16 symmetries. Channels come in sets of 16 that the symmetries permute, so one filter stands for 16 (Cohen and
Welling, "Group Equivariant Convolutional Networks", 2016), and each crop teaches as much as 16 would. The tie holds in
training alone: saved weights are plain convolutions.
"""

from functools import cache
from itertools import product
from math import isqrt
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

SYMMETRIES = 16
Channels = Literal["features", "pixels", "magnitudes", "constants"]
"""What channels hold. Pixels and magnitudes come in 2×2 cells, and a magnitude is the same in an image's negative."""


class Tied(nn.Module):
    """A weight as a symmetric part, plus a free part that learns at `asymmetry` times its pace."""

    places: Tensor
    signs: Tensor

    def __init__(self, shape: torch.Size, others: Channels, axis: int, asymmetry: float) -> None:
        """`axis` runs over features, and the weight's other channel axis over `others`."""
        super().__init__()
        self.shape, self.pace = shape, asymmetry or 1.0
        features, channels = shape[axis], shape[1 - axis] if len(shape) > 1 else 1
        self.filters = (features // SYMMETRIES, channels, *shape[2:])
        own = torch.arange(shape.numel() // SYMMETRIES).view(features // SYMMETRIES, channels, -1)
        places = torch.empty(len(own), SYMMETRIES, *own.shape[1:], dtype=torch.long)
        signs = torch.ones(places.shape)
        for symmetry in range(SYMMETRIES):
            moved = _moved_channels(others, channels)[symmetry]
            places[:, symmetry, moved[:, None], _moved_square(isqrt(own.shape[2]))[symmetry]] = own
            signs[:, symmetry] = -1 if others == "pixels" and symmetry % 2 else 1
        for name, table in (("places", places), ("signs", signs)):
            self.register_buffer(name, table.flatten(0, 1).movedim(0, axis).flatten(), persistent=False)

    def forward(self, filters: Tensor, free: Tensor) -> Tensor:
        return (filters.flatten().index_select(0, self.places) * self.signs).view(self.shape).add(free, alpha=self.pace)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        sums = weight.new_zeros(self.filters).flatten().index_add_(0, self.places, weight.flatten() * self.signs)
        filters = sums.view(self.filters) / SYMMETRIES
        return filters, (weight - self.forward(filters, torch.zeros_like(weight))) / self.pace


def symmetrise(layer: nn.Module, others: Channels, axis: int = 0) -> None:
    """Make a new layer's random weights symmetric, at the same size."""
    with torch.no_grad():
        for weight in layer.parameters():
            tied = Tied(weight.shape, others, axis, 0.0)
            weight.copy_(tied(tied.right_inverse(weight)[0] * SYMMETRIES**0.5, torch.zeros_like(weight)))


def tie(layer: nn.Module, others: Channels, axis: int, asymmetry: float) -> None:
    for name, weight in list(layer.named_parameters()):
        parametrize.register_parametrization(layer, name, Tied(weight.shape, others, axis, asymmetry))
        layer.get_parameter(f"parametrizations.{name}.original1").requires_grad_(asymmetry > 0)


@cache
def _moved_square(side: int) -> Tensor:
    """For each symmetry, a permutation of a square's places. The odd ones also negate."""
    square = torch.arange(side**2).view(side, side)
    return torch.stack([face.rot90(turns).flatten() for face, turns, _ in product((square, square.T), range(4), "+-")])


@cache
def _products() -> Tensor:
    """The group's table. A symmetry is known by what it does to a cell's corners and to the two signs."""
    actions = torch.cat([_moved_square(2), torch.tensor([[4, 5], [5, 4]]).repeat(SYMMETRIES // 2, 1)], 1)
    return (actions[:, actions][:, :, None] == actions).all(3).int().argmax(2)


def _moved_channels(kind: Channels, count: int) -> Tensor:
    """For each symmetry, a permutation of the channels."""
    if kind == "constants":
        return torch.arange(count).expand(SYMMETRIES, -1)
    within = _products() if kind == "features" else _moved_square(2)
    return (torch.arange(0, count, within.shape[1])[:, None] + within[:, None]).flatten(1)
