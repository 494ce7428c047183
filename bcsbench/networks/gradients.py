"""Training a wide 3×3 convolution on one CPU thread in float32, with Winograd's kernels forwards and backwards."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bcsbench.core.arrays import Array
from bcsbench.kernels.panels import GROUP, packed
from bcsbench.kernels.simd import aligned
from bcsbench.networks import convolution_kernels as kernels


class WinogradConvolution(torch.autograd.Function):
    """`conv2d(features, weight, bias, padding=1)`."""

    @staticmethod
    def suits(features: Tensor, weight: Tensor) -> bool:
        is_wide = weight.shape[2:] == (3, 3) and not any(channels % GROUP for channels in weight.shape[:2])
        is_float32 = features.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        # Between PyTorch's own calls its idle threads spin, which would cost the kernels more than they gain.
        is_alone = features.is_cpu and torch.get_num_threads() == 1
        return is_wide and is_float32 and is_alone and features.shape[1:-2] == weight.shape[1:2]  # they check no bounds

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(features, weight)
        biases = np.zeros(len(weight), np.float32) if bias is None else bias.detach().contiguous().numpy()
        return _convolved(_pixels(features), weight.detach().numpy(), biases)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (features, weight), wanted = context.saved_tensors, context.needs_input_grad
        if torch.is_grad_enabled():  # the loss holds this gradient, so it needs a gradient of its own
            layout = [len(weight)], [1, 1], [1, 1], [1, 1], False, [0, 0], 1
            return torch.ops.aten.convolution_backward(gradient, features, weight, *layout, wanted)
        inputs, gradients, filters = _pixels(features), _pixels(gradient), weight.detach().numpy()
        of_features = of_weight = None
        if wanted[0]:
            of_features = _convolved(gradients, np.flip(filters, (2, 3)).swapaxes(0, 1), np.zeros_like(inputs[0, 0, 0]))
        if wanted[1]:
            planes = np.sum([*map(kernels.winograd_gradient, inputs, gradients, strict=True)], axis=0)
            taps = planes.reshape(len(planes), -1).T @ kernels.FILTER_TRANSFORM.astype(np.float32)
            of_weight = torch.from_numpy(taps).view(-1, len(weight), 3, 3).transpose(0, 1)
        return of_features, of_weight, torch.from_numpy(gradients).flatten(0, 2).sum(0) if wanted[2] else None


def _pixels(features: Tensor) -> Array:
    return features.detach().permute(0, 2, 3, 1).contiguous().numpy()


def _convolved(pixels: Array, filters: Array, biases: Array) -> Tensor:
    count, height, width, _ = pixels.shape
    result = torch.empty(count, len(filters), height, width, dtype=torch.float32, memory_format=torch.channels_last)
    values, out = aligned((filters.size * 4,)), _pixels(result)
    values[:] = packed(kernels.transformed(filters)).ravel()
    finish, bands = (biases, kernels.LINEAR, biases, kernels.NOTHING, False), -(-height // kernels.BAND)
    for source, target in zip(pixels, out, strict=True):
        kernels.winograd(source, values, 3, finish, target, 0, bands)
    return result
