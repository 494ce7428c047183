"""AnyCS's spectral stages, which find what repeats.

Stripes, grids and fabric are a few peaks in a window's spectrum. Seeing a peak takes a sum over the whole window, which
small filters learn very slowly. So each stage also weighs every Fourier coefficient of overlapping windows.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from bcsbench.networks.convolution_kernels import LEAK
from bcsbench.networks.layers import Convolution, full_precision
from bcsbench.operators import from_blocks

from .anycs_network import CONDITIONS, Sensing, Stage, cells_of_pixels
from .anycs_symmetry import Channels

_FEATURES, _HIDDEN = 10, 16
_CACHED = 4096
"""The hidden layer of so many coefficients fits a processor's cache."""
_PACE = 15.0
"""These few weights must move much further than a filter's, so they are stored that much smaller."""


class SpectralFilter(nn.Module):
    """N × 2 × H × W, an estimate and its last correction → N × 1 × H × W, a filtered mixture of them.

    A small perceptron gives the gains of each coefficient from powers and cosines alone, so the filter treats an
    image's turns, mirror images and negative alike.
    """

    window: Tensor
    radius: Tensor

    def __init__(self, side: int) -> None:
        super().__init__()
        taper = torch.sin(torch.pi * (torch.arange(side) + 0.5) / side)
        radius = torch.hypot(torch.fft.fftfreq(side)[:, None], torch.fft.rfftfreq(side))
        self.register_buffer("window", taper[:, None] * taper, persistent=False)
        self.register_buffer("radius", (radius + 1 / side).log() + 1.5, persistent=False)
        self.first = nn.Linear(_FEATURES, _HIDDEN, bias=False)
        self.biases = nn.Linear(CONDITIONS, _HIDDEN)
        self.second = nn.Linear(_HIDDEN, 2, bias=False)
        with torch.no_grad():
            self.first.weight *= 1.5 / (3 * _PACE)
            self.biases.weight *= 0.1 / _PACE
            self.biases.bias.uniform_(-1.5 / _PACE, 0)
            self.second.weight.zero_()

    def forward(self, pair: Tensor, conditions: Tensor) -> Tensor:
        (batch, _, height, width), side = pair.shape, len(self.window)
        hop = side // 2
        padded = functional.pad(pair, (hop, hop + -width % hop, hop, hop + -height % hop), mode="replicate")
        windows = padded.unfold(2, side, hop).unfold(3, side, hop)
        spectra = torch.fft.rfft2((windows - windows.mean((-2, -1), keepdim=True)) * (self.window / hop))
        gains = self._gains(self._features(spectra.detach()), conditions).view(2, batch, *spectra.shape[2:])
        parts = torch.fft.irfft2(gains[0] * spectra[:, 0] + 3 * gains[1] * spectra[:, 1], (side, side))
        parts = parts * (hop * self.window)
        rows = parts[:, 1:, :, :hop] + parts[:, :-1, :, hop:]
        squares: Tensor = rows[:, :, 1:, :, :hop] + rows[:, :, :-1, :, hop:]
        return squares.transpose(2, 3).reshape(batch, 1, squares.shape[1] * hop, -1)[..., :height, :width]

    def _gains(self, features: Tensor, conditions: Tensor) -> Tensor:
        first, second = 3 * _PACE * self.first.weight, _PACE / 2 * self.second.weight
        biases = _PACE * self.biases(conditions)[:, None]
        parts = features.split(_CACHED, 1) if features.is_cpu else [features]
        # At this pace, plain rectifiers die.
        return torch.cat([second @ functional.leaky_relu_((first @ part).add_(biases), LEAK) for part in parts], 1)

    def _features(self, spectra: Tensor) -> Tensor:
        """Of N × 2 × window rows × window columns × frequencies × frequencies."""
        real, imaginary = spectra.real.contiguous(), spectra.imag.contiguous()
        powers = real * real + imaginary * imaginary + 1e-4
        (estimate, correction), logs = powers.unbind(1), powers[:, 0].log()
        cross = real[:, 0] * real[:, 1] + imaginary[:, 0] * imaginary[:, 1]
        high = (self.radius > 0).float()
        floor = (logs * high).mean((-2, -1), keepdim=True) / high.mean()
        level = correction.mean((-2, -1), keepdim=True)
        around, correction_around, cross_around = (
            _beside(_beside(each, 1), 2) for each in (estimate, correction, cross)
        )
        nearby = _beside(estimate + estimate.roll(1, -2) + estimate.roll(-1, -2), 4) / 3
        features = (
            *((each - floor) / 2 - 1 for each in (logs, nearby.log(), around.log())),
            (correction / level).sqrt() - 1,
            2 * (correction_around / correction_around.mean((-2, -1), keepdim=True)).sqrt() - 2,
            cross * (estimate * correction).rsqrt(),
            2 * cross_around * (around * correction_around).rsqrt(),
            level.log() / 2 + 2,
            floor / 2 + 2,
            self.radius,
        )
        return torch.stack([each.expand_as(cross) for each in features]).flatten(1)


def _beside(values: Tensor, axis: int) -> Tensor:
    """The mean of each value and its two neighbours along an axis. An end counts twice."""
    length = values.shape[axis]
    longer = torch.cat([values.narrow(axis, 0, 1), values, values.narrow(axis, length - 1, 1)], axis)
    return (longer.narrow(axis, 0, length) + values + longer.narrow(axis, 2, length)) / 3


class SpectralStage(Stage):
    """The filter's result is part of the stage's change, and its convolutions see it."""

    def __init__(self, channels: int, window: int) -> None:
        super().__init__(channels)
        self.spectral = SpectralFilter(window)
        self.found = Convolution(4, channels, bias=False, scale=0.1)

    def symmetric_layers(self) -> Iterator[tuple[nn.Module, Channels, int]]:
        yield from super().symmetric_layers()
        yield self.found, "pixels", 0

    def change(
        self, blocks: Tensor, correction: Tensor, sensing: Sensing, carried: list[Tensor], conditions: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        with full_precision(blocks):
            pair = torch.stack([from_blocks(blocks), from_blocks(correction)], 1) / sensing.spread
            found = cells_of_pixels(self.spectral(pair, conditions))
        features = self.found(2 * self.gain * found, skip=carried[0])
        change, carried = super().change(blocks, correction, sensing, [features], conditions)
        return change + found, carried
