"""AnyCS's network: stages that refine an image and project it onto the measurements, for a matrix given at run time.

Each stage is a small convolutional network whose features are carried on to the next stage. No layer depends on
the matrix's size: the matrix enters through the projections, and through a description of what it leaves unmeasured.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import isqrt
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bcsbench.networks.layers import Activation, Convolution, full_precision
from bcsbench.operators import from_blocks, to_blocks
from bcsbench.operators.block_statistics import block_covariance, block_mean, klt

from .anycs_symmetry import Channels

_BANDS, _PROBES_PER_BAND, CONDITIONS = 8, 8, 32


@dataclass(frozen=True, eq=False)
class Sensing:
    """What the network knows of the measurements."""

    matrix: Tensor
    """m×B², with orthonormal rows."""
    noise: Tensor
    """The variance of each measurement's noise."""
    decoder: Tensor
    """m×B²: the linear MMSE estimate."""
    spread: Tensor
    """That estimate's root-mean-square error on natural images. It is the unit of the stages' corrections."""
    uncertainty: Tensor
    """How that error varies over a block's pixels."""
    summary: Tensor
    """The measured share of each frequency band, then the spread, the noise, the rate and the block size."""
    own: Tensor
    """1 if the rows span what leading rows of AnyCS's own matrix do, and otherwise 0."""
    surplus: Tensor
    """The log of each block's count over the count that is described above."""

    @classmethod
    def of(cls, matrix: Tensor, noise: Tensor, *, own: bool = False) -> Self:
        rows, pixels = matrix.shape
        covariance, probes = (table.to(matrix) for table in statistics(isqrt(pixels)))
        with full_precision(matrix):
            cross = matrix @ covariance
            decoder = torch.cholesky_solve(cross, torch.linalg.cholesky(cross @ matrix.T + noise.diag()))
            with torch.no_grad():
                variances = (covariance.diagonal() - (decoder * cross).sum(0)).clamp(min=1e-6)
                spread = variances.mean().sqrt()
                shares = (probes @ matrix.T).square().sum(1).view(_BANDS, -1).mean(1)
                sizes = matrix.new_tensor([rows / pixels * 10, pixels / 1024]).log()
                levels = torch.stack([2 * spread.log() + 6, (50 * noise.median().sqrt()).log1p() * 2])
        uncertainty, summary = variances.sqrt() / spread - 1, torch.cat([shares, levels, sizes])
        return cls(matrix, noise, decoder, spread, uncertainty, summary, *matrix.new_tensor([[own], [0]]))

    def measure(self, blocks: Tensor) -> Tensor:
        return blocks @ self.matrix.T

    def centred(self, measurements: Tensor) -> Tensor:
        return measurements - block_mean() * self.matrix.sum(1)

    def adjoint(self, measurements: Tensor) -> Tensor:
        return measurements @ self.matrix

    def decode(self, measurements: Tensor) -> Tensor:
        return measurements @ self.decoder


@cache
@torch.inference_mode(False)
def statistics(block: int) -> tuple[Tensor, Tensor]:
    """The covariance of natural blocks, and KLT rows that stand for bands from low frequencies to high."""
    ranks = np.geomspace(1 / 256, 1, _BANDS * _PROBES_PER_BAND, endpoint=False) * block**2
    return torch.tensor(block_covariance(block)).float(), torch.tensor(klt(block)[ranks.astype(int)]).float()


class ConditionedBlock(nn.Module):
    """x + conv(activation(conv(x) + b)), where the biases b follow from the matrix and the noise."""

    def __init__(self, channels: int, activation: Activation, pace: float) -> None:
        super().__init__()
        self.pace = pace
        self.first = Convolution(channels, channels, activation=activation, bias=False)
        self.second = Convolution(channels, channels, bias=False, scale=0.3)
        self.biases = small_linear(CONDITIONS, channels)

    def forward(self, features: Tensor, conditions: Tensor) -> Tensor:
        with full_precision(conditions):
            biases = self.pace * self.biases(conditions)
        return self.second.forward(self.first(features, bias=biases), skip=features)


class Stage(nn.Module):
    """Works at half the image's resolution, on 2×2 cells of pixels."""

    gain = 8.0
    """Brings the inputs to the scale at which the activation bends."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.head = Convolution(2 * 4, channels, bias=False)
        self.tail = Convolution(channels, 4, bias=False, scale=0.03 / self.gain)
        self.before, self.after = self.block(channels), self.block(channels)
        self.projection = small_linear(CONDITIONS, 2)

    def block(self, channels: int) -> ConditionedBlock:
        # Biases that move at the weights' pace soon switch whole layers off.
        return ConditionedBlock(channels, "silu", 0.02 * self.gain)

    def forward(self, cells: Tensor, carried: list[Tensor], conditions: Tensor) -> tuple[Tensor, list[Tensor]]:
        features = self.after(self.before(self.head(cells, skip=carried[0]), conditions), conditions)
        return self.tail(features), [features]

    def symmetric_layers(self) -> Iterator[tuple[nn.Module, Channels, int]]:
        yield from ((self.head, "pixels", 0), (self.tail, "pixels", 1))
        for block in self.before, self.after:
            yield from ((block.first, "features", 0), (block.second, "features", 0), (block.biases, "constants", 0))

    def change(
        self, blocks: Tensor, correction: Tensor, sensing: Sensing, carried: list[Tensor], conditions: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """What to add to the estimate, in cells and in units of the spread, and the features to carry on."""
        cells = cells_of(3 * self.gain * blocks, 2 * self.gain / sensing.spread * correction)
        return self.forward(cells, carried, conditions)

    def step(
        self, blocks: Tensor, change: Tensor, measurements: Tensor, sensing: Sensing, conditions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The blocks once changed and corrected, and that correction."""
        block = isqrt(blocks.shape[3])
        with full_precision(blocks):
            pixels = enlarged(change.float())[:, 0, : blocks.shape[1] * block, : blocks.shape[2] * block]
            blocks = blocks + sensing.spread * to_blocks(pixels, block)
            correction = self.correction(measurements - sensing.measure(blocks), sensing, conditions)
        return blocks + correction, correction

    def correction(self, residual: Tensor, sensing: Sensing, conditions: Tensor) -> Tensor:
        """The step onto the measurements. Without noise both decoders land on them exactly, and so does any blend."""
        blend, caution = (3 * self.projection(conditions)).chunk(2, -1)
        trusted = residual / (1 + sensing.noise / sensing.spread**2 * caution.exp())
        return sensing.decode(trusted * blend.sigmoid()) + sensing.adjoint(trusted * (-blend).sigmoid())


class TwoLevelStage(Stage):
    """Also works at a quarter of the resolution. It serves only to open stored weights that have such stages."""

    gain = 1.0

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.tail = Convolution(channels, 4, scale=0.03)
        self.down = nn.Conv2d(channels, 2 * channels, 2, stride=2, bias=False)
        self.below = self.block(2 * channels)
        self.up = Convolution(2 * channels, 4 * channels, 1, bias=False, scale=0.3)

    def block(self, channels: int) -> ConditionedBlock:
        return ConditionedBlock(channels, "leaky_relu", 0.1)

    def forward(self, cells: Tensor, carried: list[Tensor], conditions: Tensor) -> tuple[Tensor, list[Tensor]]:
        fine = self.before(self.head(cells, skip=carried[0]), conditions)
        coarse = self.below(sum(carried[1:], self.down(fine)), conditions)
        fine = self.after(enlarged(self.up(coarse)).add_(fine), conditions)
        return self.tail(fine), [fine, coarse]


class Stages(nn.Module):
    def __init__(self, stages: list[Stage]) -> None:
        super().__init__()
        self.gain = stages[0].gain
        self.conditions = nn.Sequential(nn.Linear(_BANDS + 4, CONDITIONS), nn.SiLU())
        self.position = Convolution(4, stages[0].head.out_channels, bias=False)
        self.stages = nn.ModuleList(stages)

    def symmetric_layers(self) -> Iterator[tuple[nn.Module, Channels, int]]:
        """Each layer that has features along an axis, what its other channels hold, and that axis."""
        yield self.position, "magnitudes", 0
        for stage in self.stages:
            assert isinstance(stage, Stage)
            yield from stage.symmetric_layers()

    def forward(self, measurements: Tensor, sensing: Sensing) -> Tensor:
        with full_precision(measurements):
            centred = sensing.centred(measurements)
            blocks = sensing.decode(centred)
        conditions, carried = self.told(sensing, blocks)
        correction = torch.zeros_like(blocks)
        for stage in self.stages:
            assert isinstance(stage, Stage)
            change, carried = stage.change(blocks, correction, sensing, carried, conditions)
            blocks, correction = stage.step(blocks, change, centred, sensing, conditions)
        return from_blocks(blocks)[:, None] + block_mean()

    def told(self, sensing: Sensing, blocks: Tensor) -> tuple[Tensor, list[Tensor]]:
        """What the stages learn of the sensing: their conditions, and the first features."""
        with full_precision(blocks):
            conditions = self.conditions(sensing.summary)
        return conditions, [self.position(cells_of((3 * self.gain * sensing.uncertainty).expand_as(blocks[:1])))]


def small_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    with torch.no_grad():
        layer.weight *= 0.1
        layer.bias.zero_()
    return layer


def cells_of(*images: Tensor) -> Tensor:
    """Images given as blocks → N × 4 channels each × H/2 × W/2, channels last, padded so that it halves again."""
    return cells_of_pixels(torch.stack([from_blocks(image) for image in images], 1))


def cells_of_pixels(pixels: Tensor) -> Tensor:
    batch, count, height, width = pixels.shape
    if height % 4 or width % 4:
        pixels = functional.pad(pixels, (0, -width % 4, 0, -height % 4), mode="replicate")
    # Whole planes move several times faster than pairs of pixels.
    planes = pixels.reshape(batch, count, -1, 2, pixels.shape[3] // 2, 2).permute(0, 1, 3, 5, 2, 4).flatten(1, 3)
    return planes.contiguous(memory_format=torch.channels_last)


def enlarged(features: Tensor) -> Tensor:
    """A pixel shuffle whose channel order lets channels-last memory move in long runs."""
    batch, channels, height, width = features.shape
    rows = features.permute(0, 2, 3, 1).reshape(batch, height, width, 2, channels // 2).transpose(2, 3)
    return rows.reshape(batch, 2 * height, 2 * width, channels // 4).permute(0, 3, 1, 2)
