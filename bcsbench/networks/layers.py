"""Layers that the trainer and the inference path know how to speed up."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from bcsbench.networks.convolution_kernels import LEAK
from bcsbench.networks.filters import Filters, pooled
from bcsbench.networks.gradients import WinogradConvolution
from bcsbench.operators import from_blocks, to_blocks

type Activation = Literal["relu", "leaky_relu", "elu", "silu"] | None


def full_precision(tensor: Tensor) -> AbstractContextManager[object]:
    """Suspend autocast on a tensor's device. Pixels and measurements need more than bfloat16's eight bits."""
    return nullcontext() if tensor.is_meta else torch.autocast(tensor.device.type, enabled=False)


class Convolution(nn.Conv2d):
    """skip + activation(norm(conv(x)) + addend), from N × inputs × H × W to N × outputs × H × W, for an odd size.

    At inference on a CPU in float32, all of that is one pass of a compiled kernel. A small `scale` starts a residual
    branch near zero.

    >>> layer, features = Convolution(20, 20, activation="relu").requires_grad_(False), torch.rand(1, 20, 5, 7)
    >>> expected = layer(features, skip=features)
    >>> layer.use_kernels()
    >>> torch.allclose(layer(features, skip=features), expected, atol=1e-4)
    True
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int = 3,
        *,
        activation: Activation = None,
        bias: bool = True,
        norm: bool = False,
        scale: float = 1.0,
    ) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2, bias=bias)
        self.activation, self.norm = activation, nn.BatchNorm2d(outputs) if norm else None
        self.filters: Filters | None = None
        with torch.no_grad():
            self.weight *= scale
            if self.bias is not None:
                self.bias.zero_()

    def forward(
        self,
        features: Tensor,
        skip: Tensor | None = None,
        *,
        addend: Tensor | None = None,
        bias: Tensor | None = None,
        threshold: Tensor | None = None,
    ) -> Tensor:
        """It takes a `skip` or an `addend`, not both. `bias` replaces its own.

        A `threshold` of N × outputs × 1 × 1 makes the activation a soft threshold.
        """
        assert skip is None or addend is None
        if self.filters:
            return self.filters(features, addend if skip is None else skip, skip is None, bias, threshold)
        sums = self._sums(features, self.bias if bias is None else bias)
        sums = _plus(self.norm(sums) if self.norm else sums, addend)
        result = _activated(sums, self.activation) if threshold is None else soft_threshold(sums, threshold)
        # An activation's gradient needs its result.
        return result + skip if skip is not None and self.activation and result.requires_grad else _plus(result, skip)

    def fold(self) -> None:
        if norm := self.norm:
            assert norm.running_mean is not None and norm.running_var is not None
            statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            (self.weight, self.bias), self.norm = fuse_conv_bn_weights(self.weight, self.bias, *statistics), None

    def use_kernels(self) -> None:
        self.fold()
        self.filters = Filters(self, self.activation)

    def _sums(self, features: Tensor, bias: Tensor | None) -> Tensor:
        convolve: Callable[[Tensor, Tensor, Tensor | None], Tensor] = self._conv_forward
        if self.training and torch.is_grad_enabled() and WinogradConvolution.suits(features, self.weight):
            convolve = WinogradConvolution.apply
        if self.in_channels > 1:
            return convolve(features, self.weight, bias)
        # One channel fits either memory layout, and its strides decide the layout of every layer after it.
        image = features[:, 0, :, :, None].contiguous().permute(0, 3, 1, 2)
        if self.training or image.is_meta or not torch.is_autocast_enabled(image.device.type):
            return convolve(image, self.weight, bias)
        with full_precision(image):  # rounding the pixels to bfloat16 would be most of a network's error
            return convolve(image.float(), self.weight, bias).bfloat16()


class Enlarging(nn.ConvTranspose2d):
    """activation(conv(x) + addend), for a transposed convolution whose stride is its size."""

    def __init__(self, inputs: int, outputs: int, factor: int) -> None:
        super().__init__(inputs, outputs, factor, stride=factor)
        self.activation: Activation = None
        self.filters: Filters | None = None

    def forward(self, features: Tensor, *, addend: Tensor | None = None) -> Tensor:  # type: ignore[override]
        if self.filters:
            return self.filters(features, addend, True, None, None)
        sums = self._as_product(features) if self.training else super().forward(features)
        return _activated(_plus(sums, addend), self.activation)

    def use_kernels(self) -> None:
        self.filters = Filters(self, self.activation)

    def _as_product(self, features: Tensor) -> Tensor:
        """It trains faster as the matrix product that it is."""
        batch, inputs, height, width = features.shape
        factor = self.stride[0]
        assert self.bias is not None
        weight = self.weight.permute(0, 2, 3, 1).reshape(inputs, -1).T
        patches = functional.linear(features.permute(0, 2, 3, 1), weight, self.bias.repeat(factor**2))
        pixels = patches.view(batch, height, width, factor, -1).transpose(2, 3)
        return pixels.reshape(batch, height * factor, width * factor, -1).permute(0, 3, 1, 2)


def _plus(sums: Tensor, term: Tensor | None) -> Tensor:
    if term is None:
        return sums
    return sums.add_(term) if sums.dtype == term.dtype else sums + term  # an image keeps its float32


def _activated(sums: Tensor, activation: Activation) -> Tensor:
    if activation == "silu":  # in place, it would cost training a copy
        return functional.silu(sums, inplace=not sums.requires_grad)
    if activation == "leaky_relu":
        return functional.leaky_relu_(sums, LEAK)
    return sums.relu_() if activation == "relu" else functional.elu_(sums) if activation else sums


class Normed(nn.Module):
    """activation(norm(a sum of convolutions, one for each input) + addend).

    Once the norm's statistics are fixed it is folded into the convolutions' weights, which saves a pass over the
    features in training too.
    """

    def __init__(self, *layers: Convolution | Enlarging, activation: Activation = None) -> None:
        super().__init__()
        self.layers, self.activation = nn.ModuleList(layers), activation
        self.norm: nn.BatchNorm2d | None = nn.BatchNorm2d(layers[0].out_channels)

    def forward(self, *inputs: Tensor, addend: Tensor | None = None) -> Tensor:
        if self.norm is None:
            for layer, features in zip(self.layers, inputs, strict=True):
                addend = layer(features, addend=addend)
            assert addend is not None
            return addend
        if self.norm.training:
            terms = [layer(features) for layer, features in zip(self.layers, inputs, strict=True)]
        else:
            calls = zip(self.layers, self._folded(), inputs, strict=True)
            terms = [torch.func.functional_call(*call) for call in calls]
        total: Tensor = sum(terms[1:], terms[0])
        return _activated(_plus(self.norm.forward(total) if self.norm.training else total, addend), self.activation)

    def fold(self) -> None:
        """Remove the norm for good, and leave the activation to the last layer."""
        for layer, folded in zip(self.layers, self._folded(), strict=True):
            layer.load_state_dict(folded)
        assert isinstance(layer, Convolution | Enlarging)
        self.norm, layer.activation = None, self.activation

    def _folded(self) -> list[dict[str, Tensor]]:
        norm = self.norm
        assert norm is not None and norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        shift = (norm.bias - norm.running_mean * gain) / len(self.layers)
        folded = []
        for layer in self.layers:
            weight, bias = layer.get_parameter("weight"), layer.get_parameter("bias")
            by_output = gain[:, None, None] if layer.transposed else gain[:, None, None, None]
            folded.append({"weight": weight * by_output, "bias": bias * gain + shift})
        return folded


class ResidualBlock(nn.Module):
    """x + conv(ReLU(conv(x)))."""

    def __init__(self, channels: int, scale: float = 0.3) -> None:
        super().__init__()
        self.first = Convolution(channels, channels, activation="relu")
        self.second = Convolution(channels, channels, scale=scale)

    def forward(self, features: Tensor) -> Tensor:
        return self.second.forward(self.first(features), skip=features)


def halved(features: Tensor, by: Literal["mean", "max"]) -> Tensor:
    """Pool each 2×2 cell."""
    if features.is_cpu and features.is_inference() and features.dtype == torch.float32:
        return pooled(features, by == "max")
    return functional.avg_pool2d(features, 2) if by == "mean" else functional.max_pool2d(features, 2)


def soft_threshold(values: Tensor, threshold: Tensor) -> Tensor:
    """sign(x)·max(|x| − t, 0)."""
    return (values.abs() - threshold).relu_() * values.sign()


def each_block(layers: Callable[[Tensor], Tensor], images: Tensor, block: int) -> Tensor:
    """Apply `layers` to every block of N×1×H×W images as if it were an image of its own."""
    blocks = to_blocks(images, block)
    return from_blocks(layers(blocks.reshape(-1, 1, block, block)).reshape(blocks.shape))
