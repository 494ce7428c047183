"""Running a trained convolution of any size and any channels through `convolution_kernels`."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from bcsbench.core import threads
from bcsbench.core.arrays import Array
from bcsbench.kernels.panels import GROUP, packed
from bcsbench.kernels.simd import LANES, aligned, round_up
from bcsbench.networks import convolution_kernels as kernels

_FEW = 4
"""A layer with about so few channels on a side has too little to multiply to repay Winograd's transforms."""


class Filters:
    """A layer's weights, laid out for the kernel that suits them. Channels are padded with zeros where it needs that.

    The layer keeps the size, or is a transposed convolution whose stride is its size.
    """

    def __init__(self, layer: nn.Conv2d | nn.ConvTranspose2d, activation: str | None, threshold: float = 0.0) -> None:
        weight = layer.weight.detach().cpu().double().numpy()
        weight = weight.swapaxes(0, 1) if layer.transposed else weight
        self.outputs, self.inputs, side, _ = weight.shape
        self.size: int = 1 if layer.transposed else side
        self.factor: int = side if layer.transposed else 1
        is_narrow = self.outputs <= _FEW and not activation and not layer.transposed
        is_winograd = self.size == 3 and self.inputs >= 2 * _FEW and not is_narrow
        self.depth = round_up(self.inputs, LANES) if is_winograd else self.inputs
        self.channels = self.outputs if is_narrow else round_up(self.outputs, GROUP)
        weight = np.pad(weight, ((0, self.channels - self.outputs), (0, self.depth - self.inputs), (0, 0), (0, 0)))
        if is_narrow:
            rows = weight.transpose(0, 2, 3, 1).reshape(-1, side * self.depth)
            self.kernel, values = kernels.narrow, np.pad(rows, ((0, 0), (0, round_up(rows.shape[1]) - rows.shape[1])))
        elif is_winograd:
            self.kernel, values = kernels.winograd, packed(kernels.transformed(weight))
        else:
            # Each row of an enlarged pixel is a 1×1 convolution to all of that row's channels.
            matrices = weight.transpose((2, 1, 3, 0) if layer.transposed else (2, 3, 1, 0))
            self.kernel = kernels.direct
            values = packed(matrices.reshape(self.factor, -1, self.factor * self.channels))
        self.values = aligned((values.size,))
        self.values[:] = values.ravel()
        self.biases = self._by_channel(torch.zeros(self.outputs) if layer.bias is None else layer.bias.detach().cpu())
        self.thresholds, self.activation = np.full_like(self.biases, threshold), kernels.ACTIVATIONS.index(activation)

    def __call__(
        self, features: Tensor, added: Tensor | None, is_first: bool, bias: Tensor | None, threshold: Tensor | None
    ) -> Tensor:
        """What `layers.Convolution` computes. `is_first` says that `added` comes before the activation."""
        count, inputs, height, width = features.shape
        if inputs != self.inputs:  # the kernels check no bounds
            raise ValueError(f"a layer of {self.inputs} input channels was given {inputs}")
        out = torch.empty(count, height * self.factor, width * self.factor, self.channels, dtype=torch.float32)
        result, shape = out[..., : self.outputs].permute(0, 3, 1, 2), (height * self.factor, width, -1)
        sources = _channels_last(features, self.depth)
        terms = None if added is None else _channels_last(added.expand_as(result), self.channels)
        biases = self.biases if bias is None else self._by_channel(bias)
        for at, target in enumerate(out.numpy()):
            soft = None if threshold is None else (kernels.SOFT, self._by_channel(threshold[at].flatten()))
            term = kernels.NOTHING if terms is None else terms[at].reshape(shape)
            finish = biases, *(soft or (self.activation, self.thresholds)), term, is_first
            self.apply(sources[at], target.reshape(shape), threads.count(), finish)
        return result

    def apply(self, features: Array, out: Array, parts: int, finish: kernels.Finish | None = None) -> None:
        """Fill `out` on `parts` threads. Both are contiguous, of H × W × padded channels."""
        finish = finish or (self.biases, self.activation, self.thresholds, kernels.NOTHING, False)
        given, bands = (features, self.values, self.size, finish, out), -(-len(features) // kernels.BAND)
        if parts == 1:
            self.kernel(*given, 0, bands)
        else:
            spans = pairwise(bands * part // parts for part in range(parts + 1))
            threads.parallel_map(lambda span: self.kernel(*given, *span), spans)

    def _by_channel(self, values: Tensor) -> Array:
        padded = np.zeros((self.factor, self.channels), np.float32)
        padded[:, : self.outputs] = values.numpy()
        return padded.ravel()


def pooled(features: Tensor, is_max: bool) -> Tensor:
    """N × C × H × W → N × C × H/2 × W/2, by the maximum or the mean."""
    (count, channels, height, width), padded = features.shape, round_up(features.shape[1], GROUP)
    out = torch.empty(count, height // 2, width // 2, padded, dtype=torch.float32)
    for source, target in zip(_channels_last(features, padded), out.numpy(), strict=True):
        kernels.pool(source, is_max, target)
    return out[..., :channels].permute(0, 3, 1, 2)


def _channels_last(features: Tensor, channels: int) -> Array:
    pixels, missing = features.permute(0, 2, 3, 1).float(), channels - features.shape[1]
    return (nn.functional.pad(pixels, (0, missing)) if missing else pixels).contiguous().numpy()


class Chain:
    """Convolutions from one channel to one, each followed by nothing, an `nn.ReLU`, or a number: a soft threshold.

    A block's features fit the cache, so each image of a batch goes through the whole chain on one thread.
    """

    def __init__(self, layers: Sequence[nn.Module | float]) -> None:
        self.steps = [
            Filters(layer, "soft", following)
            if isinstance(following, float)
            else Filters(layer, "relu" if isinstance(following, nn.ReLU) else getattr(layer, "activation", None))
            for layer, following in pairwise([*layers, None])
            if isinstance(layer, nn.Conv2d)
        ]
        assert [1, *(step.channels for step in self.steps)] == [*(step.depth for step in self.steps), 1]

    def __call__(self, images: Tensor) -> Tensor:
        pixels = _channels_last(images, 1)
        out = np.empty_like(pixels)
        if len(out) == 1:
            self._apply(pixels[0], out[0], threads.count())
        else:
            threads.parallel_map(lambda at: self._apply(pixels[at], out[at], 1), range(len(out)))
        return torch.from_numpy(out)[:, None, :, :, 0]

    def _apply(self, features: Array, out: Array, parts: int) -> None:
        widest = max(step.channels for step in self.steps)
        memory, spare = torch.empty(2, out.size * widest, dtype=torch.float32).numpy()  # which is aligned
        for step in self.steps[:-1]:
            step.apply(features, target := memory[: out.size * step.channels].reshape(*out.shape[:2], -1), parts)
            features, memory, spare = target, spare, memory
        self.steps[-1].apply(features, out, parts)
