"""NL-CS Net's patch-wise non-local module: within each block, every 7×7 patch attends to the others."""

import torch
from torch import Tensor, nn

from bcsbench.networks.layers import convolution
from bcsbench.operators import from_blocks, to_blocks

_PATCH, _QUERY_STRIDE, _CHANNELS = 7, 4, 16


def _patch_pixels(block: int, stride: int) -> Tensor:
    """The pixel indices of each patch of a block, flattened. The last patch of a row ends at the block's edge."""
    patch = min(_PATCH, block)
    starts = torch.tensor([*range(0, block - patch, stride), block - patch])
    lines = starts[:, None] + torch.arange(patch)
    return (lines[:, None, :, None] * block + lines[None, :, None, :]).flatten()


class NonLocal(nn.Module):
    query_pixels: Tensor
    key_pixels: Tensor
    shares: Tensor

    def __init__(self, block: int, key_stride: int, attention: bool) -> None:
        super().__init__()
        self.block, self.attention = block, attention
        self.lift = convolution(1, 64)
        self.embed = convolution(64, 3 * _CHANNELS if attention else _CHANNELS, 1)
        self.lower = convolution(_CHANNELS, 1, scale=0.01)
        self.register_buffer("query_pixels", _patch_pixels(block, _QUERY_STRIDE), persistent=False)
        self.register_buffer("key_pixels", _patch_pixels(block, key_stride), persistent=False)
        self.register_buffer("shares", 1 / self.query_pixels.bincount()[:, None, None], persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        margins = 0, -width % self.block, 0, -height % self.block
        features = self.embed(self.lift(nn.functional.pad(image, margins) if any(margins) else image).relu_())
        return image + self.lower.forward(self._attend(features) if self.attention else features)[..., :height, :width]

    def _attend(self, features: Tensor) -> Tensor:
        blocks = to_blocks(features, self.block).permute(4, 0, 2, 3, 1)  # pixels × N × rows × columns × channels
        # With pixels first, gathering and scattering patches move long runs of memory.
        queries, keys, values = (part.flatten(1, 3).contiguous() for part in blocks.chunk(3, dim=-1))
        count, size = queries.shape[1], min(_PATCH, self.block) ** 2 * _CHANNELS

        def patches(part: Tensor, pixels: Tensor) -> Tensor:
            return part.index_select(0, pixels).transpose(0, 1).reshape(count, -1, size)

        similarities = patches(queries, self.query_pixels) @ patches(keys, self.key_pixels).mT
        attended = (similarities * size**-0.5).softmax(-1) @ patches(values, self.key_pixels)
        by_pixel = attended.view(count, -1, _CHANNELS).transpose(0, 1).contiguous()
        summed = torch.zeros_like(queries).index_add_(0, self.query_pixels, by_pixel)
        averaged = (summed * self.shares.to(summed.dtype)).view(*blocks.shape[:4], -1)
        return from_blocks(averaged.permute(1, 4, 2, 3, 0)).contiguous(memory_format=torch.channels_last)
